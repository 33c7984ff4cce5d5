"""Every language's rendering of a generated task passes the same tests as Python's."""

import asyncio
import shutil
import subprocess
from dataclasses import replace
from itertools import product
from random import Random

import pytest

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import Task, Test
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.languages import language_named
from driftloop_server.tasks import composition
from driftloop_server.tasks.generator import generated_tasks
from driftloop_server.tasks.graded.code import Form
from driftloop_server.tasks.graded.function import FunctionStep, GeneratedFunction, OperationUse
from driftloop_server.tasks.graded.generator import graded_tasks
from driftloop_server.tasks.graded.inputs import random_arguments
from driftloop_server.tasks.graded.operation import LIST
from driftloop_server.tasks.graded.operations import OPERATIONS
from driftloop_server.tasks.graded.other_languages import write_code_and_tests
from driftloop_server.tasks.operations import AGGREGATES, TRANSFORMS
from driftloop_server.tasks.origin import find_origin
from folders import ROOT

OTHERS = ["javascript", "typescript", "cpp"]
TSC = ROOT / "clients/typescript/node_modules/.bin/tsc"
BY_NAME = {operation.name: operation for operation in OPERATIONS}
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in OTHERS]


def failures(tasks):
    async def main():
        async def failure(task):
            program = language_named(task.language).reference_program(task)
            ran = await unchecked_tests(task).run(program, pool)
            return [] if ran.passed else [f"{task.id}: {ran.detail}\n{task.code}"]

        pool = SandboxPool(Settings())
        try:
            return [each for found in await asyncio.gather(*map(failure, tasks)) for each in found]
        finally:
            pool.close()

    return asyncio.run(main())


def task_of(name, function, form, language, inputs=None):
    random = Random(0)
    inputs = inputs or [random_arguments(random, function.takes, 8) for _ in range(25)]
    results = ((given, function.result(given)) for given in inputs)
    tests = [Test(", ".join(map(repr, a)), repr(r)) for a, r in results if r is not None]
    code, tests = write_code_and_tests(language_named(language), function, tests, form)
    assert tests
    return Task(id=name, text="", code=code, entry_point="process", tests=tests, language=language)


def each_operation_alone(language):
    tasks = {}
    for operation, form in product(OPERATIONS, (Form.LOOP, Form.FUNCTIONAL)):
        k = operation.parameters[0] if operation.parameters else None
        use = OperationUse(operation, tuple(range(len(operation.takes))), k)
        task = task_of(
            operation.name, GeneratedFunction(operation.takes, (FunctionStep(use),)), form, language
        )
        tasks[task.code] = task
    return list(tasks.values())


@pytest.mark.parametrize("language", [SLOW[0], SLOW[2]])
def test_every_operation_agrees_with_python(language):
    assert failures(each_operation_alone(language)) == []


@pytest.mark.parametrize("language", SLOW)
def test_composed_tasks_agree_with_python(language):
    numbers = [[], [3], [10, 9, -3, 9, 9, 2, -8, 15, 4]]
    stages = [[composition.Stage(op, op.parameters[-1])] for op in (*TRANSFORMS, *AGGREGATES)]
    tasks = [
        composition.task_of(
            each, "", [Test(repr(n), repr(composition.output_of(each, n))) for n in numbers]
        )
        for each in stages
    ]
    tasks = [composition.in_language(task, language_named(language)) for task in tasks]
    tasks += [t for level in (2, 6, 10) for t in graded_tasks(8, 1, level, language=language)]
    assert failures(tasks) == []


@pytest.mark.thorough
@pytest.mark.parametrize("language", OTHERS)
def test_negative_remainders_large_numbers_and_the_order_of_numbers_agree(language):
    names = "keep_odd", "each_square", "each_square", "each_square", "ascending"
    steps = tuple(
        FunctionStep(OperationUse(BY_NAME[name], (place,))) for place, name in enumerate(names)
    )
    inputs = [([-3, 19, 2, 7],), ([201, 3],)]  # the second outgrows JavaScript's integers
    task = task_of("hard", GeneratedFunction((LIST,), steps), Form.FUNCTIONAL, language, inputs)
    assert [str(19**8) in test.output for test in task.tests] == [True]
    assert failures([task]) == []
    assert failures([replace(task, code=task.code.replace("% 2 !", "% 2 ="))]) != []


@pytest.mark.parametrize("name", OTHERS)
def test_each_language_gets_the_same_tasks_and_knows_them_again(name):
    language, original = language_named(name), graded_tasks(4, 0, 5)
    for task, python in zip(graded_tasks(4, 0, 5, language=name), original, strict=True):
        assert (task.id, task.text, task.language) == (python.id, python.text, name)
        for test, theirs in zip(task.tests, python.tests, strict=True):
            assert test.output == language.writer.literal(evaluate_literal(theirs.output))
        assert find_origin(task).is_complete
        assert not find_origin(replace(task, code=task.code + "\n// edited")).is_complete
    for python in generated_tasks(12, 0, 3):
        task = composition.in_language(python, language)
        assert ("None" in task.text, find_origin(task).is_complete) == (False, True)


def test_code_without_a_loop_is_not_counted_as_of_that_form():
    for task in graded_tasks(30, 0, 1, form=Form.LOOP, language="javascript"):
        if task.code.count(";") == 1:
            assert find_origin(task).form == "functional"
        elif "for (" in task.code:
            assert find_origin(task).form == "loop"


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
