"""Whose program runs next."""

import asyncio

import grpc
import psutil

from driftloop import Client
from driftloop import messages as m
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub
from driftloop_server.core import calls
from driftloop_server.core.settings import Settings
from driftloop_server.execution import sandbox_queue
from driftloop_server.execution.sandbox_queue import SandboxQueue
from generating import settled
from in_process import in_process
from processes import SANDBOX, children_of, eventually


def asked(queue, peer, programs):
    """Asks for places in one call, and returns the tasks that wait for them."""
    with calls.scope(peer):
        return [asyncio.create_task(queue.place()) for _ in range(programs)]


def placed(tasks):
    return sum(task.done() for task in tasks)


def test_a_connection_with_many_slow_programs_leaves_places_for_others(monkeypatch):
    monkeypatch.setattr(sandbox_queue, "_QUICK_SECONDS", 0)

    async def main():
        queue = SandboxQueue(cores=2, most=8)
        sleepers = [task for _ in range(10) for task in asked(queue, "greedy", 5)]
        await settled()
        other = asked(queue, "other", 5)
        await settled()
        return placed(sleepers), placed(other)

    assert asyncio.run(main()) == (6, 2)


def test_quick_programs_run_one_a_core_and_callers_take_turns(monkeypatch):
    monkeypatch.setattr(sandbox_queue, "_QUICK_SECONDS", 3600)

    async def main():
        queue, order = SandboxQueue(cores=1, most=8), ""
        waiting = {task: peer for peer in "ab" for task in asked(queue, peer, 3)}
        while waiting:
            await settled()
            [running] = [task for task in waiting if task.done()]
            order += waiting.pop(running)
            running.result()()
        return order

    assert asyncio.run(main()) == "aababb"


def test_a_caller_who_leaves_keeps_no_place():
    async def main():
        queue = SandboxQueue(cores=1, most=1)
        first, waiting, just_placed, last = asked(queue, "a", 4)
        await settled()
        waiting.cancel()
        first.result()()
        just_placed.cancel()
        await settled()
        return last.done()

    assert asyncio.run(main())


def test_a_program_runs_while_another_callers_programs_sleep():
    sleep = "import time\ndef f():\n    time.sleep(500)"
    tasks = [
        {"id": str(n), "text": "Wait.", "code": sleep, "entry_point": "f", "tests": [{}]}
        for n in range(50)
    ]
    quick = m.ExecuteRequest(code="def f(): return 1", entry_point="f", tests=[{"output": "1"}])
    with (
        in_process(Settings(models=(), cpu_seconds=600)) as server,
        grpc.insecure_channel(server.address) as channel,
        Client(server.address) as other,
    ):
        before = len(children_of(psutil.Process(), SANDBOX))
        request = m.CheckRequest(task_set={"tasks": tasks})
        sleeping = SandboxServiceStub(channel).Check(request)
        eventually(lambda: len(children_of(psutil.Process(), SANDBOX)) > before)
        assert other.execute(quick).execution.passed
        assert sleeping.cancel()
