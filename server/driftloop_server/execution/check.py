"""Checks a task set's references, or scores samples against it."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from driftloop_sandbox import Status
from driftloop_server.core.language import Signature, Unusable, UnusableReplyError
from driftloop_server.core.protocols import Sandbox
from driftloop_server.core.task import Task
from driftloop_server.execution.harnesses import submit
from driftloop_server.execution.prepared_tests import (
    Execution,
    Flaw,
    PreparedTests,
    prepare_tests,
    unchecked_tests,
)
from driftloop_server.languages import language_named
from driftloop_server.stats.estimate import Estimate
from driftloop_server.stats.pass_at_k import pass_at_k
from driftloop_server.tasks.samples import Sample

_IN_FLIGHT = 64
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


@dataclass
class Totals:
    count: int = 0
    passed_count: int = 0
    metrics: dict[str, Estimate] = field(default_factory=dict)
    rescued_count: int = 0
    metrics_as_written: dict[str, Estimate] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    tasks_without_samples: int = 0


OnVerdict = Callable[[SampleResult], Awaitable[None]]


class Check:
    """A check is one run of `driftloop check`. It reports its verdicts in input order."""

    def __init__(self, tasks: Sequence[Task], sandbox: Sandbox, report: OnVerdict) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._sandbox, self._report = sandbox, report
        self._reasons: dict[str, str] = {}
        self._passes = defaultdict[str, list[bool]](list)
        self._passes_as_written = defaultdict[str, list[bool]](list)
        self._unjudged: set[str] = set()

    async def references(self) -> Totals:
        async def verdict(task: Task) -> SampleResult:
            if not task.code:
                self._reasons[task.id] = "it has no reference"
                return SampleResult(
                    task.id, Status.NOT_RUN, "it has no reference, so give --solutions"
                )
            tests = await self._prepare_tests(task)
            return SampleResult(
                task.id, tests.flaw or Status.PASSED, tests.detail, _statuses(tests.reference)
            )

        await self._report_in_order(verdict(task) for task in self._tasks.values())
        return self._totals()

    async def samples(self, samples: Sequence[Sample], ks: Iterable[int], verbatim: bool) -> Totals:
        left = Counter(sample.task_id for sample in samples)
        ready: dict[str, tuple[asyncio.Task[PreparedTests], Signature]] = {}

        async def verdict(sample: Sample) -> SampleResult:
            task = self._tasks[sample.task_id]
            if task.id not in ready:
                signature = language_named(task.language).read_signature(task)
                ready[task.id] = asyncio.create_task(self._prepare_tests(task)), signature
            left[task.id] -= 1
            # Prepared tests hold every expected value, so the task's last sample frees them.
            tests, signature = ready[task.id] if left[task.id] else ready.pop(task.id)
            return await self._judge(sample, await tests, signature, verbatim)

        await self._report_in_order(map(verdict, samples))
        totals = self._totals()
        judged, ks = sorted(self._passes.keys() - self._unjudged), list(ks)
        totals.metrics = pass_at_k([self._passes[id_] for id_ in judged], ks)
        totals.metrics_as_written = pass_at_k([self._passes_as_written[id_] for id_ in judged], ks)
        totals.rescued_count = totals.passed_count - sum(map(sum, self._passes_as_written.values()))
        totals.tasks_without_samples = len(self._tasks) - len(self._passes)
        return totals

    async def _prepare_tests(self, task: Task) -> PreparedTests:
        if not task.code:
            return await asyncio.to_thread(unchecked_tests, task)
        reference = language_named(task.language).reference_program(task)
        tests = await prepare_tests(task, reference, self._sandbox)
        if tests.flaw:
            self._reasons[task.id] = tests.set_aside_reason
        return tests

    async def _judge(
        self, sample: Sample, tests: PreparedTests, signature: Signature, verbatim: bool
    ) -> SampleResult:
        """Runs the sample as an official harness would, and only if that fails extracts it."""
        task = self._tasks[sample.task_id]
        if tests.flaw:
            self._unjudged.add(task.id)
            detail = f"no program can be judged, as {tests.set_aside_reason}"
            return SampleResult(task.id, Status.NOT_RUN, detail)
        language = language_named(task.language)
        submission = submit(sample, task)
        written = submission.program
        execution = await tests.run(written, self._sandbox)
        rescued = False
        if execution.passed:
            spent = sum(result.cpu_seconds for result in execution.results)
            allowance = _SLACK * (self._sandbox.cpu_seconds + spent)
            objection = await submission.objection(self._sandbox, allowance)
            if objection and verbatim:
                detail = f"in the official harness's file: {objection.detail}"
                return SampleResult(task.id, objection.status, detail)
            rescued = objection is not None
        if not (verbatim or execution.passed or execution.unjudged_reason):
            try:
                program = await asyncio.to_thread(
                    language.extract_program, sample.source, signature
                )
            except UnusableReplyError as error:
                return SampleResult(task.id, error.status, str(error))
            is_same = program.entry_point == written.entry_point
            if not (is_same and language.is_same_program(program.code, written.code)):
                execution = await tests.run(program, self._sandbox)
                rescued = execution.passed
        if reason := execution.unjudged_reason:
            self._unjudged.add(task.id)
            self._reasons.setdefault(task.id, reason)
        return SampleResult(
            task.id, execution.status, execution.detail, _statuses(execution), rescued
        )

    async def _report_in_order(self, jobs: Iterable[Coroutine[Any, Any, SampleResult]]) -> None:
        running = deque[asyncio.Task[SampleResult]]()
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                running.append(group.create_task(job))
                if len(running) == _IN_FLIGHT:
                    await self._record(await running.popleft())
            while running:
                await self._record(await running.popleft())

    async def _record(self, verdict: SampleResult) -> None:
        self._passes[verdict.task_id].append(verdict.passed)
        self._passes_as_written[verdict.task_id].append(verdict.passed and not verdict.rescued)
        await self._report(verdict)

    def _totals(self) -> Totals:
        return Totals(
            count=sum(map(len, self._passes.values())),
            passed_count=sum(map(sum, self._passes.values())),
            set_aside={id_: self._reasons[id_] for id_ in self._tasks if id_ in self._reasons},
        )


def _statuses(execution: Execution) -> list[Status]:
    return [result.status for result in execution.results]
