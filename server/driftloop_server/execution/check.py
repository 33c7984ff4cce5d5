"""Checks a task set's references, or scores samples against it."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field

from driftloop_sandbox import Status
from driftloop_server.core.protocols import Sandbox
from driftloop_server.core.task import Task
from driftloop_server.execution.kept_references import KeepsReferences
from driftloop_server.execution.prepared_tests import prepare_tests
from driftloop_server.execution.task_judge import SampleResult, TaskJudge
from driftloop_server.languages import language_named
from driftloop_server.stats.estimate import Estimate
from driftloop_server.stats.pass_at_k import pass_at_k
from driftloop_server.tasks.samples import Sample

_TASKS_AT_ONCE = 64  # each holds its expected values
_MOST_UNREPORTED = 4096  # a slow program holds up the report, and not the work behind it
_LAST_STRETCH = 512
_SLOW_SECONDS = 1.0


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

    async def references(self) -> Totals:
        """Runs each reference, even if its values were kept, since that is what is asked."""
        tasks = list(self._tasks.values())

        async def verdict(place: int) -> SampleResult:
            task = tasks[place]
            if not task.code:
                self._reasons[task.id] = "it has no reference"
                return SampleResult(
                    task.id, Status.NOT_RUN, "it has no reference, so give --solutions"
                )
            reference = language_named(task.language).reference_program(task)
            tests = await prepare_tests(task, reference, self._sandbox, keep=True, afresh=True)
            if tests.flaw:
                self._reasons[task.id] = tests.set_aside_reason
            status = tests.flaw or Status.PASSED
            return SampleResult(task.id, status, tests.detail, tests.reference.statuses)

        await self._report_in_order(list(self._tasks), verdict)
        return self._totals()

    async def samples(self, samples: Sequence[Sample], ks: Iterable[int], verbatim: bool) -> Totals:
        task_ids = [sample.task_id for sample in samples]
        left = Counter(task_ids)
        judges: dict[str, TaskJudge] = {}

        async def verdict(place: int) -> SampleResult:
            task = self._tasks[task_ids[place]]
            if task.id not in judges:
                judges[task.id] = TaskJudge(task, self._sandbox, verbatim=verbatim)
            result = await judges[task.id].judge(samples[place])
            left[task.id] -= 1
            if not left[task.id] and (reason := judges.pop(task.id).unjudged_reason):
                self._reasons[task.id] = reason
            return result

        await self._report_in_order(task_ids, verdict)
        totals = self._totals()
        judged, ks = sorted(self._passes.keys() - self._reasons.keys()), list(ks)
        totals.metrics = pass_at_k([self._passes[id_] for id_ in judged], ks)
        totals.metrics_as_written = pass_at_k([self._passes_as_written[id_] for id_ in judged], ks)
        totals.rescued_count = totals.passed_count - sum(map(sum, self._passes_as_written.values()))
        totals.tasks_without_samples = len(self._tasks) - len(self._passes)
        return totals

    async def _report_in_order(
        self, task_ids: Sequence[str], verdict: Callable[[int], Awaitable[SampleResult]]
    ) -> None:
        """`task_ids` has the task of each program, and `verdict` takes a place in it."""
        waiting = deque(await self._order_of_work(task_ids))
        unreported: dict[int, asyncio.Task[SampleResult]] = {}
        running = Counter[str]()
        one_has_ended = asyncio.Event()

        async def run(place: int) -> SampleResult:
            nonlocal running
            result = await verdict(place)
            running -= Counter([task_ids[place]])
            one_has_ended.set()
            return result

        async with asyncio.TaskGroup() as group:
            for due in range(len(task_ids)):
                while not (due in unreported and unreported[due].done()):
                    has_room = len(running) < _TASKS_AT_ONCE and len(unreported) < _MOST_UNREPORTED
                    if waiting and has_room:
                        place = waiting.popleft()
                        running[task_ids[place]] += 1
                        unreported[place] = group.create_task(run(place))
                    else:
                        one_has_ended.clear()
                        await one_has_ended.wait()
                await self._record(unreported.pop(due).result())

    async def _order_of_work(self, task_ids: Sequence[str]) -> list[int]:
        """Near the end the slow tasks go first, or one of them would finish alone on one core."""
        places = list(range(len(task_ids)))
        if not isinstance(self._sandbox, KeepsReferences):
            return places
        slowness = {}
        for id_ in set(task_ids[-_LAST_STRETCH:]):
            seconds = await self._sandbox.references.usual_seconds(self._tasks[id_])
            slowness[id_] = seconds if seconds > _SLOW_SECONDS else 0
        last = sorted(places[-_LAST_STRETCH:], key=lambda place: -slowness[task_ids[place]])
        return places[:-_LAST_STRETCH] + last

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
