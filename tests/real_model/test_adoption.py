"""Against the real server: Node.js, Inspect AI, llama-server, bare Python."""

import json
import os
import shutil
import socket
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from driftloop import messages as m
from driftloop_server.models.weights.conversion_cache import converted
from folders import ROOT
from processes import driftloop, serving, write_lines
from typescript import node

KEY = "sk-very-secret"
ADD = {"id": "add", "text": "Return the sum of a and b.", "entry_point": "add"}
ADD |= {"code": "def add(a, b):\n    return a + b", "tests": [{"input": "2, 3", "output": "5"}]}


@pytest.fixture(scope="module")
def llama_server(safetensors, cache, tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = converted(safetensors, "Q8_0", cache, name="it")
    command = ["llama-server", "--model", model, "--port", str(port), "--api-key", KEY]
    command += ["--ctx-size", "4096", "--parallel", "4", "--threads", "1", "--offline"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://127.0.0.1:{port}/v1"  # both of its clients try again while it loads
        finally:
            process.kill()


@pytest.fixture(scope="module")
def sidecar(llama_server, tmp_path_factory):
    """It runs no model of its own, and listens on a Unix socket."""
    address = f"unix:{tmp_path_factory.mktemp('s')}/socket"
    variables = {"LISTEN": address, "API_KEY": "wrong", "API_KEY_HOSTED": KEY}
    variables["MODELS"] = f"hosted={llama_server} locked={llama_server}"
    with serving(
        env=os.environ | {f"DRIFTLOOP_{n}": each for n, each in variables.items()},
        real_encoder=False,
    ) as server:
        assert server.address == address
        yield server


@pytest.mark.slow
def test_the_typescript_example(server):
    printed = node("dist/examples/study.js", server.address)
    assert 'step 1: "def func(' in printed
    assert 0 <= float(printed.rpartition("loss_code")[2]) <= 1


def test_an_endpoint_is_measured_and_its_key_goes_nowhere(sidecar, tmp_path):
    leaking = ADD | {
        "id": "leaking",
        "code": "import os\ndef add(a, b):\n    return dict(os.environ)",
    }
    tasks = write_lines(tmp_path / "tasks.jsonl", [ADD, leaking])
    flags = "run", tasks, "--cycles=1", "--max-tokens=100", "--server", sidecar.address
    assert driftloop("health", "--server", sidecar.address).returncode == 0
    finished = driftloop(*flags, "--out", run := tmp_path / "run.jsonl")
    events = [json.loads(line) for line in run.read_text().splitlines()]
    assert events[0]["started"]["model"]["endpoint_model"] == "hosted"
    replies = [
        event["step"]["generation"] for event in events if event.get("step", {}).get("index")
    ]
    assert all(reply["prompt_tokens"] > 30 and reply["reply"] for reply in replies)
    assert any("a + b" in reply["reply"] for reply in replies)
    refused = driftloop(*flags, "--model=locked", "--out", tmp_path / "locked.jsonl")
    assert "answered 401. Check DRIFTLOOP_API_KEY" in refused.stderr
    assert KEY not in "".join([run.read_text(), finished.stdout, refused.stderr, *sidecar.logs])


@pytest.mark.slow
def test_inspect_finds_both_tasks_and_gives_every_sample_the_same_scores(
    sidecar, llama_server, tmp_path
):
    unfit = ADD | {"id": "unfit", "code": "def add(a, b):\n    return 0"}
    write_lines(tmp_path / "tasks.jsonl", [ADD, unfit])
    (tmp_path / "texts.txt").write_text("aab\n")
    variables = {"LOCAL_BASE_URL": llama_server, "LOCAL_API_KEY": KEY}

    def evaluated(task, most, *arguments):
        command = [sys.executable, "-m", "inspect_ai._cli.main", "eval", f"driftloop/{task}"]
        command += ["--model=openai-api/local/it", f"--max-tokens={most}", "--log-format=json"]
        command += [f"-T{each}" for each in (*arguments, f"server={sidecar.address}")]
        options = {"cwd": tmp_path, "env": os.environ | variables, "check": True}
        subprocess.run([*command, "--log-dir", task, "--display=none"], **options)
        log = json.loads(next((tmp_path / task).glob("*.json")).read_text())
        assert log["status"] == "success", log.get("error")
        asked = [event for event in log["samples"][0]["events"] if event["event"] == "model"]
        assert {
            (each["config"]["temperature"], each["config"]["max_tokens"]) for each in asked
        } == {(0, most)}
        scores = {sample["id"]: sample["scores"]["driftloop"]["value"] for sample in log["samples"]}
        return scores, {score["name"]: score for score in log["results"]["scores"]}

    scores, totals = evaluated("cycle", 100, "tasks=tasks.jsonl", "cycles=1")
    assert scores["add"].keys() == scores["unfit"].keys() == totals.keys()
    assert 0 < scores["add"]["loss_text"] == totals["loss_text"]["metrics"]["mean"]["value"]
    assert totals["loss_text"]["unscored_samples"] == 1
    scores, totals = evaluated("rtce", 8, "inputs=texts.txt", "codec=rle")
    assert scores == {"rle/1": dict.fromkeys(totals, 0)}


@pytest.mark.slow
def test_the_client_runs_a_study_from_a_clean_environment(server, tmp_path):
    venv.create(tmp_path, with_pip=False)
    pip = [sys.executable, "-m", "pip", "--python", python := tmp_path / "bin/python"]
    subprocess.run(
        [*pip, "install", "--quiet", "--no-compile", ROOT / "clients/python"], check=True
    )
    installed = json.loads(subprocess.check_output([*pip, "list", "--format=json"]))
    names = {each["name"].replace("_", "-") for each in installed}
    assert names - {"typing-extensions"} == {"driftloop-client", "grpcio", "protobuf"}
    program = f"""if True:
        from driftloop import Client, messages
        request = messages.RunStudyRequest(task_set={{"limit": 1}}, options={{"cycles": 1}})
        *_, last = Client({server.address!r}).run_study(request)
        print(last.summary.metrics["pass_at_1"].value)
    """
    assert subprocess.check_output([python, "-I", "-c", program], text=True) == "1.0\n"


def test_a_step_names_its_hardware(client):
    request = m.RunStudyRequest(task_set={"limit": 1}, options={"cycles": 1})
    made = {
        event.step.generation.hardware for event in client.run_study(request) if event.step.index
    }
    [hardware] = made
    assert hardware in (
        line.partition(": ")[2].strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if line.startswith("model name")
    )
