"""Runs one study on each model of a sweep, a look at a time, until the rule has decided."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import BadRequestError, NotComparableError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.experiments import requests
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cost import add_up
from driftloop_server.experiments.cycle.comparison import require_decidable
from driftloop_server.experiments.cycle.experiment import CycleExperiment
from driftloop_server.experiments.parts import read_earlier_runs
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.sweep.plan import fill_in_study, share_tasks
from driftloop_server.experiments.sweep.summary import Standings
from driftloop_server.experiments.sweep.swept_run import SweptRun
from driftloop_server.experiments.sweep.tracing import Tracing
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs.run import RunRecord
from driftloop_server.runs.settings import find_mismatches
from driftloop_server.stats.rule import DEFAULT_MARGIN, fewest_tasks, require_margin

_PROVISIONAL_TASKS = 10
_NOISE_TASKS = 25  # it decides nothing, and its divergence needs no more


class SweepExperiment:
    """Its first run is the baseline, and its last may be that model with other rounding."""

    def __init__(self, request: messages.RunSweepRequest, session: Session) -> None:
        self._request, self._session = request, session
        self._margin = requests.given(request, "margin", DEFAULT_MARGIN)
        require_margin(self._margin)
        models = _find_models(request, session.lab.catalog)
        self._named_models = len(request.models or session.lab.catalog.models)
        records = read_earlier_runs(request.earlier_runs, [model.name for model in models])
        self._budget = Budget(requests.most_tokens(request.study), requests.most_seconds(request))
        self._runs = [
            SweptRun(number, model, record, session, self._budget)
            for number, (model, record) in enumerate(zip(models, records, strict=True))
        ]
        begun = (each for each in records[: self._named_models] if each.started.format_version)
        earlier = next(begun, None)
        self._study = fill_in_study(request.study, earlier)
        self._shared = share_tasks(
            self._study, earlier, request.metric, all_tasks=request.all_tasks
        )

    async def prepare(self) -> None:
        """Finds the slips that need no model, before any is downloaded."""
        study = await asyncio.to_thread(self._read_study)
        require_decidable(
            self._request.metric, study.study, entailment=self._study.options.entailment
        )
        await self._session.lab.sandbox.info_for(study.study.language, study.study.via)
        await self._session.lab.catalog.fetch(run.model for run in self._runs)

    async def estimate(self) -> messages.CostEstimate:
        costs = []
        for run in self._runs:
            await self._check(run)
            if self._is_noise(run):
                cost = await run.study.estimate_first(run.first_look)
            elif (
                self._shared.looks[-1] < len(run.study.study.tasks) and not self._request.all_tasks
            ):
                cost = await run.study.estimate_first(self._shared.looks[-1])
            else:
                cost = await run.study.estimate(runs_the_pilot=run.number == 0)
            await run.session.add_seconds(cost)
            run.release()
            costs.append(cost)
        self._require_comparable()
        return add_up(messages.CostEstimate, costs)

    async def run(self) -> messages.SweepSummary | None:
        # Nothing is to be paid for before a later run turns out to be unfit.
        for run in self._runs:
            # Such a run is checked again on the tasks that the pilot leads to.
            is_provisional = (
                run.number > 0 and self._runs[0].study.needs_pilot and not run.has_begun
            )
            await self._check(run, _PROVISIONAL_TASKS if is_provisional else None)
            await run.time_model()
            run.release()
        self._require_comparable()
        is_finished = await self._take_first_look() and await self._take_later_looks()
        if not (is_finished or self._budget.is_out_of_time):
            return None
        summary = await asyncio.to_thread((await self._judge()).summarize)
        summary.stopped = not is_finished
        return summary

    async def _take_first_look(self) -> bool:
        """Gives every run its first look, or catches up with its last. Says whether all got one."""
        first = self._shared.looks[0]
        with closing(Tracing([run.record for run in self._runs], first)) as tracing:
            for run in self._runs:
                if self._budget.is_out_of_time:
                    return False
                if run.number and run.study.needs_pilot:  # which the baseline has now run
                    await self._check(run)
                waiting = [each for each in self._runs if not each.task_count]
                announce = partial(self._announce, waiting, first) if run in waiting else None
                await run.take_look(max(run.first_look, run.task_count), tracing, announce)
                if run.record.summary.stopped:
                    return False
        return True

    async def _take_later_looks(self) -> bool:
        """Says whether it got to the end."""
        while look := await self._find_next_look():
            runs, until = look
            await self._announce(runs, until)
            for run in runs:
                if self._budget.is_out_of_time:
                    return False
                await run.take_look(until)
                if run.record.summary.stopped:
                    return False
        return True

    async def _find_next_look(self) -> tuple[list[SweptRun], int] | None:
        """Returns the runs that are to go on, and how many tasks each is then to have."""
        baseline = self._runs[0]
        if self._request.all_tasks:
            runs = [run for run in self._runs if not self._is_noise(run)]
            until = len(baseline.study.study.tasks)
        else:
            name = (await self._judge()).open_name
            runs = [baseline, *(run for run in self._runs if run.model.name == name)]
            done = min(run.task_count for run in runs)
            until = next((look for look in self._shared.looks if name and look > done), 0)
        behind = [run for run in runs if run.task_count < until]
        return (behind, until) if behind else None

    async def _judge(self) -> Standings:
        records = [replace(run.record, name=run.model.name) for run in self._runs]
        metric = self._request.metric
        return await asyncio.to_thread(Standings, records, metric, self._margin, is_running=True)

    async def _announce(self, runs: Sequence[SweptRun], until: int) -> None:
        if not self._request.stream_progress:
            return
        progress = messages.SweepProgress(
            so_far=await asyncio.to_thread((await self._judge()).summarize),
            models=[run.model.name for run in runs],
            task_count=until,
            seconds=sum([await run.estimate_seconds(until, self._runs[0]) for run in runs]),
            fewest_tasks=fewest_tasks(self._margin),
            guessed=not all(run.is_timed for run in runs),
        )
        place = messages.EventId(run=runs[-1].number, look=until)
        await self._session.write(messages.Event(sweep_progress=progress, id=place))

    def _read_study(self) -> CycleExperiment:
        session = Session(self._session.lab, self._session.write, default_model=self._runs[0].model)
        return CycleExperiment(self._study, session, self._shared._replace(pilot=self._pilot))

    @property
    def _pilot(self) -> messages.Pilot | None:
        """Returns the first pilot that has finished, whose difficulty all runs share."""
        starts = (run.record.started for run in self._runs)
        return next((started.pilot for started in starts if started.HasField("pilot")), None)

    async def _check(self, run: SweptRun, most_tasks: int | None = None) -> None:
        def read_tasks(difficulty: int) -> Sequence[Task]:
            return self._shared.read_tasks(difficulty)[:most_tasks]

        study, shared = self._study, self._shared._replace(read_tasks=read_tasks, pilot=self._pilot)
        if run.number:
            study = requests.sampled_like(study, self._runs[0].session.started)
        if self._is_noise(run) and len(shared.looks) > 1:
            shared = shared._replace(looks=[min(_NOISE_TASKS, shared.looks[0])])
        await run.prepare(study, shared)

    def _is_noise(self, run: SweptRun) -> bool:
        return run.number >= self._named_models

    def _require_comparable(self) -> None:
        baseline, *others = (RunRecord(run.model.name, run.session.started) for run in self._runs)
        for other in others:
            if phrases := [each.phrase for each in find_mismatches(baseline, other)]:
                raise NotComparableError(
                    f"{other.name} could not be compared with {baseline.name}: {'; '.join(phrases)}"
                )


def _find_models(request: messages.RunSweepRequest, catalog: Catalog) -> list[OnDemand[Backend]]:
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
