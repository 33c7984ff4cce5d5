"""Runs a study on models that this server holds."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.experiments.gate import Gate
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.rpc import to_proto
from driftloop_server.rpc.streams import Write
from driftloop_server.rpc.study_plan import StudyPlan
from driftloop_server.rpc.study_stream import StudyStream
from driftloop_server.runs.ids import Modality

# With many begun early, the batch stays full until the longest chains are nearly done. An
# endpoint gets one a slot, since a reply that waits to be scored is lost if the run is killed.
CHAINS_A_SLOT = 8


@dataclass(frozen=True)
class ServedStudy:
    plan: StudyPlan
    coder: OnDemand[Backend]
    describer: OnDemand[Backend]
    cached: bool
    catalog: Catalog
    sandbox: SandboxPool

    @classmethod
    async def of(
        cls,
        request: messages.RunStudyRequest,
        coder: OnDemand[Backend],
        catalog: Catalog,
        sandbox: SandboxPool,
        gate: Gate | None = None,
        known_pilot: messages.Pilot | None = None,
    ) -> "ServedStudy":
        """Checks the request and the sandbox, and loads nothing."""
        options = request.options
        describer = catalog.model(options.describer) if options.describer else coder
        is_local = catalog.is_local(coder) and catalog.is_local(describer)
        in_flight = catalog.slots * (CHAINS_A_SLOT if is_local else 1)
        plan = await asyncio.to_thread(StudyPlan, request, in_flight, gate, known_pilot)
        await sandbox.info_for(plan.study.language, plan.study.via)
        return cls(plan, coder, describer, not options.no_cache, catalog, sandbox)

    def holding(self) -> AbstractAsyncContextManager[list[Backend]]:
        """Yields the backends of the coder and the describer."""
        return self.catalog.holding(self.coder, self.describer)

    async def check(self) -> None:
        """Loads the models, and raises what would keep the study from starting."""
        async with self.holding() as (writing, describing):
            await self.plan.check(self._stream(_discard), *self._writers(writing, describing))

    async def run(
        self, write: Write, writing: Backend, describing: Backend, tracing: Backend | None = None
    ) -> None:
        """`tracing` takes the coder's place in the first round trip of each chain."""
        first_writers = {}
        if tracing:
            traced = self.catalog.caching(self.coder.name, tracing, cached=self.cached)
            first_writers = dict.fromkeys(
                Modality if self.describer is self.coder else [Modality.CODE], traced
            )
        await self.plan.run(self._stream(write), *self._writers(writing, describing), first_writers)

    def _stream(self, write: Write) -> StudyStream:
        return StudyStream(write, self.catalog, self.sandbox, self.plan.gate)

    def _writers(
        self, writing: Backend, describing: Backend
    ) -> tuple[dict[Modality, Backend], messages.Started]:
        """Returns the backend that writes each modality, and what `started` says of the two."""
        catalog, coder, describer = self.catalog, self.coder, self.describer
        code = catalog.caching(coder.name, writing, cached=self.cached)
        text = catalog.caching(describer.name, describing, cached=self.cached)
        written_by = messages.Started(
            model=to_proto.model_info(coder.name, code),
            describer=None if describer is coder else to_proto.model_info(describer.name, text),
        )
        return {Modality.CODE: code, Modality.TEXT: text}, written_by


async def _discard(_: object) -> None:
    pass
