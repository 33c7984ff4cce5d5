"""Runs one of the several runs that a sweep or a verdict streams in turn, a look at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.experiments import requests, runner
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cycle.experiment import CycleExperiment, Shared
from driftloop_server.experiments.runner import Experiment
from driftloop_server.experiments.session import Session
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs import reader
from driftloop_server.runs.run import RunRecord

E = TypeVar("E", bound=Experiment)
RunTasks = Callable[[], Awaitable[messages.Summary]]


def read_earlier_runs(files: Sequence[messages.File], names: Sequence[str]) -> list[RunRecord]:
    """Returns a record for each name, which is empty unless the file in its place has content."""
    records = list(map(RunRecord, names))
    for number, file in enumerate(files):
        if file.content:
            records[number] = reader.read_run(requests.file(file), to_resume=True)
    return records


class Part:
    """`record` follows the run as a reader of its file would, and begins as any earlier try."""

    def __init__(
        self,
        number: int,
        model: OnDemand[Backend],
        record: RunRecord,
        whole: Session,
        budget: Budget,
    ) -> None:
        self.number, self.model, self.record = number, model, record
        self._whole, self._budget = whole, budget
        self._until = 0

    @property
    def has_begun(self) -> bool:
        return bool(self.record.started.format_version)

    async def prepare_experiment(self, make: Callable[[Session], E]) -> E:
        """Loads the model, and makes every check that needs no reply."""
        self.session = Session(
            self._whole.lab,
            self._write,
            earlier=self.record if self.has_begun else None,
            budget=self._budget,
            default_model=self.model,
        )
        experiment = await asyncio.to_thread(make, self.session)
        async with self.session:
            await experiment.prepare()
        return experiment

    async def _write(self, event: messages.Event) -> None:
        reader.add(self.record, event)
        event.id.run, event.id.look = self.number, self._until
        await self._whole.write(event)


class StudyPart(Part):
    """This part is a study of the cycle, whose looks each run some more of its tasks."""

    @property
    def task_count(self) -> int:
        """Returns how many tasks its finished looks have."""
        return self.record.look.task_count

    @property
    def first_look(self) -> int:
        return self.study.study.looks[0]

    async def prepare(self, request: messages.RunStudyRequest, shared: Shared) -> None:
        self.study: CycleExperiment = await self.prepare_experiment(
            lambda session: CycleExperiment(request, session, shared)
        )

    async def run_look(self, until: int, run_tasks: RunTasks | None = None) -> None:
        """Runs the first `until` tasks, once their difficulty is known.

        A caller's own `run_tasks` must emit the `look` event too.
        """

        async def run_plainly() -> messages.Summary:
            summary = await self.study.run(until)
            await self.session.emit(messages.Event(look=messages.Look(task_count=until)))
            return summary

        self._until = until
        await runner.run(_Look(self.study, until, run_tasks or run_plainly), self.session)


@dataclass(frozen=True)
class _Look:
    """To the runner, each look is an experiment."""

    study: CycleExperiment
    until: int
    run_tasks: RunTasks

    async def prepare(self) -> None:
        await self.study.hold_models()

    async def estimate(self) -> messages.CostEstimate:
        return await self.study.estimate_first(self.until)

    async def run(self) -> messages.Summary:
        await self.study.settle_difficulty()
        return await self.run_tasks()
