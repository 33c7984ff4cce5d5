"""Runs a sweep's studies one after another, and writes their events to one call."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.traces import Divergence, Traceable
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.experiments.cycle.comparison import require_decidable
from driftloop_server.experiments.cycle.step_sources import is_in_first_trip, sampling_at
from driftloop_server.experiments.gate import Gate
from driftloop_server.experiments.sweep.replays import Asked, Recorder, Replayer, Traces
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.rpc import from_proto
from driftloop_server.rpc.chain_messages import step_of
from driftloop_server.rpc.served_study import ServedStudy
from driftloop_server.rpc.streams import Write
from driftloop_server.rpc.sweep_summary import sweep_summary
from driftloop_server.rpc.to_proto import plain
from driftloop_server.runs import reader
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import Run
from driftloop_server.stats.difference import DEFAULT_MARGIN

_Replies = dict[str, list[tuple[Modality, Asked]]]  # by task


class SweepStream:
    """Streams a sweep to one call. It follows each run as a reader of its run file would."""

    def __init__(
        self,
        request: messages.RunSweepRequest,
        catalog: Catalog,
        sandbox: SandboxPool,
    ) -> None:
        self._request, self._catalog, self._sandbox = request, catalog, sandbox
        self._margin = from_proto.given(request, "margin", DEFAULT_MARGIN)
        self._models = _models_of(request, catalog)
        self._gate, self._traces = Gate(from_proto.most_tokens(request.study)), Traces()
        self._runs: list[Run] = []
        self._replies: _Replies = {}
        self._tokenizer = ""

    async def estimate(self) -> messages.CostEstimate:
        """Makes every check that needs no reply, and sums what the runs would use."""
        await self._prepare()
        total = messages.CostEstimate()
        for number, model in enumerate(self._models):
            study = await self._study(number)
            await study.check()
            self._catalog.release(model)
            cost = await asyncio.to_thread(study.plan.cost, runs_the_pilot=number == 0)
            for field, value in cost.ListFields():
                setattr(total, field.name, getattr(total, field.name) + value)
        return total

    async def run(self, write: Write) -> None:
        await self._prepare()
        for number, model in enumerate(self._models):
            # So that nothing is paid for before a later run turns out to be of another study.
            if number and self._runs[number].started.format_version:
                await (await self._study(number)).check()
                self._catalog.release(model)
        with closing(self._traces):
            for number, model in enumerate(self._models):
                await self._run_study(await self._study(number), self._runs[number], write)
                if self._runs[number].summary.stopped:
                    return
                self._catalog.release(model)
        summary = await asyncio.to_thread(
            sweep_summary, self._runs, self._request.metric, self._margin
        )
        await write(messages.Event(sweep_summary=summary))

    async def _prepare(self) -> None:
        """Checks the request and fetches the models, so that no slip shows only hours from now."""
        self._runs = await asyncio.to_thread(self._earlier_runs)
        first = await self._study(0)
        require_decidable(self._request.metric, self._margin, first.plan.study)
        await self._catalog.fetch(self._models)

    def _earlier_runs(self) -> list[Run]:
        runs = [Run(model.name) for model in self._models]
        for number, file in enumerate(self._request.earlier_runs):
            if file.content:
                runs[number] = reader.read_run(from_proto.file(file), to_resume=True)
                runs[number].name = self._models[number].name
        return runs

    async def _study(self, number: int) -> ServedStudy:
        """Returns the study of one model. All share the difficulty that the first pilot chose."""
        request = messages.RunStudyRequest()
        request.CopyFrom(self._request.study)
        for file in self._request.earlier_runs[number : number + 1]:
            if file.content:
                request.resume.CopyFrom(file)
        pilots = (run.started.pilot for run in self._runs if run.started.HasField("pilot"))
        model, pilot = self._models[number], next(pilots, None)
        return await ServedStudy.of(request, model, self._catalog, self._sandbox, self._gate, pilot)

    async def _run_study(self, study: ServedStudy, run: Run, send: Write) -> None:
        """Runs one study. Its summary is held back until its replays have been written."""
        last = messages.Event()

        async def write(event: messages.Event) -> None:
            reader.add(run, event)
            if event.HasField("summary"):
                last.CopyFrom(event)
            else:
                await send(event)

        async with study.holding() as (model, describer):
            tracing = await self._tracing(model, run)
            await study.run(write, model, describer, tracing)
            if tracing and not run.summary.stopped:
                await self._replay(tracing, run, write)
        await send(last)

    async def _tracing(self, model: Backend, run: Run) -> Recorder | Replayer | None:
        if not isinstance(model, Traceable):
            return None
        if run is self._runs[0]:
            self._tokenizer = await model.tokenizer_hash()
            return Recorder(model, self._traces)
        is_alike = await model.tokenizer_hash() == self._tokenizer
        return Replayer(model, self._traces) if is_alike else None

    async def _replay(self, tracing: Recorder | Replayer, run: Run, write: Write) -> None:
        at_once = 2 * self._catalog.slots
        if isinstance(tracing, Recorder):
            self._replies = await asyncio.to_thread(_first_replies, run)
            return await tracing.complete(self._asked(self._unreplayed(self._runs[1:])), at_once)
        await tracing.complete(self._asked(task_ids := self._unreplayed([run])), at_once)
        for task_id in task_ids:
            sums = defaultdict[Modality, Divergence](Divergence)
            for modality, asked in self._replies[task_id]:
                sums[modality] += tracing.divergences[asked]
            replayed = messages.Replayed(
                task_id=task_id,
                baseline_sha256=self._runs[0].weights_id,
                writing=plain(sums[Modality.CODE]),
                describing=plain(sums[Modality.TEXT]),
            )
            await write(messages.Event(replayed=replayed))
        return None

    def _unreplayed(self, runs: Sequence[Run]) -> list[str]:
        """Returns the tasks whose replay one of those runs lacks."""
        done = [run.replayed.get(self._runs[0].weights_id, {}) for run in runs]
        return [id_ for id_ in self._replies if any(id_ not in each for each in done)]

    def _asked(self, task_ids: Sequence[str]) -> list[Asked]:
        return [asked for id_ in task_ids for _, asked in self._replies[id_]]


def _models_of(request: messages.RunSweepRequest, catalog: Catalog) -> list[OnDemand[Backend]]:
    study = request.study
    if study.HasField("resume") or study.options.model or study.options.stream_tokens:
        raise BadRequestError("a sweep's study takes no `resume`, `model` or `stream_tokens`")
    models = list(map(catalog.model, request.models or catalog.models))
    if len(set(models)) < max(2, len(models)):
        raise BadRequestError("a sweep needs two or more models, each named once")
    if not request.no_noise and catalog.is_local(models[0]):
        models.append(catalog.with_other_rounding(models[0]))
    require_within("compared_runs", len(models), "the number of runs")
    if any(file.content for file in request.earlier_runs[len(models) :]):
        raise BadRequestError("`earlier_runs` has more files than the sweep has runs")
    return models


def _first_replies(run: Run) -> _Replies:
    """Returns what the baseline was asked in the first round trip of each chain."""
    sampling, found = from_proto.sampling(run.started.sampling), _Replies()
    for key in sorted(run.steps):
        for step in map(step_of, run.steps[key]):
            is_its_own = step.modality is Modality.CODE or not run.started.HasField("describer")
            if step.prompt and is_its_own and is_in_first_trip(chain := key, step.index):
                asked = Asked.of(step.prompt, sampling_at(sampling, chain, step.index))
                found.setdefault(key.task_id, []).append((step.modality, asked))
    return found
