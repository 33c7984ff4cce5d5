"""A server holds only so many models, and each that is wanted gets its turn."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import accumulate
from types import SimpleNamespace

import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.errors import BadRequestError, ModelLoadError
from driftloop_server.models import model_pool
from driftloop_server.models.model_pool import ModelPool
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.models.pooled_backend import pooled
from generating import settled
from scripted import ScriptedBackend


@pytest.fixture
def three():
    """Three models, and a log of their loads (+) and unloads (-)."""
    thread, log, may_load = ThreadPoolExecutor(1), [], threading.Event()
    may_load.set()
    may_load.awaited = threading.Event()

    def model(name):
        def load():
            may_load.awaited.set()
            may_load.wait()
            log.append(f"+{name}")
            return SimpleNamespace(close=lambda: log.append(f"-{name}"))

        return OnDemand(name, load, thread)

    return *map(model, "abc"), log, may_load


@asynccontextmanager
async def holding(pool, *models):
    """Stands for a call that has a reply of each model under way."""
    with pool.wanted(*models):
        async with AsyncExitStack() as leases:
            for model in models:
                await leases.enter_async_context(pool.lease(model))
            yield


async def use(pool, *models):
    async with holding(pool, *models):
        pass


def test_the_longest_unused_goes_before_another_comes(three):
    a, b, c, log, _ = three

    async def main(pool):
        for model in (a, b, a, c, b):
            await use(pool, model)

    asyncio.run(main(ModelPool(2)))
    assert log == ["+a", "+b", "-b", "+c", "-a", "+b"]


def test_a_model_in_use_stays_and_holds_up_only_those_who_need_its_room(three):
    a, b, c, log, _ = three

    async def main(pool):
        async with holding(pool, a, b):
            waiting = asyncio.create_task(use(pool, c))
            await settled()
            await use(pool, b, b)
            assert (log, waiting.done()) == (["+a", "+b"], False)
        await waiting

    asyncio.run(main(ModelPool(2)))
    assert (len(log), log[-1]) == (4, "+c")


def test_a_load_whose_caller_left_still_counts(three):
    a, b, _, log, may_load = three

    async def main(pool):
        may_load.clear()
        leaving = asyncio.create_task(use(pool, a))
        await asyncio.to_thread(may_load.awaited.wait)
        leaving.cancel()
        staying = asyncio.create_task(use(pool, b))
        await settled()
        may_load.set()
        await staying

    asyncio.run(main(ModelPool(1)))
    assert log == ["+a", "-a", "+b"]


def test_a_model_that_cannot_load_keeps_no_place(three):
    a, b, broken, log, _ = three
    broken._load = lambda: 1 / 0

    async def main(pool):
        await use(pool, a)
        with pytest.raises(ModelLoadError, match="cannot load c"):
            await use(pool, broken)
        await use(pool, b)

    asyncio.run(main(ModelPool(2)))
    assert log == ["+a", "+b"]


def test_a_call_that_can_never_fit_is_refused(three):
    with pytest.raises(BadRequestError, match="Raise its --max-loaded"):
        asyncio.run(use(ModelPool(1), *three[:2]))


def test_calls_that_overlap_for_ever_do_not_keep_a_third_model_out(three, monkeypatch):
    monkeypatch.setattr(model_pool, "_SHORTEST_TURN_SECONDS", 0)
    a, b, c, log, _ = three

    async def keep_busy(pool, model, third):
        while not third.done():
            async with holding(pool, model):
                await settled()

    async def main(pool):
        third = asyncio.Future()
        async with asyncio.TaskGroup() as callers:
            await use(pool, a, b)
            for model in (a, a, b, b):  # two callers each, so that neither is ever unused
                callers.create_task(keep_busy(pool, model, third))
                await asyncio.sleep(0)
            third.set_result(await use(pool, c))

    asyncio.run(main(ModelPool(2)))
    assert "+c" in log
    assert max(accumulate(1 if entry[0] == "+" else -1 for entry in log)) == 2


def test_a_reader_who_stalls_keeps_no_model_in_memory(three, monkeypatch):
    monkeypatch.setattr(model_pool, "_IDLE_SECONDS", 0)
    _, b, _, log, _ = three
    (scripted := ScriptedBackend()).script = {"": "a reply"}
    a = OnDemand("a", lambda: scripted, ThreadPoolExecutor(1))

    async def main(pool):
        reading = asyncio.Event()
        with pool.wanted(a):
            backend = await pooled(a, pool)
            stalled = backend.generate(Prompt("Hi"), Sampling(), lambda _: reading.wait())
            stalled = asyncio.create_task(stalled)
            await settled()
            await use(pool, b)
            assert (log, stalled.done()) == (["+b"], False)
            reading.set()
            return await stalled, await backend.generate(Prompt("Again"), Sampling())

    assert [reply.text for reply in asyncio.run(main(ModelPool(1)))] == ["a reply"] * 2
