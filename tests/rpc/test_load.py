"""A full server, deadlines, slow readers and keepalives."""

import asyncio
import threading
from contextlib import contextmanager
from queue import SimpleQueue

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status
from prometheus_client import REGISTRY

from doubling import DECAY, request
from driftloop import AsyncClient, Client, DeadlineExceededError, UnavailableError
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop_sandbox import Sandbox
from driftloop_server.core.backend import Reply
from driftloop_server.experiments.rtce import recorded
from in_process import in_process
from processes import eventually
from typescript import result_of


def count(name, **labels):
    return REGISTRY.get_sample_value(f"driftloop_{name}", labels) or 0


def refusals():
    return count("call_seconds_count", method="GetInfo", outcome="OVERLOADED")


@pytest.fixture(scope="module")
def small():
    with in_process(max_calls=1) as server:
        yield server.address


@contextmanager
def full(address):
    """With a call that sends nothing. Yields what ends it."""
    eventually(lambda: not count("calls_running"))
    with grpc.insecure_channel(address) as channel:
        requests = SimpleQueue()
        call = CycleServiceStub(channel).DriveStudy(iter(requests.get, None))
        eventually(lambda: count("calls_running"))
        yield call.cancel
        requests.put(None)


def test_a_full_server_says_when_to_ask_again_and_still_answers_health(small):
    with full(small), grpc.insecure_channel(small) as channel:
        with pytest.raises(grpc.RpcError) as raised:
            InfoServiceStub(channel).GetInfo(m.GetInfoRequest())
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        with Client(small, retries=0) as client, pytest.raises(UnavailableError, match="full"):
            client.get_info()
    assert raised.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    rpc_status.from_call(raised.value).details[1].Unpack(retry := RetryInfo())
    assert retry.retry_delay.ToMilliseconds() == 500


def blocking(address):
    with Client(address) as client:
        return client.get_info().version


def asynchronous(address):
    async def main():
        async with AsyncClient(address) as client:
            return (await client.get_info()).version

    return asyncio.run(main())


def typescript(address):
    return result_of(address, "return (await client.getInfo()).version")


@pytest.mark.thorough
@pytest.mark.parametrize("ask", [blocking, asynchronous, typescript])
def test_each_client_waits_for_its_turn(small, ask):
    with full(small) as free:
        before = refusals()
        threading.Thread(target=lambda: eventually(lambda: refusals() > before) and free()).start()
        assert ask(small) == blocking(small)


def run_out_of_time(call, has_begun):
    """Doubles the deadline until it passes while the work is under way, and not before."""
    for doublings in range(10):
        with pytest.raises(DeadlineExceededError):
            call(0.2 * 2**doublings)
        if has_begun():
            return
    pytest.fail("the work never began")


def test_a_deadline_ends_the_models_work(client, model):
    ended = threading.Event()

    async def never(_):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    model.script = {"": never}
    run_out_of_time(
        lambda left: list(client.run_study(request(), timeout=left)), lambda: model.calls
    )
    assert ended.wait(60)


def test_a_deadline_frees_the_sandbox(client, monkeypatch):
    code = "import time\ndef f():\n    end = time.process_time() + 0.1\n"
    code += "    while time.process_time() < end: pass"
    slow = m.ExecuteRequest(code=code, entry_point="f", tests=[{}] * 2500)
    begun, ended, run = [], [], Sandbox.run

    def watched(*arguments, **options):
        begun.append(True)
        ended.append(results := run(*arguments, **options))
        return results

    monkeypatch.setattr(Sandbox, "run", watched)
    run_out_of_time(lambda left: client.execute(slow, timeout=left), lambda: begun)
    assert eventually(lambda: ended)[0][-1].detail == "the run was stopped"


def test_a_deadline_ends_the_work_on_a_thread(client, monkeypatch):
    judged, judge, left = [], recorded.judge, threading.Event()

    def waiting(*arguments):
        judged.append(arguments)
        left.wait(60)
        return judge(*arguments)

    monkeypatch.setattr(recorded, "judge", waiting)
    answers = m.ScoreAnswersRequest(answers=[{"codec": "rle", "task": "input", "input": "a"}] * 9)
    run_out_of_time(lambda left: client.score_answers(answers, timeout=left), lambda: judged)
    eventually(lambda: not count("calls_running"))
    begun = len(judged)
    left.set()
    client.score_answers(answers)
    assert len(judged) == begun + 9


def test_a_reader_that_stops_holds_only_its_own_study(server, client, model):
    model.script = {"```": " doubles" + " n" * 20_000, "": "\n    return n * 2"}
    endless = request(cycles=1000, repeats=100, sampling={"temperature": 1})
    # Without this, gRPC would size its window, and so the point of the stall, by the clock.
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        next(unread := CycleServiceStub(channel).RunStudy(endless))
        eventually(lambda: len(model.calls) > 1)
        model.script = DECAY | {"": " doubles" + " n" * 20_000}
        for _ in range(3):
            assert list(client.run_study(request()))[-1].summary.task_count == 1
        assert sum(bool(sampling.temperature) for _, sampling in model.calls) < 1000
        unread.cancel()


@pytest.mark.slow
def test_keepalives_ten_times_a_second_are_accepted(server, model):
    async def slow(_):
        await asyncio.sleep(3.5)  # gRPC's own rule hangs up at the third ping
        return Reply("", truncated=True)

    model.script = {"doubles": slow}
    options = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    with grpc.insecure_channel(server.address, options) as channel:
        *_, last = CycleServiceStub(channel).RunStudy(request(starts=[m.MODALITY_TEXT], cycles=1))
    assert last.summary.task_count == 1


def test_bytes_that_are_no_request_are_a_bad_request(server):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary("/driftloop.v1.SandboxService/Execute")(b"\xff\xff\xff")
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
