"""Implements the services that run experiments. Cancelling a call cancels all its work."""

import asyncio
from dataclasses import replace

from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.core.backend import Thinking
from driftloop_server.experiments import registry, requests
from driftloop_server.experiments.comparison import read_vary
from driftloop_server.experiments.rtce.experiment import item_message, score_answers
from driftloop_server.experiments.rtce.requests import read_items, read_rule
from driftloop_server.experiments.rtce.trials import default_max_tokens
from driftloop_server.experiments.session import Lab, Model
from driftloop_server.experiments.sweep.summary import Standings
from driftloop_server.experiments.task_sets import read_task_set
from driftloop_server.own_code.measuring import Measurer
from driftloop_server.rpc.caller_backend import CallerBackend, require_first
from driftloop_server.rpc.measure_stream import measure_stream
from driftloop_server.rpc.streams import Context, event_writer
from driftloop_server.rpc.uploads import received, received_in_turn
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.records import task_message
from driftloop_server.stats.rule import DEFAULT_MARGIN


class _ExperimentService:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    async def run(self, request: Message, context: Context) -> None:
        await registry.run(request, self._lab, event_writer(context))

    async def estimate(self, request: Message, _: object) -> messages.CostEstimate:
        return await registry.estimate(request, self._lab)

    async def drive(self, request: Message, caller: CallerBackend) -> None:
        async with caller.listening():
            await registry.run(request, self._lab, caller.write, Model(caller.info, caller, caller))


class CycleService(_ExperimentService):
    RunStudy, EstimateStudy = _ExperimentService.run, _ExperimentService.estimate

    def __init__(self, lab: Lab, measurer: Measurer) -> None:
        super().__init__(lab)
        self._measurer = measurer

    async def Measure(
        self, request: messages.MeasureRequest, _: object
    ) -> messages.MeasureResponse:
        return await self._measurer.measure(request)

    async def MeasureMany(self, first: messages.MeasureRequest, context: Context) -> None:
        await measure_stream(self._measurer, first, context)

    async def RunCycle(self, request: messages.RunCycleRequest, context: Context) -> None:
        start = request.start or messages.MODALITY_TEXT
        study = messages.RunStudyRequest(
            task_set=messages.TaskSet(tasks=[request.task]), starts=[start], options=request.options
        )
        await self.run(study, context)

    async def DriveStudy(self, first: messages.DriveStudyRequest, context: Context) -> None:
        require_first(first, "study")
        options = first.study.options
        alias = options.model or options.describer or options.writer
        sampling = requests.sampling(options.sampling)
        await self.drive(first.study, CallerBackend(first.model, context, alias, sampling))

    async def ListTasks(self, request: messages.ListTasksRequest, context: Context) -> None:
        for task in await asyncio.to_thread(read_task_set, request.task_set):
            await context.write(messages.ListTasksResponse(task=task_message(task)))


class SweepService(_ExperimentService):
    RunSweep, EstimateSweep = _ExperimentService.run, _ExperimentService.estimate

    async def CompareSeveral(
        self, first: messages.CompareSeveralRequest, context: Context
    ) -> messages.SweepSummary:
        margin = requests.given(first, "margin", DEFAULT_MARGIN)
        vary = read_vary(first.vary)
        async with received_in_turn(first, context) as files:
            runs = [await asyncio.to_thread(read_run, file, with_steps=False) for file in files]
            standings = await asyncio.to_thread(Standings, runs, first.metric, margin, vary)
            return await asyncio.to_thread(standings.summarize)


class InversionService(_ExperimentService):
    RunInversion, EstimateInversion = _ExperimentService.run, _ExperimentService.estimate

    async def DriveInversion(self, first: messages.DriveInversionRequest, context: Context) -> None:
        require_first(first, "inversion")
        request = first.inversion
        sampling = requests.sampling(request.sampling)
        if request.direct:
            sampling = replace(sampling, thinking=Thinking.OFF)
        await self.drive(request, CallerBackend(first.model, context, request.model, sampling))

    async def ListItems(self, request: messages.ListItemsRequest, context: Context) -> None:
        items = await asyncio.to_thread(read_items, request.item_set, read_rule(request.rule))
        max_tokens = default_max_tokens(items)
        for item in items:
            if item.is_asked:
                listed = messages.ListItemsResponse(item=item_message(item), max_tokens=max_tokens)
                await context.write(listed)

    async def ScoreAnswers(
        self, request: messages.ScoreAnswersRequest, _: object
    ) -> messages.ScoreAnswersResponse:
        return await asyncio.to_thread(score_answers, request, requests.file(request.file))

    async def ScoreAnswersInParts(
        self, first: messages.ScoreAnswersRequest, context: Context
    ) -> messages.ScoreAnswersResponse:
        async with received(first, context, "file") as (file,):
            return await asyncio.to_thread(score_answers, first, file)


class ProbeService(_ExperimentService):
    RunProbe, EstimateProbe = _ExperimentService.run, _ExperimentService.estimate


class VerdictService(_ExperimentService):
    RunVerdict, EstimateVerdict = _ExperimentService.run, _ExperimentService.estimate
