"""`driftloop serve` with the real model and encoder, over real gRPC."""

import json
import shutil
import subprocess
from collections import defaultdict

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from driftloop import InvalidRequestError
from driftloop import messages as m
from processes import driftloop, error_from, eventually, json_from, write_lines
from stores import fetch

NEGATE = {
    "id": "negate",
    "text": "Return the number n multiplied by -1.",
    "code": "def negate(n):\n    return -n",
    "entry_point": "negate",
    "tests": [{"input": "2"}, {"input": "-5"}],
}


def test_a_study_measures_drift_and_asking_again_replays_it(server, tmp_path):
    command = "run", "--server", server.address, "--limit", 4, "--cycles", 1, "--max-tokens", 96
    summary = json_from(*command, "--out", tmp_path / "first")
    metrics = {name: metric["value"] for name, metric in summary["metrics"].items()}
    assert metrics["pass_at_1"] >= 0.5
    for name in ("loss_text", "loss_code", "drift_text", "drift_code", "round_trip_correctness"):
        assert 0 < metrics[name] < 1

    shown = driftloop(*command, "--out", tmp_path / "second").stdout
    assert f"{metrics['loss_code']:.2f} [" in shown
    events = list(map(json.loads, (tmp_path / "second").read_text().splitlines()))
    steps = [event["step"] for event in events if event.get("step", {}).get("index")]
    assert {step["generation"]["cached"] for step in steps} == {True}
    assert events[-1] == {"summary": summary}
    started = events[0]["started"]
    assert (started["model"]["quantization"], started["sandbox"]["isolated"]) == ("Q8_0", True)
    assert (
        len(started["model"]["weights_sha256"]) == len(started["encoder"]["weights_sha256"]) == 64
    )


@pytest.mark.slow
def test_humaneval_runs(server, reference, tmp_path):
    sizes = "--limit", 1, "--cycles", 1, "--max-tokens", 64
    tasks = reference / "HumanEval.jsonl.gz"
    summary = json_from("run", tasks, *sizes, "--server", server.address, cwd=tmp_path)
    assert (summary["task_count"], summary["set_aside"]) == (1, [])
    assert [sum(curves["endings"].values()) for curves in summary["curves"]] == [1, 1]


def test_streamed_tokens_add_up_to_each_reply(client):
    options = m.Options(cycles=1, stream_tokens=True, no_cache=True, sampling={"max_tokens": 96})
    streamed, replies = defaultdict(str), {}
    for event in client.run_cycle(m.RunCycleRequest(task=NEGATE, options=options)):
        if event.HasField("token"):
            streamed[event.token.index] += event.token.text
        elif event.step.HasField("generation"):
            replies[event.step.index] = event.step.generation.reply
    assert streamed == replies
    assert "return" in replies[1]


def test_a_prompt_too_long_is_refused_before_any_step(client, server, tmp_path):
    long = NEGATE | {"id": "long", "text": "word " * 9000}
    with pytest.raises(InvalidRequestError) as raised:
        next(client.run_study(m.RunStudyRequest(task_set={"tasks": [NEGATE, long]})))
    assert raised.value.reason == "PROMPT_TOO_LONG"
    message = error_from("run", write_lines(tmp_path / "t", [long]), "--server", server.address)
    assert message.startswith("Error: task long: a prompt of 90")
    assert "context of 8192" in message


def test_text_similarity_is_by_meaning_and_reads_a_long_text_to_its_end(client):
    def similarity(first, second):
        return client.compare_text(m.CompareTextRequest(first=first, second=second)).similarity

    total = "Return the sum of the numbers."
    assert similarity(total, total) == 1
    assert similarity(total, "Add up all values.") > similarity(total, "Return to the house.")
    filler = "The function sorts a list of numbers. " * 100
    assert similarity(filler, filler + "Cats purr when they sleep in the sun. " * 100) < 0.9


def test_health_and_a_log_line_for_each_call(server, client):
    with grpc.insecure_channel(server.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING
    with pytest.raises(InvalidRequestError) as raised:
        client.compare_text(m.CompareTextRequest())
    lines = eventually(lambda: [line for line in server.logs if raised.value.request_id in line])
    assert [json.loads(line)["outcome"] for line in lines] == ["BAD_REQUEST"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_gets_steps_by_reflection_while_the_study_runs(server):
    options = {"cycles": 100, "no_cache": True, "sampling": {"max_tokens": 4}}
    request = {"task_set": {"suite": "all"}, "options": options}
    method = "driftloop.v1.CycleService/RunStudy"
    command = ["grpcurl", "-plaintext", "-d", json.dumps(request), server.address, method]
    logged = len(server.logs)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as grpcurl:
        generated = any('"generation"' in line for line in grpcurl.stdout)
        finished = [line for line in server.logs[logged:] if "RunStudy" in line]
        grpcurl.kill()
    assert (generated, finished) == (True, [])


def test_a_function_gets_the_same_answer_alone_in_a_stream_and_over_http(server, client):
    code = "def add(a: int, b: int) -> int:\n    return a + b"
    others = [f"def f(n: int):\n    return n % {k}" for k in (3, 7)]
    alone = client.measure(code, no_cache=True)
    assert (alone.survived, alone.test_count, alone.test_strength.weak) == (True, 50, False)
    assert list(client.measure_many([*others, code], no_cache=True))[-1] == alone
    answer = fetch(f"{server.url}/driftloop.v1.CycleService/Measure", {"code": code})
    assert json.loads(answer.body)["program"] == alone.program
    assert not client.measure(code, "Return the product of a and b.").survived


def test_a_method_is_described_and_written_again_inside_its_class(client):
    code = """
class Tally:
    def __init__(self, count: int):
        self.count = count

    def doubled(self) -> int:
        return self.count * 2
"""
    assert client.measure(code, entry_point="Tally.doubled").description
    right = client.measure(code, "Returns self.count multiplied by 2.", entry_point="Tally.doubled")
    assert (right.survived, right.test_strength.weak) == (True, False)
    assert "class" not in right.program
    wrong = client.measure(code, "Returns self.count plus 7.", entry_point="Tally.doubled")
    assert "Tally(" in wrong.first_difference.call


def test_a_detached_study_gives_the_figures_of_one_that_is_followed(server, tmp_path):
    flags = "--server", server.address
    command = "run", *flags, "--limit", 2, "--cycles", 1, "--max-tokens", 96
    run_id = json_from(*command, "--detach")["run_id"]
    watched = json_from("runs", "watch", run_id, *flags)
    assert watched["summary"] == json_from(*command, "--out", tmp_path / "run.jsonl")
    assert b"What each round trip loses" in fetch(f"{server.url}/runs/{run_id}").body
