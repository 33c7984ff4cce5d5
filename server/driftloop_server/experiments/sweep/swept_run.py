"""Runs the study of one of a sweep's models, a look at a time."""

import time
from collections.abc import Awaitable, Callable

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.traces import Traceable
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cycle.experiment import Shared
from driftloop_server.experiments.parts import StudyPart
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.speed import Speed, measure_speed
from driftloop_server.experiments.sweep.tracing import Tracing
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import RunRecord

Announce = Callable[[], Awaitable[None]]


class SweptRun(StudyPart):
    def __init__(
        self,
        number: int,
        model: OnDemand[Backend],
        record: RunRecord,
        sweep: Session,
        budget: Budget,
    ) -> None:
        super().__init__(number, model, record, sweep, budget)
        self._sweep = sweep
        self.tokens_per_second = record.look.tokens_per_second
        self._speed = Speed(self.tokens_per_second, self.tokens_per_second)
        self._seconds_a_task = 0.0

    @property
    def is_timed(self) -> bool:
        return bool(self._seconds_a_task or self.tokens_per_second)

    async def prepare(self, request: messages.RunStudyRequest, shared: Shared) -> None:
        await super().prepare(request, shared)
        if not self.has_begun:
            self.record.started.model.CopyFrom(self.study.coder.info)

    async def time_model(self) -> None:
        """Leaves out a model that runs elsewhere, whose replies would be paid for."""
        if isinstance(loaded := self.study.coder.loaded, Traceable) and not self.tokens_per_second:
            self._speed = await measure_speed(loaded)
            self.tokens_per_second = self._speed.writing

    def release(self) -> None:
        self._sweep.lab.catalog.release(self.model)

    async def estimate_seconds(self, until: int, like: "SweptRun") -> float:
        """A run whose tasks await a pilot is taken to cost as much as the run `like`."""
        if self._seconds_a_task:
            return self._seconds_a_task * (until - self.task_count)
        until = until if self.task_count else self.first_look
        cost = await (like if self.study.needs_pilot else self).study.estimate_first(until)
        if self.tokens_per_second:
            return self._speed.estimate_seconds(cost)
        return cost.requests / self._sweep.lab.catalog.count_slots(local=False)

    async def take_look(
        self, until: int, tracing: Tracing | None = None, announce: Announce | None = None
    ) -> None:
        """Runs the first `until` tasks. It awaits `announce` once their difficulty is known."""

        async def run_tasks() -> messages.Summary:
            if announce:
                await announce()
            return await self._run_tasks(until, tracing)

        await self.run_look(until, run_tasks)
        self.release()

    async def _run_tasks(self, until: int, tracing: Tracing | None) -> messages.Summary:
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
