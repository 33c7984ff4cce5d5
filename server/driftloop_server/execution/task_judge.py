"""Judges the samples of one task, and runs each distinct program once."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from driftloop_sandbox import Status
from driftloop_server.core.language import Unusable, UnusableReplyError
from driftloop_server.core.protocols import Sandbox
from driftloop_server.core.task import Task
from driftloop_server.execution.harnesses import Submission, submit
from driftloop_server.execution.prepared_tests import (
    Execution,
    Flaw,
    PreparedTests,
    prepare_tests,
    unchecked_tests,
)
from driftloop_server.languages import language_named
from driftloop_server.tasks.samples import Sample

K = TypeVar("K")
T = TypeVar("T")

_SLACK = 3  # the harness's file repeats work that has passed, and must not fail for its time


@dataclass(frozen=True)
class SampleResult:
    task_id: str
    status: Status | Flaw | Unusable
    detail: str = ""
    tests: Sequence[Status] = ()
    rescued: bool = False

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


class _Outcome(NamedTuple):
    """`objection` is the verdict of the harness's file, if that fails a program that passed."""

    result: SampleResult
    objection: SampleResult | None = None
    is_judged: bool = True


class TaskJudge:
    """It holds every expected value of its task.

    Attributes:
        unjudged_reason: Why the task must be left out of pass@k, or empty.
    """

    def __init__(self, task: Task, sandbox: Sandbox, *, verbatim: bool) -> None:
        self._task = task
        self._sandbox = sandbox
        self._verbatim = verbatim
        self._language = language_named(task.language)
        self._signature = self._language.read_signature(task)
        self._needs_fresh_values = False
        self._prepared: dict[bool, asyncio.Task[PreparedTests]] = {}
        self._verdicts: dict[Sample, asyncio.Task[SampleResult]] = {}
        self._outcomes: dict[Submission, asyncio.Task[_Outcome]] = {}
        self._confirmed: dict[int, asyncio.Task[bool]] = {}
        self._patterns: dict[tuple[Status, ...], tuple[Status, ...]] = {}
        self.unjudged_reason = ""

    async def judge(self, sample: Sample) -> SampleResult:
        return await _once(self._verdicts, sample, self._judge)

    async def _judge(self, sample: Sample) -> SampleResult:
        """Runs the sample as an official harness would, and only if that fails extracts it."""
        submission = submit(sample, self._task)
        result, objection, is_judged = await _once(self._outcomes, submission, self._try)
        if objection:
            return objection if self._verbatim else replace(result, rescued=True)
        if self._verbatim or result.passed or not is_judged:
            return result
        language, written = self._language, submission.program
        try:
            program = await asyncio.to_thread(
                language.extract_program, sample.source, self._signature
            )
        except UnusableReplyError as error:
            return SampleResult(self._task.id, error.status, str(error))
        has_the_same_name = program.entry_point == written.entry_point
        if has_the_same_name and language.is_same_program(program.code, written.code):
            return result
        extracted = await _once(self._outcomes, Submission(program), self._try)
        return replace(extracted.result, rescued=extracted.result.passed)

    async def _try(self, submission: Submission) -> _Outcome:
        task_id = self._task.id
        while True:
            tests = await _once(self._prepared, self._needs_fresh_values, self._prepare_tests)
            if tests.flaw:
                self.unjudged_reason = tests.set_aside_reason
                detail = f"no program can be judged, as {tests.set_aside_reason}"
                return _Outcome(SampleResult(task_id, Status.NOT_RUN, detail), is_judged=False)
            execution = await tests.run(submission.program, self._sandbox)
            if await self._stands(execution, tests):
                break
            self._needs_fresh_values = True
        # Many samples have the same statuses, and all are held until the task's last sample.
        statuses = self._patterns.setdefault(execution.statuses, execution.statuses)
        result = SampleResult(task_id, execution.status, execution.detail, statuses)
        if execution.passed:
            spent = sum(each.cpu_seconds for each in execution.results)
            allowance = _SLACK * (self._sandbox.cpu_seconds + spent)
            if objection := await submission.objection(self._sandbox, allowance):
                detail = f"in the official harness's file: {objection.detail}"
                return _Outcome(result, SampleResult(task_id, objection.status, detail))
        elif reason := execution.unjudged_reason:
            self.unjudged_reason = self.unjudged_reason or reason
            return _Outcome(result, is_judged=False)
        return _Outcome(result)

    async def _prepare_tests(self, afresh: bool) -> PreparedTests:
        task = self._task
        if not task.code:
            return await asyncio.to_thread(unchecked_tests, task)
        reference = self._language.reference_program(task)
        return await prepare_tests(task, reference, self._sandbox, keep=True, afresh=afresh)

    async def _stands(self, execution: Execution, tests: PreparedTests) -> bool:
        """A kept value or time fails a program only if the reference gives it again now."""
        if tests.were_kept and self._needs_fresh_values:  # another sample has found them stale
            return False
        if not (tests.were_kept and execution.failure):
            return True
        number, result = execution.failure
        test = self._task.tests[number - 1]
        expects_the_reference = test.output is None and not test.script
        is_by_value = result.status is Status.WRONG_VALUE and expects_the_reference
        if not is_by_value and result.status is not Status.TIMEOUT:
            return True
        reference = self._language.reference_program(self._task)
        return await _once(
            self._confirmed, number - 1, lambda at: tests.confirm(at, reference, self._sandbox)
        )


def _once(
    started: dict[K, asyncio.Task[T]], key: K, work: Callable[[K], Coroutine[Any, Any, T]]
) -> asyncio.Task[T]:
    if key not in started:
        started[key] = asyncio.create_task(work(key))
    return started[key]
