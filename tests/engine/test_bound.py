"""A server holds only so many models."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from driftloop_server.core.errors import BadRequestError, ModelLoadError
from driftloop_server.models.model_pool import ModelPool
from driftloop_server.models.on_demand import OnDemand
from generating import settled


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


async def use(pool, *models):
    async with pool.holding(*models):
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
        async with pool.holding(a, b):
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
