"""Runs a study, in which the chains of every task are in flight together."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from driftloop_server.core.language import MaskedTask, Masking, UnfitTaskError
from driftloop_server.core.task import Task
from driftloop_server.execution.prepared_tests import PreparedTests, prepare_tests, tests_as_written
from driftloop_server.experiments.cycle.attractor import end_state_of
from driftloop_server.experiments.cycle.chain import ChainId, Modality, Route, walk
from driftloop_server.experiments.cycle.identity_chain import recorded_task
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.scoring import Chain, End, ScoredStep, Scorer, Scorers
from driftloop_server.experiments.cycle.step_sources import StepSource, Token
from driftloop_server.experiments.cycle.summary import Summary, summarize
from driftloop_server.languages import language_named

_CONTROLS = (
    (Modality.TEXT, Route.SAME_MODALITY),
    (Modality.CODE, Route.SAME_MODALITY),
    (Modality.TEXT, Route.PARAPHRASE),
    (Modality.TEXT, Route.SIGNATURE_ONLY),
)


@dataclass(frozen=True, kw_only=True)
class Study:
    """A study says which chains to run on which tasks.

    `set_aside` has the reason for each task that is known to be unfit. `partial` says that some
    tasks are missing, because the run was cut short.
    """

    tasks: Sequence[Task]
    starts: Sequence[Modality] = tuple(Modality)
    repeats: int = 1
    cycles: int = 3
    controls: bool = False
    masking: Masking = Masking.FUNCTIONS
    parallel: int = 32
    set_aside: Mapping[str, str] = field(default_factory=dict)
    partial: bool = False

    def chains_of(self, task_id: str) -> list[ChainId]:
        ways = [*((start, Route.CYCLE) for start in self.starts), *_CONTROLS * self.controls]
        return [
            ChainId(task_id, start, repeat, route)
            for start, route in ways
            for repeat in range(self.repeats)
        ]


@dataclass(frozen=True)
class CheckedTask:
    task: Task
    set_aside_reason: str = ""


Event = CheckedTask | ScoredStep | Token | Chain | Summary
Emit = Callable[[Event], Awaitable[None]]


class StudyRun:
    def __init__(self, study: Study, step_source: StepSource, scorers: Scorers) -> None:
        self._study, self._step_source, self._scorers = study, step_source, scorers
        self._set_aside = dict(study.set_aside)
        self._masked_tasks = {
            task.id: masked for task in study.tasks if (masked := self._masked(task))
        }
        # Each task is paired with the next by hash, since neighbouring ids are often related.
        shuffled = sorted(self._masked_tasks, key=lambda id_: hashlib.sha256(id_.encode()).digest())
        self._unrelated_ids = dict(zip(shuffled, shuffled[1:] + shuffled[:1], strict=True))
        self._results: dict[str, TaskResult] = {}

    async def require_ready(self) -> None:
        """Raises if a chain could not be walked, so that a study fails before it starts."""
        for id_, masked in self._masked_tasks.items():
            if id_ not in self._set_aside:
                for chain in self._study.chains_of(id_)[:: self._study.repeats]:
                    await self._step_source.require_ready(masked, chain)

    async def run(self, emit: Emit) -> None:
        """Runs every chain and emits its events, then the summary.

        A slow `emit` holds back this study and no other.
        """
        study = self._study
        semaphore = asyncio.Semaphore(study.parallel)
        async with asyncio.TaskGroup() as group:
            for task in study.tasks:
                tests = await self._prepare_tests(task)
                await emit(CheckedTask(task, self._set_aside.get(task.id, "")))
                if tests is None:
                    continue
                running = []
                for chain in study.chains_of(task.id):
                    await semaphore.acquire()
                    running.append(group.create_task(self._run_chain(chain, tests, emit)))
                    running[-1].add_done_callback(lambda _: semaphore.release())
                group.create_task(self._gather(task, tests, running))
        set_aside = {t.id: self._set_aside[t.id] for t in study.tasks if t.id in self._set_aside}
        masked = study.masking is not Masking.NONE
        summary = await asyncio.to_thread(
            summarize, self._results, set_aside, masked=masked, partial=study.partial
        )
        await emit(summary)

    def _masked(self, task: Task) -> MaskedTask | None:
        try:
            if not task.code:
                return recorded_task(task)
            return language_named(task.language).mask_task(task, self._study.masking)
        except UnfitTaskError as error:
            self._set_aside[task.id] = str(error)
            return None

    async def _prepare_tests(self, task: Task) -> PreparedTests | None:
        if task.id in self._set_aside:
            return None
        if not (masked := self._masked_tasks[task.id]).code:
            return tests_as_written(task)
        # The masked reference is run, so that a fault in masking cannot pass for drift.
        tests = await prepare_tests(task, masked.program(masked.code), self._scorers.sandbox)
        if tests.flaw:
            self._set_aside[task.id] = tests.set_aside_reason
        return None if tests.flaw else tests

    async def _run_chain(
        self, chain: ChainId, tests: PreparedTests, emit: Emit
    ) -> tuple[Chain, End]:
        masked, step_source, cycles = (
            self._masked_tasks[chain.task_id],
            self._step_source,
            self._study.cycles,
        )
        greedy = step_source.greedy and chain.route.loops
        scorer = Scorer(chain, masked, tests, self._scorers, cycles=cycles, greedy=greedy)
        translate = partial(step_source.translate, masked, chain)
        steps = walk(step_source.origin(masked, chain), translate, chain.plan(cycles), greedy)
        async with aclosing(steps):
            async for step in steps:
                await emit(await scorer.score(step))
        finished, end = scorer.finish()
        await emit(finished)
        return finished, end

    async def _gather(
        self, task: Task, tests: PreparedTests, running: Sequence[Awaitable[tuple[Chain, End]]]
    ) -> None:
        finished = [await chain for chain in running]
        ends = {chain.id: end for chain, end in finished if chain.id.route is Route.CYCLE}
        masked, unrelated_task = (
            self._masked_tasks[task.id],
            self._masked_tasks[self._unrelated_ids[task.id]],
        )
        self._results[task.id] = TaskResult(
            facets={test.facet for test in task.tests if test.facet},
            chains=[chain for chain, _ in finished],
            end_state=await end_state_of(ends, masked, tests, unrelated_task, self._scorers),
        )
