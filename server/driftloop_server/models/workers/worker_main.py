"""Runs the llama.cpp process. It talks to the server over pipes, and ends when they close."""

import asyncio
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any

from driftloop_server.core.activity import ACTIVITY
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.logs import configure_logs
from driftloop_server.core.pipes import take_standard_streams
from driftloop_server.core.settings import Settings
from driftloop_server.models.workers.worker import Worker, WorkerJob
from driftloop_server.models.workers.worker_link import Piece, exchange


class _Inbox:
    def __init__(self, outbox: asyncio.Queue[object]) -> None:
        self._outbox = outbox
        self._running: dict[int, asyncio.Task[None]] = {}

    def deliver(self, message: Any) -> None:
        match message:
            case (Settings() as settings, sources):
                configure_logs(settings.log_level)
                self._worker = Worker(settings, sources)
            case (int(number), WorkerJob() as job, streamed):
                task = asyncio.create_task(self._do(number, job, streamed))
                self._running[number] = task
                task.add_done_callback(lambda _: self._running.pop(number))
            case (int(number),) if number in self._running:
                self._running[number].cancel()
            case str(alias):
                self._worker.unload(alias)

    async def _do(self, number: int, job: WorkerJob, streamed: bool) -> None:
        async def on_text(text: str) -> None:
            self._outbox.put_nowait((number, Piece(text)))

        try:
            result = await self._worker.do(job, on_text if streamed else None)
        except ServiceError as error:
            result = error
        except Exception:  # sent as text, since pickling may fail and would lose the traceback
            result = RuntimeError(f"in the worker:\n{traceback.format_exc()}")
        self._outbox.put_nowait((number, result))


async def _report_tokens(outbox: asyncio.Queue[object]) -> None:
    reported = 0
    while True:
        await asyncio.sleep(1)
        if (tokens := ACTIVITY.tokens) > reported:
            outbox.put_nowait(tokens - reported)
            reported = tokens


async def main() -> None:
    outbox = asyncio.Queue[object]()
    streams = take_standard_streams()
    if sys.argv[1:] == ["models"]:  # import now, while the server is still starting
        with suppress(Exception):  # loading a model meets the same error, and reports it
            for name in ("huggingface_hub.hf_api", "driftloop_server.models.llama.model"):
                import_module(name)
    reporting = asyncio.create_task(_report_tokens(outbox))
    await exchange(*streams, outbox, _Inbox(outbox).deliver)
    reporting.cancel()
    os._exit(0)  # a load or a forward pass may still be running, and nobody wants it


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to all, and the server drains
    asyncio.run(main())
