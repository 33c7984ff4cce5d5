"""The built-in tasks: references pass, and tests catch what they claim."""

import tomllib
from collections import Counter
from pathlib import Path

import pytest

from driftloop_sandbox import Sandbox, Status
from driftloop_server.execution.prepared_tests import unchecked_tests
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
