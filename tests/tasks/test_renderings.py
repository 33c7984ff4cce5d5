"""Every language's rendering of a generated task passes the same tests as Python's."""

import asyncio
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import Task, Test
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.languages import language_named
from driftloop_server.tasks.generator.choosing_tests import choose_tests
from driftloop_server.tasks.generator.code import Form
from driftloop_server.tasks.generator.composing import DIFFICULTIES
from driftloop_server.tasks.generator.draft import start_draft
from driftloop_server.tasks.generator.drawing import graded_tasks, pipeline_tasks
from driftloop_server.tasks.generator.function import OperationUse
from driftloop_server.tasks.generator.operations import OPERATIONS
from driftloop_server.tasks.generator.other_languages import available_forms, write_code_and_tests
from driftloop_server.tasks.origin import find_origin
from folders import ROOT

OTHERS = ["javascript", "typescript", "cpp"]
TSC = ROOT / "clients/typescript/node_modules/.bin/tsc"
# A compilation takes most of a second, so one program holds many tasks.
CODE_A_PROGRAM = 40_000  # characters
_CPP_HEAD = re.compile(r"(?m)^(#include .*|using namespace std;)\n")
_CPP_SIGNATURE = re.compile(r"(?m)^(.+) process\(")


def run_references(tasks):
    async def main():
        async def run(task):
            program = language_named(task.language).reference_program(task)
            return await unchecked_tests(task).run(program, pool)

        pool = SandboxPool(Settings())
        try:
            return await asyncio.gather(*map(run, tasks))
        finally:
            pool.close()

    return asyncio.run(main())


def join_tasks(tasks):
    """Returns one task, whose function lists the numbers of the tasks that fail a test."""
    language = tasks[0].language
    parts = []
    if language == "cpp":
        checks = []
        for number, task in enumerate(tasks):
            type_ = _CPP_SIGNATURE.search(task.code)[1]
            lines = (f"e = {t.output}; ok &= process({t.input}) == e;" for t in task.tests)
            check = f"bool check() {{ bool ok = true; {type_} e; {' '.join(lines)} return ok; }}"
            parts.append(f"namespace t{number} {{\n{_CPP_HEAD.sub('', task.code)}\n{check}\n}}")
            checks.append(f"if (!t{number}::check()) failed.push_back({number});")
        headers = {line for task in tasks for line in _CPP_HEAD.findall(task.code)}
        main = f"vector<int> failing() {{ vector<int> failed; {' '.join(checks)} return failed; }}"
        code = "\n".join([*sorted(headers), *parts, main])
    else:
        for task in tasks:
            same = (f"show(process({t.input})) === show({t.output})" for t in task.tests)
            parts.append(f"() => {{\n{task.code}\nreturn {' && '.join(same)};\n}},")
        code = f"""function failing() {{
            const plain = (v) => (v?.constructor === Object ? Object.entries(v).sort() : v);
            const show = (v) => JSON.stringify(plain(v));
            return [{" ".join(parts)}].flatMap((passes, number) => (passes() ? [] : [number]));
        }}"""
    empty = language_named(language).writer.literal([])
    tests = (Test("", empty),)
    return Task(id="all", text="", code=code, entry_point="failing", tests=tests, language=language)


def failures(tasks):
    """Runs many tasks in each program, and returns the code of the first that fail in each."""
    if tasks[0].language == "python":
        return failures_alone(tasks)
    count = 1 + sum(len(task.code) for task in tasks) // CODE_A_PROGRAM
    batches = [tasks[start::count] for start in range(count)]
    found = []
    for batch, ran in zip(batches, run_references(list(map(join_tasks, batches))), strict=True):
        if not ran.passed:
            numbers = {int(number) for number in re.findall(r"\d+", ran.detail)}
            found += [ran.detail, *(task.code for n, task in enumerate(batch) if n in numbers)]
    return found


def failures_alone(tasks):
    results = zip(tasks, run_references(tasks), strict=True)
    return [f"{task.id}: {ran.detail}\n{task.code}" for task, ran in results if not ran.passed]


@cache
def draft_of(operation):
    operands = tuple(range(len(operation.takes)))
    for k in Random(0).sample(operation.parameters, len(operation.parameters)) or [None]:
        use = OperationUse(operation, operands, k)
        if draft := start_draft(Random(0), operation.takes, use, 7):
            return draft, choose_tests(draft)
    raise AssertionError(f"{operation.name} gives no task")


def each_operation_alone(name):
    """Returns a task for each operation, in each form in which it has code of its own."""
    language, tasks = language_named(name), {}
    for operation in OPERATIONS:
        draft, python_tests = draft_of(operation)
        for form in set(available_forms(language)) - {Form.HELPERS}:
            code, tests = write_code_and_tests(language, draft.function, python_tests, form)
            tasks[code] = Task(
                id=operation.name,
                text="",
                code=code,
                entry_point="process",
                tests=tests,
                language=name,
            )
    return sorted(tasks.values(), key=lambda task: task.code)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "language",
    [
        "python",
        "javascript",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("typescript", "cpp")),
    ],
)
def test_every_operation_passes_its_tests_in_every_form(language):
    assert failures(each_operation_alone(language)) == []


@pytest.mark.thorough
@pytest.mark.parametrize("language", OTHERS)
def test_a_wrong_rendering_among_right_ones_is_found(language):
    tasks = graded_tasks(3, 0, 1, language=language)
    tasks[1] = replace(
        tasks[1], tests=(replace(tasks[1].tests[0], output=tasks[1].tests[1].output),)
    )
    assert tasks[1].code in "".join(failures(tasks))


@pytest.mark.thorough
def test_a_negative_zero_in_javascript_passes_for_zero():
    [task] = (t for t in each_operation_alone("javascript") if t.id == "negate")
    assert Test("0", "0", "zero") in task.tests
    assert failures_alone([task]) == []


@pytest.mark.slow
@pytest.mark.parametrize("difficulty", DIFFICULTIES)
@pytest.mark.parametrize("language", OTHERS)
def test_a_thousand_tasks_agree_with_python(language, difficulty):
    assert failures(graded_tasks(1000, 1, difficulty, language=language)) == []


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", *OTHERS])
def test_tasks_pass_as_a_study_runs_them(language):
    tasks = [t for level in (1, 3, 6, 10) for t in graded_tasks(20, 1, level, language=language)]
    assert failures_alone([*tasks, *pipeline_tasks(23, 0, 2, language=language)]) == []


@pytest.mark.parametrize("name", OTHERS)
def test_each_language_gets_the_same_tasks_and_knows_them_again(name):
    language = language_named(name)
    for generate, size in ((graded_tasks, 5), (pipeline_tasks, 3)):
        for task, python in zip(
            generate(4, 0, size, language=name), generate(4, 0, size), strict=True
        ):
            assert (task.id, task.text, task.language) == (python.id, python.text, name)
            for test, theirs in zip(task.tests, python.tests, strict=True):
                assert test.output == language.writer.literal(evaluate_literal(theirs.output))
                assert test.facet == theirs.facet
            assert find_origin(task).is_complete
            assert not find_origin(replace(task, code=task.code + "\n// edited")).is_complete


def test_code_without_a_loop_is_not_counted_as_of_that_form():
    forms = {
        task.code.count(";") == 1: find_origin(task).form
        for task in graded_tasks(30, 0, 3, form=Form.LOOP, language="javascript")
        if task.code.count(";") == 1 or ".push(" in task.code
    }
    assert forms == {True: "functional", False: "loop"}


def test_only_python_has_comprehensions():
    with pytest.raises(BadRequestError, match="functional, loop, helpers"):
        graded_tasks(1, 0, 3, form=Form.COMPREHENSION, language="cpp")


@pytest.mark.slow
@pytest.mark.skipif(not (TSC.exists() and shutil.which("node")), reason="it needs tsc")
def test_the_typescript_passes_strict_type_checks(tmp_path):
    tasks = [*each_operation_alone("typescript"), *graded_tasks(40, 0, 7, language="typescript")]
    for number, task in enumerate(tasks):
        (tmp_path / f"{number}.ts").write_text(f"{task.code}\nexport {{}};")
    flags = "--strict", "--noEmit", "--target", "es2022"
    checked = subprocess.run(
        [TSC, *flags, *tmp_path.glob("*.ts")], cwd=tmp_path, capture_output=True
    )
    assert checked.stdout.decode() == ""
