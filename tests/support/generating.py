"""Asks a model for replies, and watches what its engine computes."""

import asyncio
import threading
import zlib
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from driftloop_server.models.llama.context import Context
from driftloop_server.models.llama.engine import Engine
from driftloop_server.models.llama.kv_cache import KVCache
from driftloop_server.models.llama.sampler import Sampler


async def settled():
    """Lets every task run until it has to wait for something."""
    for _ in range(10):
        await asyncio.sleep(0)


def in_lockstep(main):
    """Runs a coroutine, and lets an engine make a pass only when that has nothing left to do.

    So the batches are the same however the machine schedules the two threads.
    """
    step, running = Engine._step, threading.Lock()

    async def run():
        def stepping(engine):
            with running:
                if loops:
                    asyncio.run_coroutine_threadsafe(settled(), loops[0]).result()
            if engine._admit():
                step(engine)

        loops = [asyncio.get_running_loop()]
        with patch.object(Engine, "_step", stepping):
            try:
                return await main
            finally:
                loops.clear()
                await asyncio.to_thread(lambda: running.acquire() and running.release())

    return asyncio.run(run())


def replies(model, *requests):
    async def all_at_once():
        return await asyncio.gather(*(model.generate(*request) for request in requests))

    return in_lockstep(all_at_once())


@contextmanager
def watching():
    """`logits` counts each row that a token was chosen from, by seed and checksum."""
    seen = SimpleNamespace(logits=Counter(), passes=[], compactions=0)
    choose, decode, make_room = Sampler.choose, Context.decode, KVCache.make_room

    def choosing(sampler, logits):
        seen.logits[sampler._sampling.seed, zlib.crc32(logits)] += 1
        return choose(sampler, logits)

    def decoding(context, spans):
        seen.passes.append(spans)
        return decode(context, spans)

    def making_room(kv_cache, cells):
        used = kv_cache._used
        make_room(kv_cache, cells)
        seen.compactions += kv_cache._used != used

    with (
        patch.object(Sampler, "choose", choosing),
        patch.object(Context, "decode", decoding),
        patch.object(KVCache, "make_room", making_room),
    ):
        yield seen


def rows_in(passes):
    return sum(len(span.tokens) for spans in passes for span in spans)


def without_shortcuts(model):
    model._engine._drafter = None
    return model
