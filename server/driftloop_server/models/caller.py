"""One call's use of a model: its share of the slots, and the cache unless it declines that."""

import hashlib
import json
from contextlib import nullcontext
from dataclasses import astuple, replace
from importlib.metadata import version
from typing import TypeAlias

from driftloop_server import telemetry
from driftloop_server.models.cache import ReplyStore
from driftloop_server.models.endpoint import EndpointModel
from driftloop_server.models.hosted_model import HostedModel
from driftloop_server.protocols import OnText, Prompt, Reply, Sampling

Served: TypeAlias = HostedModel | EndpointModel
_VERSION = version("driftloop")  # another may fill in the chat template differently


class Caller:
    def __init__(self, alias: str, model: Served, store: ReplyStore | None) -> None:
        self._alias, self._model, self._store = alias, model, store

    @property
    def prefills(self) -> bool:
        return self._model.prefills

    @property
    def deterministic(self) -> bool:
        return self._model.deterministic

    async def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        await self._model.require_room(prompt, reply_tokens)

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        # Nothing tells when an endpoint's weights were changed.
        if self._store is None or isinstance(self._model, EndpointModel):
            return await self._generate(prompt, sampling, on_text)
        key = _key(self._model, prompt, sampling)
        # A streamed reply goes at its reader's pace, so nobody is made to wait for it.
        async with nullcontext() if on_text else self._store.lock(key):
            reply = await self._store.get(key)
            telemetry.CACHE_LOOKUPS.labels("hit" if reply else "miss").inc()
            if reply is None:
                await self._store.put(key, reply := await self._generate(prompt, sampling, on_text))
            elif on_text and reply.text:
                await on_text(reply.text)
            return reply

    async def _generate(self, prompt: Prompt, sampling: Sampling, on_text: OnText | None) -> Reply:
        with telemetry.REPLIES_PENDING.labels(self._alias).track_inprogress():
            reply = await self._model.generate(prompt, sampling, on_text, self)
        telemetry.TOKENS.labels(self._alias, "prompt").inc(reply.prompt_tokens)
        telemetry.TOKENS.labels(self._alias, "reply").inc(reply.tokens)
        return reply


def _key(model: HostedModel, prompt: Prompt, sampling: Sampling) -> bytes:
    parts = [
        _VERSION,
        *model.provenance.identity,
        type(prompt).__name__,
        astuple(prompt),
        astuple(replace(sampling, seed=0) if sampling.greedy else sampling),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).digest()
