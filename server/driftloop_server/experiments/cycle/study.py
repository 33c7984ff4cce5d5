"""Runs a study, in which the chains of every task are in flight together."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import islice

import structlog

from driftloop_server.core.errors import BadTaskError, ServiceError
from driftloop_server.core.language import MaskedTask, UnfitTaskError
from driftloop_server.core.task import Task
from driftloop_server.execution.prepared_tests import PreparedTests, prepare_tests, unchecked_tests
from driftloop_server.experiments.budget import StoppedError
from driftloop_server.experiments.cycle.attractor import EndState, measure_end_state
from driftloop_server.experiments.cycle.chain import ChainError, Step, walk
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.faults import Faults, UnjudgedProgramError, tokens_lost_to
from driftloop_server.experiments.cycle.identity_chain import recorded_task
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Prediction, Status, judged
from driftloop_server.experiments.cycle.questions import (
    Question,
    make_questions,
    tests_not_to_guess,
    tests_to_ask,
)
from driftloop_server.experiments.cycle.scoring import (
    Chain,
    End,
    ScoredStep,
    Scorer,
    Scorers,
    Version,
)
from driftloop_server.experiments.cycle.step_sources import StepSource, Token
from driftloop_server.experiments.cycle.summary import Summary, summarize
from driftloop_server.experiments.jobs import Jobs, running_jobs
from driftloop_server.experiments.usage import Tally
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import ChainId, Modality, QuestionId, Route, Source
from driftloop_server.tasks.examples import has_examples
from driftloop_server.tasks.origin import Origin, find_origin, task_operations
from driftloop_server.tasks.porting import ported

log = structlog.get_logger()


@dataclass(frozen=True)
class CheckedTask:
    task: Task
    set_aside_reason: str = ""
    asked_tests: Sequence[int] = ()
    unguessed_tests: Sequence[int] = ()
    omitted_chains: int = 0


Event = CheckedTask | ScoredStep | Token | Chain | ChainError | Prediction
Emit = Callable[[Event], Awaitable[None]]


class StudyRun:
    """This runs one study. It holds a task's tests only while that task's chains are in flight."""

    def __init__(self, study: Study, step_source: StepSource, scorers: Scorers) -> None:
        self._study, self._step_source, self._scorers = study, step_source, scorers
        self._set_aside = dict(study.set_aside)
        masked_tasks = {task.id: self._mask(task) for task in study.tasks}
        self._ids = list(masked_tasks)
        self._masked_tasks = {id_: masked for id_, masked in masked_tasks.items() if masked}
        # Pair by hash, since tasks with neighbouring ids are often related.
        ids = [id_ for id_, masked in self._masked_tasks.items() if masked.task.has_text]
        ids.sort(key=lambda id_: hashlib.sha256(id_.encode()).digest())
        self._unrelated_ids = dict(zip(ids, ids[1:] + ids[:1], strict=True))
        self._has_examples = has_examples(masked.task for masked in self._masked_tasks.values())
        self._results: dict[str, TaskResult] = {}
        self._tasks_run = 0
        self._faults = Faults()
        self._asked_programs: set[str] = set()

    async def require_ready(self) -> None:
        """Raises if a chain could not be walked, so that a study fails before it starts."""
        for id_, masked in self._masked_tasks.items():
            if id_ not in self._set_aside:
                for chain in self._study.list_chains(masked.task)[:: self._study.repeats]:
                    await self._step_source.require_ready(masked, chain)
                if self._study.questions:
                    await self._step_source.require_room_to_ask(masked)

    async def require_a_fit_task(self) -> None:
        """Runs references until one is fit, and raises if every task would be set aside."""
        for task in self._study.tasks:
            tests = await self._prepare_tests(task)
            if isinstance(tests, Exception):
                raise tests
            if self._study.via:
                await asyncio.to_thread(self._port, task, tests)
            if task.id not in self._set_aside:
                return
        id_, reason = next(iter(self._set_aside.items()))
        raise BadTaskError(f"every task would be set aside. The first is {id_}: {reason}")

    async def run(self, emit: Emit, tally: Tally, until: int | None = None) -> Summary:
        """Emits each event, which must reach `tally`. A slow `emit` holds back only this study.

        It runs the first `until` tasks, or all, and goes on from there if it is called again.
        It raises StoppedError if the step source did, once the steps in flight have been emitted.
        """
        study = self._study
        async with running_jobs(study.parallel) as jobs:
            for task in islice(study.tasks, self._tasks_run, until):
                if jobs.have_stopped:
                    break
                tests = await self._prepare_tests(task)
                if study.only_questions and isinstance(tests, Exception):
                    raise tests  # there is no chain to report it
                via = await asyncio.to_thread(self._port, task, tests) if study.via else None
                if tests is None or task.id in self._set_aside:
                    await emit(CheckedTask(task, self._set_aside[task.id]))
                    continue
                masked = replace(self._masked_tasks[task.id], task=task)
                questions = await self._questions(masked, tests)
                asked = {each.id.test for each in questions}
                guessed = {each.id.test for each in questions if each.id.source is Source.NOTHING}
                chain_ids = study.list_chains(task)
                omitted = len(study.chain_ids(task.id)) - len(chain_ids)
                await emit(CheckedTask(task, "", sorted(asked), sorted(asked - guessed), omitted))
                chains = [
                    await jobs.start(self._run_chain, each, masked, tests, via, emit)
                    for each in chain_ids
                ]
                answers = [await jobs.start(self._ask, each, masked, emit) for each in questions]
                jobs.group.create_task(self._gather(masked, tests, chains, answers, jobs))
        ids = self._ids[:until]
        self._tasks_run = len(ids)
        self._faults.require_a_result(has_chains=not study.only_questions)
        errors = [each for each in self._faults.errors if each.id.task_id not in self._set_aside]
        return await asyncio.to_thread(
            summarize,
            self._results,
            {id_: self._set_aside[id_] for id_ in ids if id_ in self._set_aside},
            sorted(errors, key=lambda error: error.id),
            tally,
            study,
            has_examples=self._has_examples,
        )

    def _mask(self, task: Task) -> MaskedTask | None:
        """Masks the task, and leaves out its tests until they are needed."""
        if not (task.has_text or self._study.list_chains(task)):
            self._set_aside[task.id] = "it has no docstring, and no chain here starts from code"
            return None
        language = language_named(task.language)
        try:
            masked = (
                language.mask_task(task, self._study.masking) if task.code else recorded_task(task)
            )
        except UnfitTaskError as error:
            self._set_aside[task.id] = str(error)
            return None
        return replace(masked, task=replace(task, tests=()))

    async def _prepare_tests(self, task: Task) -> PreparedTests | Exception | None:
        """Returns None for a task that is set aside, and a fault for its chains to report."""
        if task.id in self._set_aside:
            return None
        if not (masked := self._masked_tasks[task.id]).code:
            return unchecked_tests(task)
        try:
            # Run the masked reference, so that a fault in masking cannot pass for drift.
            tests = await prepare_tests(task, masked.program(masked.code), self._scorers.sandbox)
        except Exception as fault:
            return fault
        if tests.flaw:
            self._set_aside[task.id] = tests.set_aside_reason
        return None if tests.flaw else tests

    def _port(self, task: Task, tests: PreparedTests | Exception | None) -> Version | None:
        """Returns the task in the study's other language, or sets it aside if it has no port."""
        if not isinstance(tests, PreparedTests):
            return None
        masked = replace(self._masked_tasks[task.id], task=task)
        outputs = [result.value for result in tests.reference.results]
        try:
            port = ported(masked, outputs, language_named(self._study.via))
        except UnfitTaskError as error:
            self._set_aside[task.id] = str(error)
            return None
        return Version(port, unchecked_tests(port.task))

    async def _questions(
        self, masked: MaskedTask, tests: PreparedTests | Exception
    ) -> list[Question]:
        """Returns none for a task with an earlier one's reference, which would count twice."""
        study = self._study
        has_both_sources = masked.code and masked.task.has_text
        if not (study.questions and has_both_sources and isinstance(tests, PreparedTests)):
            return []
        values = [result.value for result in tests.reference.results]
        asked = study.asked_tests.get(masked.task.id)
        if asked is None and masked.code not in self._asked_programs:
            asked = await asyncio.to_thread(tests_to_ask, masked, values)
        if not asked:
            return []
        unguessed = study.unguessed_tests.get(masked.task.id)
        if unguessed is None:
            unguessed = tests_not_to_guess(asked, tasks_before=len(self._asked_programs))
        self._asked_programs.add(masked.code)
        return list(make_questions(masked, values, asked, study.repeats, unguessed))

    async def _ask(
        self, question: Question, masked: MaskedTask, emit: Emit
    ) -> tuple[QuestionId, Status]:
        try:
            asked = await self._step_source.ask(masked, question)
            prediction = judged(question, asked, masked.language)
            self._faults.replies += 1
        except StoppedError:
            raise
        except Exception as fault:
            reason = self._faults.reason_for(masked.task.id, fault)
            lost = tokens_lost_to(fault)
            prediction = Prediction(question, Status.NOT_RUN, error=reason, unused_tokens=lost)
        await emit(prediction)
        return question.id, prediction.status

    async def _run_chain(
        self,
        chain: ChainId,
        masked: MaskedTask,
        tests: PreparedTests | Exception,
        via: Version | None,
        emit: Emit,
    ) -> tuple[Chain, End] | None:
        """Returns None if a fault ended the chain. If `emit` failed, it fails again and raises."""
        try:
            if isinstance(tests, Exception):
                raise tests
            finished, end = await self._walk(chain, masked, tests, via, emit)
        except StoppedError:
            raise
        except UnjudgedProgramError as error:
            # The least, so that the summary does not depend on which chain came first.
            reason = min(str(error), self._set_aside.get(chain.task_id, str(error)))
            self._set_aside[chain.task_id] = reason
            await emit(ChainError(chain, str(error), sets_task_aside=True))
            return None
        except Exception as fault:
            await emit(self._faults.record_error(chain, fault))
            return None
        self._faults.finished_chains += 1
        await emit(finished)
        return finished, end

    async def _walk(
        self,
        chain: ChainId,
        masked: MaskedTask,
        tests: PreparedTests,
        via: Version | None,
        emit: Emit,
    ) -> tuple[Chain, End]:
        source, cycles = self._step_source, self._study.cycles
        greedy = source.greedy and chain.route.loops
        scorer = Scorer(
            chain,
            masked,
            tests,
            self._scorers,
            cycles=cycles,
            greedy=greedy,
            via=via,
            removes_quotes=source.removes_quotes,
        )

        async def translate(previous: Step, modality: Modality) -> Step:
            version = scorer.version_at(previous.index + 1)
            return await source.translate(version.masked, chain, previous, modality)

        steps = walk(source.origin(masked, chain), translate, chain.plan(cycles), greedy)
        async with aclosing(steps):
            async for step in steps:
                await emit(scored := await scorer.score(step))
                if step.reply:
                    self._faults.replies += 1
                if scored.execution and (reason := scored.execution.unjudged_reason):
                    raise UnjudgedProgramError(reason)
                if scorer.has_met_its_failure:
                    break
        return scorer.finish()

    async def _gather(
        self,
        masked: MaskedTask,
        tests: PreparedTests | Exception,
        running: Sequence[Awaitable[tuple[Chain, End] | None]],
        answers: Sequence[Awaitable[tuple[QuestionId, Status] | None]],
        jobs: Jobs,
    ) -> None:
        task, end_state = masked.task, EndState(None)
        finished = [result for chain in running if (result := await chain)]
        statuses = dict([status for answer in answers if (status := await answer)])
        if task.id in self._set_aside or jobs.have_stopped:
            return
        ends = {chain.id: end for chain, end in finished if chain.id.route is Route.CYCLE}
        if ends and isinstance(tests, PreparedTests):
            unrelated = self._masked_tasks[self._unrelated_ids.get(task.id, task.id)]
            try:
                end_state = await measure_end_state(ends, masked, tests, unrelated, self._scorers)
            except ServiceError:
                raise
            except Exception:  # the attractor's count shows that it lacks this task
                log.exception("a fault kept a task out of the attractor", task=task.id)
        self._results[task.id] = TaskResult(
            facets={test.facet for test in task.tests},
            chains=[chain for chain, _ in finished],
            end_state=end_state,
            statuses=statuses,
            operations=task_operations(task.id, task.features),
            origin=await asyncio.to_thread(find_origin, task) if answers else Origin(),
        )
