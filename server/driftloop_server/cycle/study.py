"""A study: the chains of every task, all in flight together."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from driftloop_server.cycle.attractor import landing_of
from driftloop_server.cycle.authors import Author, Token
from driftloop_server.cycle.chain import ChainId, Modality, Route, walk
from driftloop_server.cycle.identity_chain import recorded_subject
from driftloop_server.cycle.scoring import Chain, End, Instruments, ScoredStep, Scorer
from driftloop_server.cycle.subject import Masking, Subject, UnfitTaskError, subject_of
from driftloop_server.cycle.summary import Summary, TaskResult, summarize
from driftloop_server.execution.exam import Exam, given_exam, prepare_exam
from driftloop_server.tasks.task import Task

_CONTROLS = (
    (Modality.TEXT, Route.SAME_MODALITY),
    (Modality.CODE, Route.SAME_MODALITY),
    (Modality.TEXT, Route.PARAPHRASE),
    (Modality.TEXT, Route.SIGNATURE_ONLY),
)


@dataclass(frozen=True, kw_only=True)
class Study:
    """`set_aside` has the reasons of tasks known to be unfit. `partial` says that some are lost."""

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
    def __init__(self, study: Study, author: Author, instruments: Instruments) -> None:
        self._study, self._author, self._instruments = study, author, instruments
        self._set_aside = dict(study.set_aside)
        self._subjects = {
            task.id: subject for task in study.tasks if (subject := self._subject(task))
        }
        # By hash, since tasks with neighbouring ids are often related.
        ring = sorted(self._subjects, key=lambda id_: hashlib.sha256(id_.encode()).digest())
        self._strangers = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        self._results: dict[str, TaskResult] = {}

    async def require_ready(self) -> None:
        """Raises if a chain could not be walked, so that a study fails before it starts."""
        for id_, subject in self._subjects.items():
            if id_ not in self._set_aside:
                for chain in self._study.chains_of(id_)[:: self._study.repeats]:
                    await self._author.require_ready(subject, chain)

    async def run(self, emit: Emit) -> None:
        """A slow `emit` holds back this study and no other."""
        study = self._study
        room = asyncio.Semaphore(study.parallel)
        async with asyncio.TaskGroup() as group:
            for task in study.tasks:
                exam = await self._exam(task)
                await emit(CheckedTask(task, self._set_aside.get(task.id, "")))
                if exam is None:
                    continue
                running = []
                for chain in study.chains_of(task.id):
                    await room.acquire()
                    running.append(group.create_task(self._run_chain(chain, exam, emit)))
                    running[-1].add_done_callback(lambda _: room.release())
                group.create_task(self._gather(task, exam, running))
        set_aside = {t.id: self._set_aside[t.id] for t in study.tasks if t.id in self._set_aside}
        masked = study.masking is not Masking.NONE
        summary = await asyncio.to_thread(
            summarize, self._results, set_aside, masked=masked, partial=study.partial
        )
        await emit(summary)

    def _subject(self, task: Task) -> Subject | None:
        try:
            return subject_of(task, self._study.masking) if task.code else recorded_subject(task)
        except UnfitTaskError as error:
            self._set_aside[task.id] = str(error)
            return None

    async def _exam(self, task: Task) -> Exam | None:
        if task.id in self._set_aside:
            return None
        if not (subject := self._subjects[task.id]).code:
            return given_exam(task)
        # On the masked reference, so that a fault in masking cannot pass for drift.
        exam = await prepare_exam(task, subject.program(subject.code), self._instruments.sandbox)
        if exam.flaw:
            self._set_aside[task.id] = exam.set_aside_reason
        return None if exam.flaw else exam

    async def _run_chain(self, chain: ChainId, exam: Exam, emit: Emit) -> tuple[Chain, End]:
        subject, author, cycles = self._subjects[chain.task_id], self._author, self._study.cycles
        greedy = author.greedy and chain.route.loops
        scorer = Scorer(chain, subject, exam, self._instruments, cycles=cycles, greedy=greedy)
        translate = partial(author.translate, subject, chain)
        steps = walk(author.origin(subject, chain), translate, chain.plan(cycles), greedy)
        async with aclosing(steps):
            async for step in steps:
                await emit(await scorer.score(step))
        finished, end = scorer.finish()
        await emit(finished)
        return finished, end

    async def _gather(
        self, task: Task, exam: Exam, running: Sequence[Awaitable[tuple[Chain, End]]]
    ) -> None:
        finished = [await chain for chain in running]
        ends = {chain.id: end for chain, end in finished if chain.id.route is Route.CYCLE}
        subject, stranger = self._subjects[task.id], self._subjects[self._strangers[task.id]]
        self._results[task.id] = TaskResult(
            facets={test.facet for test in task.tests if test.facet},
            chains=[chain for chain, _ in finished],
            landing=await landing_of(ends, subject, exam, stranger, self._instruments),
        )
