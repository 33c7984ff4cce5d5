"""Runs a study with this server's instruments, and writes its events to one call."""

import asyncio

from driftloop import messages
from driftloop_server.cycle.authors import Author
from driftloop_server.cycle.scoring import Instruments
from driftloop_server.cycle.study import Event, Study, StudyRun
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import to_proto
from driftloop_server.rpc.sandbox_pool import SandboxPool
from driftloop_server.rpc.streams import Write


class StudyStream:
    """Making one raises NoIsolationError, so that no model is loaded in vain."""

    def __init__(self, write: Write, catalog: Catalog, sandbox: SandboxPool) -> None:
        sandbox.require()
        self._write, self._catalog, self._sandbox = write, catalog, sandbox

    async def run(
        self, study: Study, author: Author, written_by: messages.Started, *, entailment: bool
    ) -> None:
        """`written_by` has the models, the sampling and the prompts."""
        encoder, entailer = self._catalog.encoder, self._catalog.entailer
        instruments = Instruments(
            await encoder.get(), self._sandbox, await entailer.get() if entailment else None
        )
        run = await asyncio.to_thread(StudyRun, study, author, instruments)
        await run.require_ready()
        started = messages.Started(
            encoder=to_proto.encoder_info(encoder),
            entailer=to_proto.encoder_info(entailer) if entailment else None,
            sandbox=self._sandbox.info,
        )
        started.MergeFrom(to_proto.started(study))
        started.MergeFrom(written_by)
        await self._write(messages.Event(started=started))
        await run.run(self.emit)

    async def emit(self, event: Event) -> None:
        await self._write(to_proto.event(event))
