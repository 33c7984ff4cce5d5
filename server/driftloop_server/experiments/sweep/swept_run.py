"""Runs the study of one of a sweep's models, a look at a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.traces import Traceable
from driftloop_server.experiments import runner
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cycle.experiment import CycleExperiment, Shared
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.sweep.speed import estimate_seconds, measure_tokens_per_second
from driftloop_server.experiments.sweep.tracing import Tracing
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs import reader
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import RunRecord

Announce = Callable[[], Awaitable[None]]


class SweptRun:
    """`record` follows the run as a reader of its file would, and begins as any earlier try."""

    def __init__(
        self,
        number: int,
        model: OnDemand[Backend],
        record: RunRecord,
        sweep: Session,
        budget: Budget,
    ) -> None:
        self.number, self.model, self.record = number, model, record
        self._sweep, self._budget = sweep, budget
        self.tokens_per_second = record.look.tokens_per_second
        self._seconds_a_task = 0.0
        self._until = 0

    @property
    def task_count(self) -> int:
        """Returns how many tasks its finished looks have."""
        return self.record.look.task_count

    @property
    def has_begun(self) -> bool:
        return bool(self.record.started.format_version)

    @property
    def first_look(self) -> int:
        return self.study.study.looks[0]

    @property
    def is_timed(self) -> bool:
        return bool(self._seconds_a_task or self.tokens_per_second)

    async def prepare(self, request: messages.RunStudyRequest, shared: Shared) -> None:
        """Loads the model, and makes every check that needs no reply."""
        self.session = Session(
            self._sweep.lab,
            self._write,
            earlier=self.record if self.has_begun else None,
            budget=self._budget,
            default_model=self.model,
        )
        self.study = await asyncio.to_thread(CycleExperiment, request, self.session, shared)
        async with self.session:
            await self.study.prepare()
        if not self.has_begun:
            self.record.started.model.CopyFrom(self.study.coder.info)

    async def time_model(self) -> None:
        """Leaves out a model that runs elsewhere, whose replies would be paid for."""
        if isinstance(loaded := self.study.coder.loaded, Traceable) and not self.tokens_per_second:
            self.tokens_per_second = await measure_tokens_per_second(loaded)

    def release(self) -> None:
        self._sweep.lab.catalog.release(self.model)

    async def estimate_seconds(self, until: int, like: "SweptRun") -> float:
        """A run whose tasks await a pilot is taken to cost as much as the run `like`."""
        if self._seconds_a_task:
            return self._seconds_a_task * (until - self.task_count)
        until = until if self.task_count else self.first_look
        cost = await (like if self.study.needs_pilot else self).study.estimate_first(until)
        if self.tokens_per_second:
            return estimate_seconds(cost, self.tokens_per_second)
        return cost.requests / self._sweep.lab.catalog.count_slots(local=False)

    async def take_look(
        self, until: int, tracing: Tracing | None = None, announce: Announce | None = None
    ) -> None:
        """Runs the first `until` tasks. It awaits `announce` once their difficulty is known."""
        self._until = until
        await runner.run(_Look(self, until, tracing, announce), self.session)
        self.release()

    async def run_tasks(self, until: int, tracing: Tracing | None) -> messages.Summary:
        study, coder = self.study, self.study.coder
        began, new_tasks = time.monotonic(), until - len(self.record.tasks)
        backend = await tracing.wrap(coder.loaded, self.record) if tracing else None
        if backend:
            catalog = self._sweep.lab.catalog
            cached = catalog.caching(coder.info.alias, backend, cached=study.is_cached)
            written = Modality if study.describer is coder else [Modality.CODE]
            study.first_writers.update(dict.fromkeys(written, cached))
        summary = await study.run(until)
        if tracing and backend:
            await tracing.complete(backend, self.record, self.session)
            study.first_writers.clear()
        if new_tasks == until - self.task_count > 0:
            self._seconds_a_task = (time.monotonic() - began) / new_tasks
        look = messages.Look(task_count=until, tokens_per_second=self.tokens_per_second or None)
        await self.session.emit(messages.Event(look=look))
        return summary

    async def _write(self, event: messages.Event) -> None:
        reader.add(self.record, event)
        event.id.run, event.id.look = self.number, self._until
        await self._sweep.write(event)


@dataclass(frozen=True)
class _Look:
    """To the runner, each look is an experiment."""

    swept: SweptRun
    until: int
    tracing: Tracing | None
    announce: Announce | None

    async def prepare(self) -> None:
        await self.swept.study.hold_models()

    async def estimate(self) -> messages.CostEstimate:
        return await self.swept.study.estimate_first(self.until)

    async def run(self) -> messages.Summary:
        await self.swept.study.settle_difficulty()
        if self.announce:
            await self.announce()
        return await self.swept.run_tasks(self.until, self.tracing)
