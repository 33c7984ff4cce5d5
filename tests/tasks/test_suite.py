"""The built-in and generated tasks: references pass, and tests catch what they claim."""

import ast
import tomllib
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from driftloop_sandbox import Sandbox, Status
from driftloop_server.core.errors import BadRequestError
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.tasks.generator import generated_tasks
from driftloop_server.tasks.operations import AGGREGATES, TRANSFORMS
from driftloop_server.tasks.suite import suite_tasks

EDITS = tomllib.loads(Path(__file__).with_name("facet_losses.toml").read_text())
# What a function that has lost the facet returns, given the whole one, `f`.
COMMON_LOSSES = {
    "empty input": "[next(iter(first)), f(first, *rest)][1]",
    "order kept": "f(sorted(first), *rest)",
    "duplicates kept": "f(list(dict.fromkeys(first)), *rest)",
    "case kept": "f(first.lower(), *rest)",
    "zero": "f(*(1 if x == 0 else x for x in (first, *rest)))",
    "negative numbers": (
        "f(*(list(map(abs, x)) if isinstance(x, list) else abs(x) for x in (first, *rest)))"
    ),
}
GENERATED = generated_tasks(300, seed=3, operations=4)


@pytest.fixture(scope="module")
def failed_facets():
    with Sandbox() as sandbox:

        def failed(task, code, entry_point=None):
            results = sandbox.run(
                code, entry_point or task.entry_point, unchecked_tests(task).cases
            )
            # A mutant that is itself broken would fail every facet, and prove nothing.
            assert {r.status for r in results} <= {
                Status.PASSED,
                Status.WRONG_VALUE,
                Status.EXCEPTION,
            }
            assert not [r.detail for r in results if r.detail.startswith("NameError")]
            pairs = zip(task.tests, results, strict=True)
            return {test.facet for test, result in pairs if result.status is not Status.PASSED}

        yield failed


def losing(task, facet):
    if edit := EDITS.get(task.entry_point, {}).get(facet):
        assert edit[0] in task.code
        return task.code.replace(*edit), task.entry_point
    wrapper = f"f = {task.entry_point}\ndef lossy(first, *rest): return {COMMON_LOSSES[facet]}"
    return f"{task.code}\n{wrapper}", "lossy"


def test_the_suite_has_sixty_tasks_in_three_tiers():
    tiers = Counter(task.id.split("/")[0] for task in suite_tasks("all"))
    assert tiers == {"easy": 24, "medium": 20, "hard": 16}


@pytest.mark.thorough
@pytest.mark.parametrize("task", suite_tasks("all"), ids=lambda task: task.id)
def test_losing_a_facet_fails_its_tests_and_no_general_one(task, failed_facets):
    assert failed_facets(task, task.code) == set()
    facets = {test.facet for test in task.tests} - {""}
    assert facets >= EDITS.get(task.entry_point, {}).keys()
    assert facets
    for facet in facets:
        assert failed_facets(task, *losing(task, facet)) & {facet, ""} == {facet}, facet


@pytest.mark.thorough
def test_generated_code_gives_the_values_that_its_operations_compute(failed_facets):
    assert [task.id for task in GENERATED if failed_facets(task, task.code)] == []
    used = {feature for task in GENERATED for feature in task.features}
    assert used >= {operation.name for operation in (*TRANSFORMS, *AGGREGATES)}


@pytest.mark.thorough
def test_generated_tests_catch_a_dropped_line_and_a_lost_facet(failed_facets):
    for task in GENERATED[:60]:
        lines = task.code.split("\n")
        for place in range(1, len(lines)):
            kept = [*lines[:place], *lines[place + 1 :], "    return numbers"]
            assert failed_facets(task, "\n".join(kept)), (task.id, place)
        for facet in {test.facet for test in task.tests} & COMMON_LOSSES.keys():
            assert facet in failed_facets(task, *losing(task, facet)), (task.id, facet)


@pytest.mark.thorough
def test_generated_tests_catch_a_parameter_that_is_off_by_one(failed_facets):
    tasks = [task for task in generated_tasks(60, seed=0, operations=1) if task.id[-1].isdigit()]
    assert len(tasks) > 40
    for task, by in product(tasks, (-1, 1)):
        assert failed_facets(task, task.code.replace(task.id[-1], f"({task.id[-1]} + {by})")), (
            task.id
        )


def test_a_generated_text_names_every_constant_of_its_code():
    for task in GENERATED:
        for stage in task.id.removeprefix("generated/").split("-"):
            if stage[-1].isdigit():
                assert f" {stage[-1]}" in task.text
                assert int(stage[-1]) in {
                    node.value for node in ast.walk(ast.parse(task.code)) if hasattr(node, "kind")
                }


def test_a_seed_fixes_the_tasks_and_a_smaller_count_is_a_prefix():
    assert generated_tasks(20, seed=3, operations=4) == GENERATED[:20]
    other = generated_tasks(20, seed=4, operations=4)
    assert len({task.id for task in other} & {task.id for task in GENERATED[:20]}) < 5
    assert len({task.code for task in GENERATED}) == len(GENERATED)


def test_asking_for_more_tasks_than_exist_says_so():
    with pytest.raises(BadRequestError, match=r"only \d+ different tasks"):
        generated_tasks(500, seed=0, operations=1)
