"""The generator with a dial of difficulty."""

import hashlib
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from driftloop_sandbox import Call, Status
from driftloop_server.core.errors import BadRequestError
from driftloop_server.tasks.generator import generated_tasks
from driftloop_server.tasks.graded.code import ENTRY_POINT, Form, write_python
from driftloop_server.tasks.graded.composing import LEVELS, composed
from driftloop_server.tasks.graded.function import FunctionStep, GeneratedFunction, OperationUse
from driftloop_server.tasks.graded.generator import DIFFICULTIES, graded_tasks
from driftloop_server.tasks.graded.inputs import random_arguments
from driftloop_server.tasks.graded.operations import OPERATIONS
from driftloop_server.tasks.graded.operations.conditions import CONDITIONS
from driftloop_server.tasks.graded.text import Register, describe
from driftloop_server.tasks.origin import Origin, find_origin
from driftloop_server.tasks.splits import Split


def digest_of(tasks):
    content = [
        (t.id, t.text, t.code, [(test.input, test.output) for test in t.tests]) for t in tasks
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def assert_every_form_agrees(function, cases, sandbox):
    calls = [Call(given, output) for given, output in cases]
    for code in {write_python(function, form) for form in Form}:
        results = sandbox.run(code, ENTRY_POINT, calls)
        assert {result.status for result in results} == {Status.PASSED}, (code, results)


def test_there_are_over_a_hundred_operations_with_words_of_their_own():
    for field in ("name", "phrase", "instruction"):
        distinct = {(getattr(each, field), each.takes * (field != "name")) for each in OPERATIONS}
        assert len(distinct) == len(OPERATIONS) > 100


@pytest.mark.thorough
def test_each_operation_in_each_form_agrees_with_its_definition(sandbox):
    random = Random(0)
    for operation in (*OPERATIONS, *CONDITIONS):
        k = random.choice(operation.parameters) if operation.parameters else None
        use = OperationUse(operation, tuple(range(len(operation.takes))), k)
        function = GeneratedFunction(operation.takes, (FunctionStep(use),))
        inputs = [random_arguments(random, operation.takes, 4 + n % 5) for n in range(40)]
        cases = [
            (", ".join(map(repr, given)), repr(result))
            for given in inputs
            if (result := function.result(given)) is not None
        ]
        assert len(cases) >= 3, operation.name
        assert_every_form_agrees(function, cases, sandbox)


@pytest.mark.parametrize("count", [2, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_every_form_of_a_task_passes_its_tests(difficulty, count, sandbox):
    for task in graded_tasks(count, 1, difficulty):
        function, tests = composed(difficulty, int(task.id[-8:], 16))
        assert_every_form_agrees(function, [(test.input, test.output) for test in tests], sandbox)
        assert len({describe(function, register) for register in Register}) == 3
        assert find_origin(task).is_complete


def test_the_dial_runs_from_one_line_to_long_programs_with_branches_and_reused_values():
    sets = [graded_tasks(6, 0, level, form=Form.COMPREHENSION) for level in (1, 4, 7, 10)]
    lines = [max(task.code.count("\n") for task in tasks) for tasks in sets]
    assert lines[0] == 1
    assert all(fewer < more for fewer, more in pairwise(lines))
    assert all(" else " in task.code for task in sets[-1])
    assert any("No step changes an earlier value" in task.text for task in sets[-1])


def test_forms_and_registers_are_crossed_evenly():
    origins = Counter(map(find_origin, graded_tasks(24, 0, 3)))
    assert [*origins.values()] == [2] * 12


@pytest.mark.parametrize(
    "generate",
    [
        lambda seed, split: graded_tasks(25, seed, 1, split=split, form=Form.LOOP),
        lambda seed, split: generated_tasks(25, seed, 2, split),
    ],
)
def test_no_seed_brings_a_held_out_function_into_training(generate):
    training, held_out = (
        {task.code for seed in range(2) for task in generate(seed, split)}
        for split in (Split.TRAINING, Split.HELD_OUT)
    )
    assert not training & held_out


def test_a_pilot_has_tasks_of_its_own():
    pilot, study = (
        graded_tasks(n, 0, 1, split=split, form=Form.LOOP)
        for n, split in ((16, Split.PILOT), (150, None))
    )
    assert not {task.code for task in pilot} & {task.code for task in study}


def test_a_seed_keeps_giving_the_same_tasks():
    assert digest_of(generated_tasks(40, 7, 3)) == "b3b741712ef5c90f"  # as at 35a367b
    assert (
        digest_of(task for level in DIFFICULTIES for task in graded_tasks(4, 7, level))
        == "7ee44cacd69a2790"
    )


@pytest.mark.parametrize("task", [graded_tasks(1, 0, 4)[0], generated_tasks(1, 0, 3)[0]])
def test_an_edited_text_is_not_known_to_settle_every_call(task):
    assert find_origin(task).is_complete
    assert find_origin(replace(task, text=task.text[: len(task.text) // 2])) == Origin()


@pytest.mark.parametrize("level", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_a_level_has_as_many_tasks_as_a_verdict_may_ask_for(level):
    most = LEVELS[level].most_tasks
    assert len({task.id for task in graded_tasks(most, 3, level)}) == most


def test_a_level_with_too_few_tasks_says_so():
    with pytest.raises(BadRequestError, match="different tasks were found at difficulty 1"):
        graded_tasks(1000, 0, 1, split=Split.HELD_OUT)
