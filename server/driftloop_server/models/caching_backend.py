"""Wraps any backend with the cache of replies and the counts for Prometheus."""

import hashlib
import json
from contextlib import nullcontext
from dataclasses import asdict, astuple, replace
from importlib.metadata import version

from driftloop_server.core import telemetry
from driftloop_server.core.backend import Backend, OnText, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.disk_cache import DiskCache

_VERSION = version("driftloop")  # another version may fill in the chat template differently


class CachingBackend:
    def __init__(self, alias: str, model: Backend, store: DiskCache | None) -> None:
        self._alias = alias
        self._model = model
        self._store = store

    @property
    def provenance(self) -> Provenance:
        return self._model.provenance

    @property
    def prefills(self) -> bool:
        return self._model.prefills

    @property
    def deterministic(self) -> bool:
        return self._model.deterministic

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        await self._model.require_room(prompt, sampling)

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        # Without a hash, nothing would tell when the weights behind a name were changed.
        if self._store is None or not self.provenance.weights_sha256:
            return await self._generate(prompt, sampling, on_text)
        key = _key(self.provenance, prompt, sampling)
        # Equal requests wait for the first, but not for a streamed one, whose reader may be slow.
        async with nullcontext() if on_text else self._store.lock(key):
            reply = _decode_reply(await self._store.get(key))
            telemetry.CACHE_LOOKUPS.labels("hit" if reply else "miss").inc()
            if reply is None:
                reply = await self._generate(prompt, sampling, on_text)
                await self._store.put(key, json.dumps(asdict(reply)).encode())
            elif on_text and reply.text:
                await on_text(reply.text)
            return reply

    def close(self) -> None:
        """Does nothing, since the catalog owns the backend that this wraps."""

    async def _generate(self, prompt: Prompt, sampling: Sampling, on_text: OnText | None) -> Reply:
        with telemetry.REPLIES_PENDING.labels(self._alias).track_inprogress():
            reply = await self._model.generate(prompt, sampling, on_text)
        telemetry.TOKENS.labels(self._alias, "prompt").inc(reply.prompt_tokens)
        telemetry.TOKENS.labels(self._alias, "reply").inc(reply.tokens)
        telemetry.TOKENS.labels(self._alias, "reasoning").inc(reply.reasoning_tokens)
        return reply


def _decode_reply(stored: bytes | None) -> Reply | None:
    if not stored:
        return None
    try:
        return replace(Reply(**json.loads(stored)), cached=True)
    except TypeError:  # another version stored it, with fields that this one lacks
        return None


def _key(provenance: Provenance, prompt: Prompt, sampling: Sampling) -> bytes:
    seed = 0 if sampling.greedy else sampling.seed
    parts = [
        _VERSION,
        *provenance.identity,
        astuple(prompt),
        astuple(replace(sampling, seed=seed, recommended=False)),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).digest()
