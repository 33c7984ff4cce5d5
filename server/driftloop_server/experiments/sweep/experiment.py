"""Runs one study on each model of a sweep, one after another, and judges them against the first."""

import asyncio
from contextlib import closing

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.experiments import requests, runner
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cycle.comparison import require_decidable
from driftloop_server.experiments.cycle.experiment import CycleExperiment
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.sweep.summary import sweep_summary
from driftloop_server.experiments.sweep.traced_study import TracedStudy, Tracing
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs import reader
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.difference import DEFAULT_MARGIN


class SweepExperiment:
    """A sweep follows each of its runs as a reader of that run's file would."""

    def __init__(self, request: messages.RunSweepRequest, session: Session) -> None:
        self._request, self._session, self._catalog = request, session, session.lab.catalog
        self._margin = requests.given(request, "margin", DEFAULT_MARGIN)
        self._models = _find_models(request, self._catalog)
        self._budget = Budget(requests.most_tokens(request.study))
        self._runs = [RunRecord(model.name) for model in self._models]
        for number, file in enumerate(request.earlier_runs):
            if file.content:
                self._runs[number] = reader.read_run(requests.file(file), to_resume=True)

    async def prepare(self) -> None:
        """Finds now any slip that would otherwise show only hours from now."""
        first, _ = await self._study(0)
        require_decidable(self._request.metric, self._margin, first.study)
        await self._session.lab.sandbox.info_for(first.study.language, first.study.via)
        await self._catalog.fetch(self._models)

    async def estimate(self) -> messages.CostEstimate:
        total = messages.CostEstimate()
        for number in range(len(self._models)):
            for field, value in (await self._check(number)).ListFields():
                setattr(total, field.name, getattr(total, field.name) + value)
        return total

    async def run(self) -> messages.SweepSummary | None:
        # Nothing is to be paid for before a later run turns out to be of another study.
        for number in range(1, len(self._runs)):
            if self._runs[number].started.format_version:
                await self._check(number)
        with closing(Tracing(self._runs)) as tracing:
            for number, run in enumerate(self._runs):
                study, session = await self._study(number)
                await runner.run(TracedStudy(study, session, run, tracing), session)
                if run.summary.stopped:
                    return None
                self._catalog.release(self._models[number])
        for run, model in zip(self._runs, self._models, strict=True):
            run.name = model.name
        return await asyncio.to_thread(
            sweep_summary, self._runs, self._request.metric, self._margin
        )

    async def _check(self, number: int) -> messages.CostEstimate:
        study, session = await self._study(number)
        async with session:
            await study.prepare()
            cost = await study.estimate(runs_the_pilot=number == 0)
        self._catalog.release(self._models[number])
        return cost

    async def _study(self, number: int) -> tuple[CycleExperiment, Session]:
        """Returns the study of one model. All share the difficulty that the first pilot chose."""
        run = self._runs[number]

        async def write(event: messages.Event) -> None:
            reader.add(run, event)
            await self._session.write(event)

        session = Session(
            self._session.lab,
            write,
            earlier=run if run.started.format_version else None,
            budget=self._budget,
            default_model=self._models[number],
        )
        pilots = (each.started.pilot for each in self._runs if each.started.HasField("pilot"))
        study = self._request.study
        if number:
            study = requests.sampled_like(study, self._runs[0].started)
        return await asyncio.to_thread(CycleExperiment, study, session, next(pilots, None)), session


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
