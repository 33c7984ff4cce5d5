"""Stands for a local model throughout a call, although the pool may unload it and load it again."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import cast

from driftloop_server.core.backend import (
    Backend,
    Inspectable,
    OnText,
    Passage,
    Prompt,
    Reply,
    Sampling,
    Templated,
)
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.core.traces import Divergence, Trace, Traceable
from driftloop_server.core.transplants import Donor, Receiver, Transplantable, TransplantScores
from driftloop_server.models.model_pool import ModelPool
from driftloop_server.models.on_demand import OnDemand


async def pooled(model: OnDemand[Backend], pool: ModelPool[Backend]) -> Backend:
    """Loads the model, and returns a backend that leases it for each piece of work."""
    async with pool.lease(model) as loaded:
        kind = _PooledLocalBackend if isinstance(loaded, Inspectable) else _PooledBackend
        return kind(model, pool, loaded)


class _PooledBackend:
    def __init__(self, model: OnDemand[Backend], pool: ModelPool[Backend], first: Backend) -> None:
        self._model = model
        self._pool = pool
        self.provenance = first.provenance
        self.prefills = first.prefills
        self.deterministic = first.deterministic

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        async with self._leased() as backend:
            await backend.require_room(prompt, sampling)

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """Buffers the pieces, so that a reader who stalls does not keep the lease."""
        pieces = asyncio.Queue[str | None]()

        async def leased() -> Reply:
            try:
                async with self._leased() as backend:
                    return await backend.generate(prompt, sampling, pieces.put if on_text else None)
            finally:
                pieces.put_nowait(None)

        if not on_text:
            return await leased()
        generating = asyncio.create_task(leased())
        try:
            while (piece := await pieces.get()) is not None:
                await on_text(piece)
            return await generating
        finally:
            generating.cancel()

    def close(self) -> None:
        """Does nothing, since the pool unloads the model."""

    @asynccontextmanager
    async def _leased(self) -> AsyncIterator[Backend]:
        async with self._pool.lease(self._model) as backend:
            if backend.provenance.identity != self.provenance.identity:
                raise ModelLoadError(f"the files of {self._model.name} changed during the run")
            yield backend


class _PooledLocalBackend(_PooledBackend):
    """A model that shows its logits can also be probed and traced."""

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        async with self._leased() as backend:
            return await cast(Inspectable, backend).log_likelihoods(passages)

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        async with self._leased() as backend:
            return await cast(Inspectable, backend).hidden_states(passages)

    async def transplant(
        self, donors: Sequence[Donor], receivers: Sequence[Receiver]
    ) -> TransplantScores:
        async with self._leased() as backend:
            return await cast(Transplantable, backend).transplant(donors, receivers)

    async def render(self, prompt: Prompt, sampling: Sampling) -> str:
        async with self._leased() as backend:
            return await cast(Templated, backend).render(prompt, sampling)

    async def tokenizer_hash(self) -> str:
        async with self._leased() as backend:
            return await cast(Traceable, backend).tokenizer_hash()

    async def traced(self, prompt: Prompt, sampling: Sampling) -> tuple[Reply, Trace]:
        async with self._leased() as backend:
            return await cast(Traceable, backend).traced(prompt, sampling)

    async def replay(self, trace: Trace) -> Divergence:
        async with self._leased() as backend:
            return await cast(Traceable, backend).replay(trace)

    async def replay_and_generate(
        self, trace: Trace, prompt: Prompt, sampling: Sampling
    ) -> tuple[Divergence, Reply]:
        async with self._leased() as backend:
            return await cast(Traceable, backend).replay_and_generate(trace, prompt, sampling)
