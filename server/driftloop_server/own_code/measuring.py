"""Measures one function: the model describes it, and writes it again from that description."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import joblib
from anyio import BrokenWorkerProcess, to_process

from driftloop import messages
from driftloop_sandbox import Status
from driftloop_server.core.errors import (
    BadRequestError,
    BadTaskError,
    LimitError,
    NoRoomError,
    NoToolchainError,
)
from driftloop_server.core.language import MaskedTask, Masking, UnfitTaskError
from driftloop_server.core.limits import require_within
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.core.words import NOT_ISOLATED
from driftloop_server.execution.prepared_tests import Execution, PreparedTests, prepare_tests
from driftloop_server.experiments import requests
from driftloop_server.experiments.cycle.chain import Step, walk
from driftloop_server.experiments.cycle.copying import FLAGGED_FROM
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.scoring import share_copied
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps, fit_prompts
from driftloop_server.experiments.session import Lab, Model, Session, discard
from driftloop_server.experiments.usage import Tally
from driftloop_server.languages import language_named
from driftloop_server.own_code.sent_task import SentTask
from driftloop_server.runs import records
from driftloop_server.runs.conversion import enum_member, to_message
from driftloop_server.runs.ids import ChainId, Modality

_GROWING_SECONDS = 120


class Measurer:
    """A measurer serves a whole server. It grows tests in worker processes, one for each core."""

    def __init__(self, lab: Lab, settings: Settings) -> None:
        self._lab = lab
        self._settings = Settings(  # a worker gets only what chooses its sandbox
            sandbox=settings.sandbox,
            unsafe_sandbox=settings.unsafe_sandbox,
            cache_dir=settings.cache_dir,
        )
        self.cores: int = joblib.cpu_count()
        self._workers = asyncio.Semaphore(self.cores)

    async def warm_up(self) -> None:
        await to_process.run_sync(_import_maker, cancellable=True)

    async def measure(
        self, request: messages.MeasureRequest, turns: asyncio.Semaphore | None = None
    ) -> messages.MeasureResponse:
        """Raises a ServiceError if nothing can be said. A program that fails is a result.

        The functions of a stream share `turns` at growing tests, so that other calls get some too.
        """
        _require_valid(request)
        language = requests.language(request.language, "`language`")
        sampling = requests.sampling(request.sampling)
        self._lab.catalog.model(request.model)
        isolation = await self._lab.sandbox.info_for(language.name)
        async with turns or nullcontext():
            sent = await self._make_task(request, language.name)
        masked, tests = await self._prepare(sent.task, request)
        async with Session(self._lab, discard) as session:
            [model] = await session.load(request.model, cached=not request.no_cache)
            writers = dict.fromkeys(Modality, model.backend)
            sampling = requests.fitted(sampling, request, writers.values())
            prompts = fit_prompts(Prompts.defaults(language, [sent.task]), writers, sampling)
            source = GeneratedSteps(writers, prompts, sampling)
            steps = await _take_steps(
                source, masked, from_text=bool(request.text or request.docstring)
            )
        execution = None if steps[-1].failure else await self._judge(steps[-1], masked, tests)
        response = _describe_outcome(masked, tests, steps, execution)
        if sent.false_example:
            response.survived = False
            response.false_example.CopyFrom(sent.false_example)
        response.id = request.id
        response.usage.CopyFrom(_count_usage(steps, model))
        response.warnings.extend(_list_warnings(response))
        response.warnings.extend(f"{sent.task.id}: {note}." for note in sent.notes)
        if not isolation.isolated:
            response.warnings.append(NOT_ISOLATED)
        return response

    async def _judge(self, written: Step, masked: MaskedTask, tests: PreparedTests) -> Execution:
        program, sandbox = masked.program(written.content), self._lab.sandbox
        # A program that never ends would otherwise use up its time on one test after another.
        execution = await tests.run(program, sandbox.until_failure())
        if not (execution.passed or execution.status is Status.TIMEOUT):
            execution = await tests.run(program, sandbox)
        if execution.unjudged_reason:
            raise NoToolchainError(f"{masked.task.id}: {execution.unjudged_reason}")
        return execution

    async def _make_task(self, request: messages.MeasureRequest, language: str) -> SentTask:
        if language != DEFAULT_LANGUAGE:
            if request.docstring or not (request.tests and request.entry_point):
                raise BadRequestError(
                    "a function that is not in Python needs `tests` and `entry_point`, and takes "
                    "no `docstring`"
                )
            task = requests.tests_as_task(request, request.code)
            return SentTask(replace(task, id=task.entry_point, text=request.text))
        try:
            async with self._workers, asyncio.timeout(_GROWING_SECONDS):
                job = partial(_make_task, request, self._settings)
                return await to_process.run_sync(job, cancellable=True)
        except TimeoutError:
            raise LimitError(
                f"its tests were not ready within {_GROWING_SECONDS} s. Give a few quick `tests`"
            ) from None
        except BrokenWorkerProcess:
            raise NoRoomError("a worker was killed, perhaps for lack of memory") from None

    async def _prepare(
        self, task: Task, request: messages.MeasureRequest
    ) -> tuple[MaskedTask, PreparedTests]:
        masking = Masking.FUNCTIONS
        if request.masking:
            masking = enum_member(Masking, messages.Masking, request.masking)
        try:
            masked = await asyncio.to_thread(language_named(task.language).mask_task, task, masking)
        except UnfitTaskError as error:
            raise BadTaskError(f"{task.id} cannot be measured: {error}") from None
        tests = await prepare_tests(task, masked.program(masked.code), self._lab.sandbox)
        if tests.flaw:
            raise BadTaskError(f"{task.id} cannot be measured: {tests.set_aside_reason}")
        return masked, tests


def _import_maker() -> None:
    import driftloop_server.own_code.one_function  # noqa: F401


def _make_task(request: messages.MeasureRequest, settings: Settings) -> SentTask:
    from driftloop_server.own_code import one_function  # only a worker needs Hypothesis

    return one_function.make_task(request, settings)


def _require_valid(request: messages.MeasureRequest) -> None:
    if not request.code.strip():
        raise BadRequestError("`code` is empty")
    if request.HasField("text") and not request.text.strip():
        raise BadRequestError("`text` is empty. Leave it out for the model to describe the code")
    if request.text and request.docstring:
        raise BadRequestError("give only one of `text` and `docstring`")
    if request.tests and request.modules:
        raise BadRequestError("with `tests`, `code` must stand alone, so give no `modules`")
    require_within("source_file_bytes", len(request.code.encode()), "`code`")
    require_within("source_files", len(request.modules), "the number of modules")
    require_within("text_bytes", len(request.text.encode()), "`text`")
    require_within("tests_per_task", len(request.tests), "the number of tests")
    require_within("name_bytes", len(request.id.encode()), "`id`")


async def _take_steps(source: GeneratedSteps, masked: MaskedTask, *, from_text: bool) -> list[Step]:
    plan = [Modality.TEXT, Modality.CODE]
    if not from_text:
        plan.insert(0, Modality.CODE)
    chain = ChainId(masked.task.id, plan[0])
    translate = partial(source.translate, masked, chain)
    origin = source.origin(masked, chain)
    return [step async for step in walk(origin, translate, plan, stop_at_orbit=False)]


def _describe_outcome(
    masked: MaskedTask, tests: PreparedTests, steps: Sequence[Step], execution: Execution | None
) -> messages.MeasureResponse:
    task, last = masked.task, steps[-1]
    [described] = [step for step in steps if step.modality is Modality.TEXT]
    is_the_models = described.index > 0  # a caller's own keeps any code that it quotes
    share = share_copied(masked.code, described, masked, removes_quotes=is_the_models)
    is_copied = bool(described.content) and share >= FLAGGED_FROM
    has_passed = execution is not None and execution.passed
    response = to_message(
        messages.MeasureResponse,
        survived=has_passed and not (is_copied and is_the_models),
        entry_point=task.id,
        description=described.content,
        program=last.content,
        status=execution.status if execution else last.failure,
        test_count=len(task.tests),
        test_strength=task.test_strength,
        copied=is_copied,
    )
    if execution:
        results = records.execution_message(execution).tests
        response.tests_passed = sum(each.status == messages.STATUS_PASSED for each in results)
        if failure := execution.failure:
            index = failure[0] - 1
            test, result = task.tests[index], results[index]
            expected = records.execution_message(tests.reference).tests[index].value
            response.first_difference.CopyFrom(
                messages.FailedCall(
                    call=records.format_call(test, task.id),
                    expected="" if test.script else expected,
                    returned=result.value if result.HasField("value") else None,
                    detail=records.describe_failure(test, result.detail),
                )
            )
    return response


def _list_warnings(response: messages.MeasureResponse) -> Iterator[str]:
    if response.status == messages.STATUS_TRUNCATED:
        yield "A reply reached its limit of tokens, so the loss may be that of the limit."
    if not response.survived:
        return
    if not response.HasField("test_strength"):
        yield "The tests' strength was not measured, so a program with another meaning may pass."
    elif response.test_strength.weak:
        yield "The tests are weak, so a program with another meaning may pass them."
    if response.copied:
        yield "The description spells out the code, so the model may only have copied it."


def _count_usage(steps: Sequence[Step], model: Model) -> messages.Usage:
    tally = Tally(messages.Started(model=model.info))
    for step in steps[1:]:
        generation = records.generation_message(step.prompt, step.reply)
        tally.add(messages.Event(step=messages.Step(generation=generation)))
    return tally.usage
