"""Stands for any model that a worker holds, and gives its jobs again when a worker is lost."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

import structlog

from driftloop_server.core.backend import OnText
from driftloop_server.core.errors import BackEndDownError, ModelLoadError
from driftloop_server.models.workers.worker import WorkerJob, WorkerLostError, Workers

_CONCURRENT_TRIES = 2
_SERIAL_TRIES = 3

log = structlog.get_logger()


class _Identified(Protocol):
    @property
    def identity(self) -> Sequence[object]:
        """Lists what must be the same after a worker is replaced."""


P = TypeVar("P", bound=_Identified)


class WorkerModel(Generic[P]):
    provenance: P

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
        self._alias = alias
        self._workers = workers
        self._retry_lock = retry_lock
        self._loop = loop
        try:
            self.provenance = asyncio.run_coroutine_threadsafe(
                self._do(WorkerJob(alias)), loop
            ).result()
        except BackEndDownError as error:
            raise ModelLoadError(f"cannot load {alias}: {error}") from None
        log.info("loaded", name=alias)

    async def require_serving(self) -> None:
        """Raises a ServiceError unless a worker has the same model, or can load it again."""
        await self._call("")

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._workers.unload, self._alias)
        log.info("unloaded", name=self._alias)

    async def _call(self, method: str, on_text: OnText | None = None, **arguments: object) -> Any:
        job = WorkerJob(self._alias, method, arguments, self.provenance.identity)
        return await self._do(job, on_text)

    async def _do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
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
            "work. The library that runs it may have crashed, or memory run out"
        )
