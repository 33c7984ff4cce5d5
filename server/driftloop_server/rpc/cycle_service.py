"""Implements CycleService.

A request is read and checked (study_plan), its model is loaded (catalog), and a StudyRun walks
its chains. Each chain asks the model's engine for one reply at a time, scores the step in the
sandbox or the encoder, and emits it. Cancelling the call cancels every chain.
"""

import asyncio

from driftloop import messages
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.caller_backend import CallerBackend, require_first
from driftloop_server.rpc.served_study import CHAINS_A_SLOT, ServedStudy
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.rpc.study_plan import StudyPlan
from driftloop_server.rpc.study_stream import StudyStream
from driftloop_server.rpc.task_sets import tasks_in
from driftloop_server.runs.ids import Modality


class CycleService:
    def __init__(self, catalog: Catalog, sandbox: SandboxPool) -> None:
        self._catalog, self._sandbox = catalog, sandbox

    async def RunCycle(self, request: messages.RunCycleRequest, context: Context) -> None:
        start = request.start or messages.MODALITY_TEXT
        study = messages.RunStudyRequest(
            task_set=messages.TaskSet(tasks=[request.task]), starts=[start], options=request.options
        )
        await self.RunStudy(study, context)

    async def RunStudy(self, request: messages.RunStudyRequest, context: Context) -> None:
        model = self._catalog.model(request.options.model)
        study = await ServedStudy.of(request, model, self._catalog, self._sandbox)
        async with study.holding() as backends:
            await study.run(writer_of(context), *backends)

    async def DriveStudy(self, first: messages.DriveStudyRequest, context: Context) -> None:
        require_first(first, "study")
        request, options = first.study, first.study.options
        alias = options.model or options.describer
        model = CallerBackend(first.model, context, alias, from_proto.sampling(options.sampling))
        plan = await asyncio.to_thread(StudyPlan, request, CHAINS_A_SLOT * self._catalog.slots)
        stream = StudyStream(model.write, self._catalog, self._sandbox, plan.gate)
        async with model.listening():
            await plan.run(
                stream, dict.fromkeys(Modality, model), messages.Started(model=model.info)
            )

    async def EstimateStudy(
        self, request: messages.RunStudyRequest, _: object
    ) -> messages.CostEstimate:
        options = request.options
        if not (self._catalog.models or options.model or options.describer):
            return await asyncio.to_thread(lambda: StudyPlan(request, 1).cost())  # for DriveStudy
        model = self._catalog.model(options.model)
        study = await ServedStudy.of(request, model, self._catalog, self._sandbox)
        await study.check()
        return await asyncio.to_thread(study.plan.cost)

    async def ListTasks(self, request: messages.ListTasksRequest, context: Context) -> None:
        for task in await asyncio.to_thread(tasks_in, request.task_set):
            await context.write(messages.ListTasksResponse(task=to_proto.task(task)))
