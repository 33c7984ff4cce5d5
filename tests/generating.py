"""Asks a model for replies, and watches what its engine computes."""

import asyncio
import zlib
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from driftloop_server.models.llama.context import Context
from driftloop_server.models.llama.kv_cache import KVCache
from driftloop_server.models.llama.sampler import Sampler


def replies(model, *requests):
    async def all_at_once():
        return await asyncio.gather(*(model.generate(*request) for request in requests))

    return asyncio.run(all_at_once())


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
