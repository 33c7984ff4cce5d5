"""Implements SandboxService."""

import asyncio

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Program
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.execution.check import Check
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.execution.task_judge import SampleResult
from driftloop_server.experiments import requests
from driftloop_server.experiments.task_sets import tasks_to_check
from driftloop_server.rpc.streams import Context, event_writer
from driftloop_server.runs import records
from driftloop_server.runs.conversion import to_message
from driftloop_server.tasks.samples import Sample, read_samples

_DEFAULT_KS = (1, 10, 100)


class SandboxService:
    def __init__(self, sandbox: SandboxPool) -> None:
        self._sandbox = sandbox

    async def Execute(
        self, request: messages.ExecuteRequest, _: object
    ) -> messages.ExecuteResponse:
        require_within("program_bytes", len(request.code.encode()), "`code`")
        task = requests.tests_as_task(request, request.code)
        await self._sandbox.info_for(task.language)
        ran = await unchecked_tests(task).run(Program(task.code, task.entry_point), self._sandbox)
        execution = records.execution_message(ran, with_printed=True)
        return messages.ExecuteResponse(execution=execution)

    async def Check(self, request: messages.CheckRequest, context: Context) -> None:
        if 0 in request.k or len(request.k) > 100:
            raise BadRequestError("`k` takes up to 100 numbers, each at least 1")
        tasks, samples = await asyncio.to_thread(_read, request)
        sandbox = await self._sandbox.info_for(*{task.language for task in tasks})
        write = event_writer(context)

        async def report(verdict: SampleResult) -> None:
            result = to_message(
                messages.CheckResult, verdict, detail=records.one_line(verdict.detail)
            )
            await write(messages.CheckResponse(result=result))

        started = messages.CheckStarted(count=len(samples or tasks), sandbox=sandbox)
        await write(messages.CheckResponse(started=started))
        pool = self._sandbox.until_failure() if request.verdict_only else self._sandbox
        check = Check(tasks, pool, report)
        if samples:
            totals = await check.samples(samples, request.k or _DEFAULT_KS, request.verbatim)
        else:
            totals = await check.references()
        summary = to_message(
            messages.CheckSummary, totals, **records.set_aside_fields(totals.set_aside)
        )
        await write(messages.CheckResponse(summary=summary))


def _read(request: messages.CheckRequest) -> tuple[list[Task], list[Sample]]:
    if not request.HasField("solutions"):
        return tasks_to_check(request.task_set), []
    # Samples of tasks past the limit are left out, but a sample of no task at all is a mistake.
    limit = request.task_set.limit or None
    request.task_set.limit = 0
    tasks = tasks_to_check(request.task_set)
    samples = read_samples(requests.file(request.solutions), [task.id for task in tasks], limit)
    chosen = {task.id for task in tasks[:limit]}
    if not (samples := [sample for sample in samples if sample.task_id in chosen]):
        raise BadRequestError(f"no sample belongs to the first {limit} tasks")
    return tasks[:limit], samples
