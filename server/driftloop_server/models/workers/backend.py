"""Implements Backend and Inspectable for a model that workers hold. It outlives a worker."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog

from driftloop_server.core import calls
from driftloop_server.core.backend import OnText, Passage, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.errors import BackEndDownError, ModelLoadError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.models.workers.worker import Job, WorkerLostError, Workers

_CONCURRENT_TRIES, _SERIAL_TRIES = 2, 3

log = structlog.get_logger()


class WorkerBackend:
    prefills = deterministic = True
    provenance: Provenance

    def __init__(
        self,
        alias: str,
        workers: Workers,
        retry_lock: asyncio.Lock,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        """Blocks until the model is loaded, so call it off the thread of `loop`.

        All models share `retry_lock`, under which jobs that keep losing their worker are retried
        one at a time.
        """
        self._alias, self._workers, self._retry_lock, self._loop = alias, workers, retry_lock, loop
        try:
            self.provenance = asyncio.run_coroutine_threadsafe(self._do(Job(alias)), loop).result()
        except BackEndDownError as error:
            raise ModelLoadError(f"cannot load {alias}: {error}") from None
        log.info("loaded", name=alias)

    async def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        await self._call("require_room", prompt=prompt, reply_tokens=reply_tokens)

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

        reply: Reply = await self._call(
            "generate",
            on_text and on_piece,
            prompt=prompt,
            sampling=sampling,
            call_id=calls.current_id(),
        )
        if not reply.text.startswith(streamed := "".join(pieces)):
            raise BackEndDownError("a worker was lost halfway, and the next gave another reply")
        if on_text and (rest := reply.text.removeprefix(streamed)):
            await on_text(rest)
        return reply

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        scores: Vector = await self._call("log_likelihoods", passages=passages)
        return scores

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        states: States = await self._call("hidden_states", passages=passages)
        return states

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._workers.unload, self._alias)
        log.info("unloaded", name=self._alias)

    async def _call(self, method: str, on_text: OnText | None = None, **arguments: object) -> Any:
        job = Job(self._alias, method, arguments, self.provenance.identity)
        return await self._do(job, on_text)

    async def _do(self, job: Job, on_text: OnText | None = None) -> Any:
        for _ in range(_CONCURRENT_TRIES):
            with suppress(WorkerLostError):
                return await self._workers.do(job, on_text)
            on_text = None  # or its start would be streamed twice
        # One of the jobs that were lost together may be the cause, and must not fail the others.
        async with self._retry_lock:
            for _ in range(_SERIAL_TRIES):
                with suppress(WorkerLostError):
                    return await self._workers.do(job)
        raise BackEndDownError(
            f"its inference process ended {_CONCURRENT_TRIES + _SERIAL_TRIES} times on the same "
            "work. llama.cpp may have crashed, or memory run out"
        )
