"""Implements CycleService.

A request is read and checked (from_proto), its model is loaded (catalog), and a StudyRun walks
its chains. Each chain asks the model's engine for one reply at a time, scores the step in the
sandbox or the encoder, and emits it. Cancelling the call cancels every chain.
"""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import ChainId, Modality
from driftloop_server.experiments.cycle.cost import cost_of
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps, ResumedSteps, StepSource
from driftloop_server.experiments.gate import Gate
from driftloop_server.languages import language_named
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, resuming, to_proto
from driftloop_server.rpc.caller_backend import CallerBackend, require_first
from driftloop_server.rpc.chain_messages import chain_id_of
from driftloop_server.rpc.recordings import set_aside_in, steps_in
from driftloop_server.rpc.sandbox_pool import SandboxPool
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.rpc.study_stream import StudyStream

# With many begun early, the batch stays full until the longest chains are nearly done. An
# endpoint gets one a slot, since a reply that waits to be scored is lost if the run is killed.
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
        alias = options.model or options.describer
        model = CallerBackend(first.model, context, alias, from_proto.sampling(options.sampling))
        tasks = await asyncio.to_thread(from_proto.task_set, request.task_set)
        plan = await asyncio.to_thread(_Plan, request, tasks, _CHAINS_A_SLOT * self._catalog.slots)
        stream = StudyStream(model.write, self._catalog, self._sandbox, plan.earlier, plan.gate)
        async with model.listening():
            await plan.run(
                stream, dict.fromkeys(Modality, model), messages.Started(model=model.info)
            )

    async def EstimateStudy(
        self, request: messages.RunStudyRequest, _: object
    ) -> messages.CostEstimate:
        for alias in (request.options.model, request.options.describer):
            if alias:
                self._catalog.model(alias)
        tasks = await asyncio.to_thread(from_proto.task_set, request.task_set)
        return await asyncio.to_thread(lambda: _Plan(request, tasks, 1).cost())

    async def ListTasks(self, request: messages.ListTasksRequest, context: Context) -> None:
        for task in await asyncio.to_thread(from_proto.task_set, request.task_set):
            await context.write(messages.ListTasksResponse(task=to_proto.task(task)))

    async def _run(
        self, request: messages.RunStudyRequest, tasks: Sequence[Task], context: Context
    ) -> None:
        catalog, options = self._catalog, request.options
        coder = catalog.model(options.model)
        describer = catalog.model(options.describer or options.model)
        is_local = catalog.is_local(coder) and catalog.is_local(describer)
        in_flight = catalog.slots * (_CHAINS_A_SLOT if is_local else 1)
        plan = await asyncio.to_thread(_Plan, request, tasks, in_flight)
        stream = StudyStream(writer_of(context), catalog, self._sandbox, plan.earlier, plan.gate)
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
        self, request: messages.RunStudyRequest, tasks: Sequence[Task], in_flight: int
    ) -> None:
        self._options = request.options
        self._study = from_proto.study(request, tasks, in_flight)
        self._prompts = from_proto.prompts(
            request.options.prompts, language_named(tasks[0].language)
        )
        self._sampling = from_proto.sampling(request.options.sampling)
        self.gate = Gate(from_proto.most_tokens(request))
        self.earlier = resuming.earlier_run(request)
        if self.earlier:
            self._study = replace(self._study, set_aside=set_aside_in(self.earlier))

    def cost(self) -> messages.CostEstimate:
        done: dict[ChainId, int] = {}
        if run := self.earlier:
            done = {chain_id_of(key): run.steps.count(key) for key in run.steps}
            done |= dict.fromkeys(map(chain_id_of, run.chains), sys.maxsize)
        cost = cost_of(self._study, self._prompts, self._sampling, lambda id_: done.get(id_, 0))
        return messages.CostEstimate(**vars(cost))

    async def run(
        self, stream: StudyStream, writers: Mapping[Modality, Backend], written_by: messages.Started
    ) -> None:
        sampling = from_proto.fitted(self._sampling, self._options.sampling, writers.values())
        asked = [modality for modality, writer in writers.items() if not writer.prefills]
        prompts = self._prompts.asking_for_prefill(asked, keep=False)
        written_by.MergeFrom(
            messages.Started(sampling=to_proto.plain(sampling), prompts=to_proto.plain(prompts))
        )
        thinking = [m for m, writer in writers.items() if writer.provenance.will_think(sampling)]
        prompts = prompts.asking_for_prefill(thinking, keep=True)
        on_token = stream.emit if self._options.stream_tokens else None
        models = GeneratedSteps(writers, prompts, sampling, on_token, self.gate)
        written_by.runs_every_cycle = sampling.greedy and not models.greedy
        source: StepSource = models
        if self.earlier:
            source = ResumedSteps(steps_in(self.earlier, self._study.parallel), models)
        await stream.run(self._study, source, written_by, entailment=self._options.entailment)
