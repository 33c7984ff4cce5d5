"""Runs a worker beside the server, in a process of its own so that a native crash ends only that.

One process holds all the models, which lets them take turns on the cores.
"""

import asyncio
import contextvars
from collections.abc import Sequence
from itertools import count
from typing import Any

import structlog

from driftloop_server.core import telemetry
from driftloop_server.core.activity import ACTIVITY
from driftloop_server.core.backend import OnText
from driftloop_server.core.settings import Settings
from driftloop_server.models.scorers.source import ScorerSource
from driftloop_server.models.weights.source import LocalSource
from driftloop_server.models.workers.process import started
from driftloop_server.models.workers.worker import WorkerJob, WorkerLostError
from driftloop_server.models.workers.worker_link import Piece, exchange

log = structlog.get_logger()


class LocalWorker:
    """Starts its process with the first job, and again with the first job after it has ended."""

    count = 1

    def __init__(
        self, settings: Settings, sources: Sequence[LocalSource | ScorerSource], name: str
    ) -> None:
        """`name` goes on the process's command line and into the log."""
        self._setup = (settings, sources)
        self._name = name
        self._numbers = count()
        self._outbox = asyncio.Queue[object]()
        self._inboxes: dict[int, asyncio.Queue[object]] = {}
        self._process_task: asyncio.Task[None] | None = None
        self._closed = False

    async def do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
        if self._closed:
            raise WorkerLostError
        if self._process_task is None:
            self._outbox = asyncio.Queue()
            self._outbox.put_nowait(self._setup)
            # It outlives this call, so its logs must not carry this call's id.
            self._process_task = asyncio.create_task(
                self._run_process(), context=contextvars.Context()
            )
        outbox = self._outbox
        number = next(self._numbers)
        inbox = asyncio.Queue[object]()
        self._inboxes[number] = inbox
        outbox.put_nowait((number, job, bool(on_text)))
        try:
            answer = await inbox.get()
            while on_text and isinstance(answer, Piece):
                await on_text(str(answer))
                answer = await inbox.get()
        except BaseException:
            outbox.put_nowait((number,))
            raise
        finally:
            del self._inboxes[number]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def unload(self, alias: str) -> None:
        self._outbox.put_nowait(alias)

    async def close(self) -> None:
        self._closed = True
        if self._process_task:
            self._process_task.cancel()
            await asyncio.wait([self._process_task])

    async def _run_process(self) -> None:
        try:
            process = started(self._name)
            assert process.stdin
            assert process.stdout
            try:
                await exchange(process.stdout, process.stdin, self._outbox, self._deliver)
            finally:
                process.kill()
                process.wait()
            telemetry.WORKERS_LOST.inc()
            log.warning(
                "the inference process ended, and another takes its work",
                exit_code=process.returncode,
                worker=self._name,
            )
        except OSError as error:
            log.error("the inference process cannot start", cause=str(error))
        finally:
            self._process_task = None
            for inbox in self._inboxes.values():
                inbox.put_nowait(WorkerLostError())

    def _deliver(self, message: tuple[int, object] | int) -> None:
        if isinstance(message, int):
            ACTIVITY.tokens += message
            return
        number, answer = message
        if number in self._inboxes:
            self._inboxes[number].put_nowait(answer)
