"""Implements a backend for a model that workers hold. It outlives a worker."""

from collections.abc import Sequence
from typing import Any, cast

from driftloop_server.core import calls
from driftloop_server.core.backend import OnText, Passage, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.errors import BackEndDownError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.core.traces import Divergence, Trace
from driftloop_server.core.transplants import Donor, Receiver, TransplantScores
from driftloop_server.models.workers.worker_model import WorkerModel


class WorkerBackend(WorkerModel[Provenance]):
    prefills = deterministic = True

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        await self._call("require_room", prompt=prompt, sampling=sampling)

    async def generate(
        self,
        prompt: Prompt,
        sampling: Sampling,
        on_text: OnText | None = None,
    ) -> Reply:
        pieces: list[str] = []

        async def on_piece(text: str) -> None:
            pieces.append(text)
            if on_text:
                await on_text(text)

        reply: Reply = await self._scheduled(
            "generate", on_piece if on_text else None, prompt=prompt, sampling=sampling
        )
        streamed = "".join(pieces)
        if not reply.text.startswith(streamed):
            raise BackEndDownError("a worker was lost halfway, and the next gave another reply")
        rest = reply.text.removeprefix(streamed)
        if on_text and rest:
            await on_text(rest)
        return reply

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        scores: Vector = await self._call("log_likelihoods", passages=passages)
        return scores

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        states: States = await self._call("hidden_states", passages=passages)
        return states

    async def transplant(
        self, donors: Sequence[Donor], receivers: Sequence[Receiver]
    ) -> TransplantScores:
        return cast(
            TransplantScores, await self._call("transplant", donors=donors, receivers=receivers)
        )

    async def render(self, prompt: Prompt, sampling: Sampling) -> str:
        return str(await self._call("render", prompt=prompt, sampling=sampling))

    async def tokenizer_hash(self) -> str:
        return str(await self._call("tokenizer_hash"))

    async def traced(self, prompt: Prompt, sampling: Sampling) -> tuple[Reply, Trace]:
        reply, trace = await self._scheduled("traced", prompt=prompt, sampling=sampling)
        return reply, trace

    async def replay(self, trace: Trace) -> Divergence:
        return cast(Divergence, await self._scheduled("replay", trace=trace))

    async def replay_and_generate(
        self, trace: Trace, prompt: Prompt, sampling: Sampling
    ) -> tuple[Divergence, Reply]:
        divergence, reply = await self._scheduled(
            "replay_and_generate", trace=trace, prompt=prompt, sampling=sampling
        )
        return divergence, reply

    async def _scheduled(
        self, method: str, on_text: OnText | None = None, **arguments: object
    ) -> Any:
        """Calls a method whose passes count towards the current call's share of the engine."""
        return await self._call(method, on_text, call_id=calls.current_id(), **arguments)
