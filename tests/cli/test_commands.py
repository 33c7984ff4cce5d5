"""The commands that need no real model."""

import json
import socket
import threading
from dataclasses import fields

import pytest

from driftloop_server.cli import output
from driftloop_server.cli.serve import serve
from driftloop_server.core.settings import Listener, Settings
from processes import driftloop, error_from, json_from, spawned, without, write_lines

TASK = {
    "id": "double",
    "text": "Double n.",
    "code": "def double(n):\n    return n * 2",
    "entry_point": "double",
    "tests": [{"input": "2", "output": "4"}, {"input": "3"}],
}
SAMPLES = {
    "    return n + n": "PASSED",
    "Here:\n```python\ndef twice(x):\n    return 2 * x\nprint(twice(int(input())))\n```": "PASSED",
    "    return n * n": "WRONG_VALUE",
    "    return m": "EXCEPTION",
    "    return n +": "SYNTAX_ERROR",
    "I would rather not.": "NO_CODE",
    "<think>So we need": "TRUNCATED",
    "    while True: pass": "TIMEOUT",
    "    return [0] * 10**10": "OUT_OF_MEMORY",
    "    while True: print('x' * 9999)": "OUTPUT_LIMIT",
    "    import socket; socket.socket()": "FORBIDDEN_CALL",
    "    return object()": "UNSUPPORTED_VALUE",
}
WITHOUT_LANDLOCK = without("landlock_create_ruleset")


@pytest.fixture
def tasks(tmp_path):
    return write_lines(tmp_path / "tasks.jsonl", [TASK])


@pytest.fixture
def samples(tmp_path):
    records = [{"task_id": "double", "completion": source} for source in SAMPLES]
    return write_lines(tmp_path / "samples.jsonl", records)


def test_check_keeps_outcomes_apart_and_in_order(tasks, samples):
    checked = json_from("check", tasks, "--solutions", samples, "--cpu-seconds", 0.2)
    assert [(result["status"], result["passed"]) for result in checked["results"]] == [
        (f"STATUS_{status}", status == "PASSED") for status in SAMPLES.values()
    ]
    assert {name: metric["value"] for name, metric in checked["metrics"].items()} == pytest.approx(
        {"pass_at_1": 2 / 12, "pass_at_10": 1 - 1 / 66}
    )


def test_verbatim_samples_get_no_help(server, tasks, samples):
    checked = json_from(
        "check", tasks, "--solutions", samples, "--verbatim", "--server", server.address
    )
    statuses = [result["status"] for result in checked["results"][:2]]
    assert statuses == ["STATUS_PASSED", "STATUS_SYNTAX_ERROR"]


def test_text_from_a_file_reaches_the_terminal_as_text(server, tmp_path):
    task = TASK | {"id": "[red]\x1b[2J", "code": "def double(n): raise ValueError('\\x1b[H')"}
    shown = driftloop("check", write_lines(tmp_path / "t", [task]), "--server", server.address)
    assert "[red]\\x1b[2J" in shown.stdout
    assert "\x1b" not in shown.stdout
    assert "0 of 1 reference passed (1 exception)" in shown.stdout


def test_doctor_says_what_is_enforced():
    sandbox = json_from("doctor")["sandbox"]
    assert (sandbox["isolated"], sandbox["missing"]) == (True, [])
    assert {"file reads", "sockets", "processes", "CPU time"} <= set(sandbox["enforced"])


def test_doctor_fails_a_model_whose_replies_vary(server, model):
    command = "doctor", "--server", server.address, "--model", "scripted"
    model.script = {"": " is the same"}
    assert "scripted is exact here" in driftloop(*command).stdout

    async def counting(_):
        return f" is call {len(model.calls)}"

    model.script = {"": counting}
    failed = driftloop(*command)
    assert failed.returncode == 1
    assert "scripted is NOT exact here. 0 of " in failed.stdout


@pytest.mark.slow
def test_without_landlock_the_kernels_sandbox_is_refused_unless_asked_for(tasks):
    message = error_from("run", tasks, "--sandbox=kernel", prefix=WITHOUT_LANDLOCK, run=spawned)
    assert ("no Landlock" in message, "WebAssembly" in message) == (True, True)
    doctor = spawned("doctor", "--sandbox=kernel", prefix=WITHOUT_LANDLOCK)
    assert (doctor.returncode, "execution is refused" in doctor.stdout) == (1, True)
    doctor = spawned("doctor", prefix=WITHOUT_LANDLOCK)
    assert (doctor.returncode, "isolated, in the WebAssembly" in doctor.stdout) == (0, True)
    checked = json_from("check", tasks, "--unsafe-sandbox", prefix=WITHOUT_LANDLOCK, run=spawned)
    assert checked["passed_count"] == 1
    assert (checked["sandbox"]["isolated"], checked["sandbox"]["missing"]) == (
        False,
        ["file reads"],
    )


def test_a_malformed_task_is_one_line_and_leaves_no_run_file(tmp_path):
    path = write_lines(tmp_path / "bad.jsonl", [TASK, {"id": "b", "text": "B."}])
    assert (
        error_from("run", path, cwd=tmp_path, run=spawned)
        == "Error: bad.jsonl, line 2: `code` is missing"
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.gguf", "there is no file or folder absent.gguf"),
        ("models/absent.gguf", "there is no file or folder models/absent.gguf"),
        ("page.gguf", "page.gguf is not a GGUF file"),
        ("cut.gguf", "llama.cpp cannot load cut.gguf: "),
        ("cut.gguf:Q4_0", "cut.gguf is damaged"),
        (".", "has no Q8_0 file. It has cut.gguf, page.gguf"),
    ],
)
def test_a_bad_model_is_one_line_that_names_the_cause(tmp_path, source, message):
    (tmp_path / "page.gguf").write_text("<html>Not found</html>")
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    assert message in error_from("run", "--model", source, cwd=tmp_path)


def test_an_unknown_alias_lists_the_known(server):
    assert error_from("run", "--server", server.address, "--model", "q4") == (
        "Error: there is no model 'q4'. This server has: scripted, other"
    )


def test_a_run_file_holds_the_events_and_is_not_overwritten(server, model, tasks, tmp_path):
    model.script = {"```": " doubles", "": "\n    return n + n"}
    out = tmp_path / "run.jsonl"
    command = "run", tasks, "--server", server.address, "--no-cache", "--out", out
    summary = json_from(*command)
    first, *middle, last = map(json.loads, (before := out.read_text()).splitlines())
    assert first["started"]["format_version"] == 1
    assert last == {"summary": summary}
    steps = [event["step"] for event in middle if "step" in event]
    assert ("double", "def func(n):\n    return n + n") in {
        (s["task_id"], s["content"]) for s in steps
    }
    assert "exists" in error_from(*command)
    assert out.read_text() == before


@pytest.mark.thorough
def test_equal_results_print_as_equal_bytes(server, model, tasks, tmp_path):
    model.script = {"```": " doubles", "": "\n    return n + n"}
    command = "run", tasks, "--server", server.address, "--no-cache", "--json", "--out"
    first, second = (spawned(*command, tmp_path / name).stdout for name in "ab")
    assert "pass_at_1" in first
    assert first == second


def test_a_busy_port_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in error_from(
            "serve", "--listen", address, run=spawned
        )


def test_every_setting_of_the_server_has_a_flag_and_a_variable():
    settings = {each.name for each in (*fields(Settings), *fields(Listener))}
    settings -= {"token", "prints_progress"}
    assert {param.name for param in serve.params if param.envvar} >= settings
    assert all(param.envvar for param in serve.params)


def test_health_fails_while_the_server_is_not_ready(server):
    assert "loading or stopping" in error_from("health", "--server", server.address)


def test_ctrl_c_just_as_progress_begins_leaves_no_thread_to_wait_for(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt), output.progress():
        pass
    assert [thread.is_alive() for thread in started] == [False]
