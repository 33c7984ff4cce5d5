"""Prepares a task's tests to judge programs, by running them on its reference."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from driftloop_sandbox import Call, InvalidTestError, Result, Script, Status
from driftloop_server.core.language import Language, Program
from driftloop_server.core.protocols import Sandbox
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task, Test
from driftloop_server.execution.kept_references import KeepsReferences, ReferenceRun
from driftloop_server.languages import language_named

# A reference gets this many times the CPU limit. Other programs get the limit, or this many
# times what the reference took if that is more, so that a slow task stays fair.
_SLOW_FACTOR = 3
_TIMING_NOISE = 1.25
_HEAD_START_SECONDS = 1.0  # after this, a reference's second run starts beside its first
_FINE = (Status.PASSED, Status.RETURNED)
_OUR_LIMITS = (Status.OUT_OF_MEMORY, Status.OUTPUT_LIMIT, Status.UNAVAILABLE)
# An expected value that is itself a BigInt, a typed array or a Map has one of these in its source.
_MAY_NOT_BE_PLAIN = re.compile(r"\b(\d\w*n|BigInt|Map|\w+\d\w*Array)\b")


class Flaw(StrEnum):
    NOT_DETERMINISTIC = "not_deterministic"


@dataclass(frozen=True)
class Execution:
    """An execution holds one program's results on all its tests."""

    results: Sequence[Result]

    @property
    def passed(self) -> bool:
        return all(result.status is Status.PASSED for result in self.results)

    @property
    def statuses(self) -> tuple[Status, ...]:
        return tuple(result.status for result in self.results)

    @property
    def status(self) -> Status:
        if failure := self.failure:
            _, result = failure
            return result.status
        return Status.PASSED if self.passed else Status.RETURNED

    @property
    def detail(self) -> str:
        if failure := self.failure:
            number, result = failure
            return f"test {number}: {result.detail}"
        return ""

    @property
    def unjudged_reason(self) -> str:
        """Says why this sandbox could not judge the program, or is empty if it could."""
        lacks = (each.detail for each in self.results if each.status is Status.UNAVAILABLE)
        return next((f"a program for it cannot be judged here: {lack}" for lack in lacks), "")

    @property
    def failure(self) -> tuple[int, Result] | None:
        """Gives the first test that could not be judged, or else the first that failed."""
        numbered = enumerate(self.results, start=1)
        failures = [(number, each) for number, each in numbered if each.status not in _FINE]
        for number, result in failures:
            if result.status is Status.UNAVAILABLE:
                return number, result
        return failures[0] if failures else None


@dataclass(frozen=True)
class PreparedTests:
    """Prepared tests are a task's tests in the form that judges programs.

    `flaw` says why the reference cannot be trusted, and then they must judge no program.
    `were_kept` says that the reference's values and times are those of an earlier run.
    """

    cases: Sequence[Call | Script]
    reference: Execution
    flaw: Status | Flaw | None = None
    detail: str = ""
    language: str = DEFAULT_LANGUAGE
    were_kept: bool = False
    scaffold: str = ""
    outline: str = ""

    @property
    def set_aside_reason(self) -> str:
        if self.flaw is None:
            return ""
        if self.flaw is Flaw.NOT_DETERMINISTIC:
            return f"its reference is not deterministic: {self.detail}"
        if self.flaw is Status.UNAVAILABLE:
            return f"its reference cannot be judged here: {self.detail}"
        if self.flaw in _OUR_LIMITS:
            limit = self.flaw.replace("_", " ")
            return f"its reference needs more than the sandbox allows ({limit}): {self.detail}"
        return f"its reference fails ({self.flaw.replace('_', ' ')}): {self.detail}"

    async def run(self, program: Program, sandbox: Sandbox) -> Execution:
        language = language_named(self.language)
        if self.scaffold:
            fill = partial(language.fill_scaffold, self.scaffold, self.outline)
            program = await asyncio.to_thread(fill, program)
        if self.language == DEFAULT_LANGUAGE:
            return Execution(await sandbox.run(program.code, program.entry_point, self.cases))
        code = await asyncio.to_thread(language.runnable, program.code)
        return Execution(await sandbox.run(code, program.entry_point, self.cases, language.runtime))

    async def confirm(self, index: int, reference: Program, sandbox: Sandbox) -> bool:
        """Says whether the reference still passes that test, and would not earn it more time."""
        case = self.cases[index]
        alone = replace(case, cpu_seconds=_SLOW_FACTOR * sandbox.cpu_seconds)
        [result] = (await replace(self, cases=[alone]).run(reference, sandbox)).results
        is_as_quick = _SLOW_FACTOR * result.cpu_seconds <= _TIMING_NOISE * (case.cpu_seconds or 0)
        return result.status is Status.PASSED and is_as_quick


def unchecked_tests(task: Task) -> PreparedTests:
    """Returns the tests as they are written, without checking them against a reference."""
    if task.language == DEFAULT_LANGUAGE:
        cases = [_make_case(test, task) for test in task.tests]
    else:
        language = language_named(task.language)
        script_setup = language.runnable(task.script_setup)
        input_setup = language.runnable(task.input_setup)
        task = replace(task, script_setup=script_setup, input_setup=input_setup)
        cases = [_for_its_runtime(_make_case(test, task), language) for test in task.tests]
    tests = PreparedTests(cases, Execution([]), language=task.language)
    return replace(tests, scaffold=task.scaffold, outline=task.context) if task.scaffold else tests


async def prepare_tests(
    task: Task, reference: Program, sandbox: Sandbox, *, keep: bool = False, afresh: bool = False
) -> PreparedTests:
    """Learns the reference's values and its speed.

    With `keep` it keeps them between runs, and takes an earlier run's unless `afresh`. Such a
    caller must confirm a failure, since a kept value may be stale.
    """
    if task.language == DEFAULT_LANGUAGE:
        tests = unchecked_tests(task)
    else:  # these tests must be parsed, which would block the event loop if they are large
        tests = await asyncio.to_thread(unchecked_tests, task)
    kept = sandbox.references if keep and isinstance(sandbox, KeepsReferences) else None
    if kept and not afresh and (run := await kept.find(task, reference, tests.cases)):
        if run.flaw:
            return replace(tests, cases=[], flaw=run.flaw, detail=run.detail)
        return replace(_with_results(tests, run.results, sandbox), were_kept=True)

    tests = await _run_twice(tests, reference, sandbox)
    if kept:
        run = None
        if not tests.flaw:
            run = ReferenceRun(tests.reference.results)
        elif isinstance(tests.flaw, Status):
            run = ReferenceRun([], tests.flaw, tests.detail)
        await kept.keep(task, reference, run)
    if tests.flaw:
        return replace(tests, cases=[])
    return _with_results(tests, tests.reference.results, sandbox)


async def _run_twice(tests: PreparedTests, reference: Program, sandbox: Sandbox) -> PreparedTests:
    """Adds the reference's first results, and its flaw if it fails or does not repeat them."""
    seconds = _SLOW_FACTOR * sandbox.cpu_seconds
    patient = replace(tests, cases=[replace(case, cpu_seconds=seconds) for case in tests.cases])
    runs = [asyncio.create_task(patient.run(reference, sandbox))]
    try:
        await asyncio.wait(runs, timeout=_HEAD_START_SECONDS)
        runs.append(asyncio.create_task(patient.run(reference, sandbox)))
        first = await runs[0]
        tests = replace(tests, reference=first)
        if first.status not in _FINE:
            return replace(tests, flaw=first.status, detail=first.detail)
        second = await asyncio.to_thread(_compared, await runs[1], first, tests.cases)
    except InvalidTestError as error:
        return replace(tests, flaw=Status.NOT_RUN, detail=str(error))
    finally:
        for run in runs:
            run.cancel()
    if second.failure:
        return replace(tests, flaw=Flaw.NOT_DETERMINISTIC, detail=second.detail)
    passed = [
        replace(one, status=Status.PASSED, cpu_seconds=min(one.cpu_seconds, other.cpu_seconds))
        for one, other in zip(first.results, second.results, strict=True)
    ]
    return replace(tests, reference=Execution(passed))


def _compared(second: Execution, first: Execution, cases: Sequence[Call | Script]) -> Execution:
    """Fails each test of the second run that returned another value than in the first."""
    results = []
    for case, earlier, result in zip(cases, first.results, second.results, strict=True):
        value, expected = result.value, earlier.value
        tolerance = case.tolerance if isinstance(case, Call) else None
        has_returned = result.status is Status.RETURNED
        if has_returned and value and expected and not value.matches(expected, tolerance):
            detail = f"returned {value}, expected {expected}"
            results.append(Result(Status.WRONG_VALUE, detail=detail))
        else:
            results.append(result)
    return Execution(results)


def _with_results(
    tests: PreparedTests, results: Sequence[Result], sandbox: Sandbox
) -> PreparedTests:
    """Gives each test its time, and the reference's value if it has no output of its own."""
    cases: list[Call | Script] = []
    for case, result in zip(tests.cases, results, strict=True):
        seconds = max(sandbox.cpu_seconds, _SLOW_FACTOR * result.cpu_seconds)
        if isinstance(case, Call) and case.output is None:
            cases.append(replace(case, output=result.value, cpu_seconds=seconds))
        else:
            cases.append(replace(case, cpu_seconds=seconds))
    return replace(tests, cases=cases, reference=Execution(results))


def _make_case(test: Test, task: Task) -> Call | Script:
    if test.script:
        return Script(test.script, task.script_setup, alias=task.entry_point)
    allowed = None if test.exact else task.tolerance
    return Call(test.input, test.output, allowed, task.input_setup, expression=test.expression)


def _for_its_runtime(case: Call | Script, language: Language) -> Call | Script:
    """Reads a literal output here, which spares the sandbox a process and perhaps a compiler."""
    if isinstance(case, Script):
        return replace(case, source=language.runnable(case.source))
    output, plain_only = case.output, False
    if isinstance(output, str):
        plain_only = case.tolerance is None and not _MAY_NOT_BE_PLAIN.search(output)
        output = language.read_literal(output) or language.runnable_values(output)
    given, expression = language.runnable_values(case.input), language.runnable(case.expression)
    return replace(case, input=given, output=output, expression=expression, plain_only=plain_only)
