import re

import pytest

from driftloop_server.core.errors import BadRequestError
from driftloop_server.experiments.probes.features import CONDITIONS, split_into_folds
from driftloop_server.experiments.probes.groups import generated_groups
from driftloop_server.experiments.probes.views import OTHER_WAYS, View
from driftloop_server.tasks.generator.pipelines import PIPELINE_OPERATIONS
from driftloop_server.tasks.origin import find_origin

GROUPS = generated_groups(200, seed=0, operations=3)
ITEMS = [item for group in GROUPS for item in group.items]


def task_operations(item):
    return item.task.features


def test_a_group_differs_in_one_operation_and_each_output_is_right_once():
    assert len(ITEMS) == 200
    for group in GROUPS:
        places = zip(*map(task_operations, group.items), strict=True)
        assert [len(set(place)) for place in places if len(set(place)) > 1] == [4]
        assert len({item.output for item in group.items}) == 4


def test_every_view_in_code_is_the_same_function():
    assert {name for item in ITEMS for name in task_operations(item)} == OTHER_WAYS.keys()
    assert OTHER_WAYS.keys() == {each.name for each in PIPELINE_OPERATIONS}
    for group in GROUPS:
        for item in group.items:
            cases = [(group.input, item.output), *((t.input, t.output) for t in item.task.tests)]
            for view in (View.CODE, View.OTHER_CODE, View.RENAMED):
                exec(item.views[view], scope := {})  # our own code, not a model's
                assert [(x, repr(eval(f"process({x})", scope))) for x, _ in cases] == cases
            assert "numbers" not in item.views[View.RENAMED]
            assert (item.task.text, item.task.code) == (
                item.views[View.TEXT],
                item.views[View.CODE],
            )
    assert all(find_origin(item.task).is_complete for item in ITEMS[:20])


def test_no_composition_is_both_learned_and_tested():
    tested_once = []
    for learned, tested in split_into_folds(len(ITEMS)):
        one, other = (
            {frozenset(task_operations(ITEMS[n])) for n in each} for each in (learned, tested)
        )
        assert not one & other
        assert not {*(learned // 4)} & {*(tested // 4)}
        tested_once += tested.tolist()
    assert sorted(tested_once) == list(range(len(ITEMS)))


@pytest.mark.parametrize("condition", CONDITIONS)
def test_no_wording_is_both_learned_and_tested(condition):
    """A wording is a sentence or a line, whatever its number, that says what is done."""
    frame = r"(Given|Take) a list of integers(,| and) |Then |Next, |numbers = |return "

    def wordings(view):
        shown = (re.sub(r"\d+", "K", item.views[view]) for item in ITEMS)
        parts = (
            part for each in shown for part in re.split(r"\.( |$)|\n|, and then ", each) if part
        )
        said = {re.sub(frame, "", part).strip() for part in parts}
        return said - {"", "def process(numbers):"}

    learned, tested = map(wordings, CONDITIONS[condition])
    assert min(len(learned), len(tested)) > 20
    assert not learned & tested


def test_a_seed_gives_the_same_items_and_a_smaller_count_their_start():
    assert generated_groups(9, 0, 3) == GROUPS[:3] != generated_groups(9, 1, 3)


@pytest.mark.parametrize(
    ("count", "operations", "message"),
    [(1001, 3, "past the limit"), (8, 0, "from 1 to 8"), (200, 1, "Allow more operations")],
)
def test_what_cannot_be_made_is_refused(count, operations, message):
    with pytest.raises(BadRequestError, match=message):
        generated_groups(count, 0, operations)
