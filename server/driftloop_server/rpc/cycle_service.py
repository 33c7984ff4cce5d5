"""Implements CycleService.

A request is read and checked (from_proto), its model is loaded (catalog), and a StudyRun walks
its chains. Each chain asks the model's engine for one reply at a time, scores the step in the
sandbox or the encoder, and emits it. Cancelling the call cancels every chain.
"""

import asyncio
from collections.abc import Mapping, Sequence

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import Modality
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps
from driftloop_server.languages import language_named
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.caller_backend import CallerBackend, require_first
from driftloop_server.rpc.sandbox_pool import SandboxPool
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.rpc.study_stream import StudyStream

# With many begun early, the batch stays full until the longest chains are nearly done.
_CHAINS_A_SLOT = 8


class CycleService:
    def __init__(self, catalog: Catalog, sandbox: SandboxPool) -> None:
        self._catalog, self._sandbox = catalog, sandbox

    async def RunCycle(self, request: messages.RunCycleRequest, context: Context) -> None:
        start = request.start or messages.MODALITY_TEXT
        study = messages.RunStudyRequest(starts=[start], options=request.options)
        await self._run(study, await asyncio.to_thread(from_proto.tasks, [request.task]), context)

    async def RunStudy(self, request: messages.RunStudyRequest, context: Context) -> None:
        tasks = await asyncio.to_thread(from_proto.task_set, request.task_set)
        await self._run(request, tasks, context)

    async def DriveStudy(self, first: messages.DriveStudyRequest, context: Context) -> None:
        require_first(first, "study")
        request, options = first.study, first.study.options
        model = CallerBackend(first.model, context, options.model or options.describer)
        tasks = await asyncio.to_thread(from_proto.task_set, request.task_set)
        plan = _Plan(request, tasks, self._catalog.slots)
        stream = StudyStream(model.write, self._catalog, self._sandbox)
        async with model.listening():
            await plan.run(
                stream, dict.fromkeys(Modality, model), messages.Started(model=model.info)
            )

    async def ListTasks(self, request: messages.ListTasksRequest, context: Context) -> None:
        for task in await asyncio.to_thread(from_proto.task_set, request.task_set):
            await context.write(messages.ListTasksResponse(task=to_proto.task(task)))

    async def _run(
        self, request: messages.RunStudyRequest, tasks: Sequence[Task], context: Context
    ) -> None:
        catalog, options = self._catalog, request.options
        plan = _Plan(request, tasks, catalog.slots)
        stream = StudyStream(writer_of(context), catalog, self._sandbox)
        coder = catalog.model(options.model)
        describer = catalog.model(options.describer or options.model)
        async with catalog.holding(coder, describer) as (writing, describing):
            code = catalog.caching(coder.name, writing, cached=not options.no_cache)
            text = catalog.caching(describer.name, describing, cached=not options.no_cache)
            writers = {Modality.CODE: code, Modality.TEXT: text}
            written_by = messages.Started(
                model=to_proto.model_info(coder.name, code),
                describer=None if describer is coder else to_proto.model_info(describer.name, text),
            )
            await plan.run(stream, writers, written_by)


class _Plan:
    """A plan is a study request that was checked in full, before any model is loaded for it."""

    def __init__(
        self, request: messages.RunStudyRequest, tasks: Sequence[Task], slots: int
    ) -> None:
        self._options = request.options
        self._study = from_proto.study(request, tasks, _CHAINS_A_SLOT * slots)
        self._prompts = from_proto.prompts(
            request.options.prompts, language_named(tasks[0].language)
        )
        self._sampling = from_proto.sampling(request.options.sampling)

    async def run(
        self, stream: StudyStream, writers: Mapping[Modality, Backend], written_by: messages.Started
    ) -> None:
        prompts = self._prompts.without_prefill(
            [modality for modality in writers if not writers[modality].prefills]
        )
        written_by.MergeFrom(
            messages.Started(
                sampling=to_proto.plain(self._sampling), prompts=to_proto.plain(prompts)
            )
        )
        on_token = stream.emit if self._options.stream_tokens else None
        models = GeneratedSteps(writers, prompts, self._sampling, on_token)
        written_by.runs_every_cycle = self._sampling.greedy and not models.greedy
        await stream.run(self._study, models, written_by, entailment=self._options.entailment)
