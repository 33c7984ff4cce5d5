"""The generator: how it draws, what its tests catch, and how its tasks are known again."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise, product

import pytest

from driftloop_server.core.errors import BadRequestError
from driftloop_server.tasks.generator.choosing_tests import choose_tests
from driftloop_server.tasks.generator.code import Form, write_python
from driftloop_server.tasks.generator.composing import DIFFICULTIES, LEVELS, compose
from driftloop_server.tasks.generator.drawing import GRADED_ID, graded_tasks, pipeline_tasks
from driftloop_server.tasks.generator.function import OperationUse
from driftloop_server.tasks.generator.operations import BY_NAME, EASY, OPERATIONS
from driftloop_server.tasks.generator.pipelines import PIPELINE_OPERATIONS
from driftloop_server.tasks.generator.splits import Split
from driftloop_server.tasks.generator.text import Register, describe
from driftloop_server.tasks.origin import Origin, find_origin, task_operations


@cache
def easy_tasks():
    return graded_tasks(1000, 0, 1)


@cache
def pipelines():
    return pipeline_tasks(150, 3, 4)


def function_of(task):
    difficulty, first, number = GRADED_ID.fullmatch(task.id).groups()
    return compose(int(difficulty), BY_NAME[first], int(number, 16)).function


def failed_facets(task, code):
    """Returns the facets of the tests that the code fails, with "" for a plain test."""
    exec(code, scope := {})  # our own code, not a model's
    failed = set()
    for test in task.tests:
        try:
            if repr(eval(f"process({test.input})", scope)) != test.output:
                failed.add(test.facet)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            failed.add(test.facet)
    return failed


def effective_operations(tasks):
    uses = Counter(name for task in tasks for name in task.features)
    return 1 / sum((count / uses.total()) ** 2 for count in uses.values())


def test_every_operation_has_a_name_and_words_of_its_own():
    assert len(BY_NAME) == len(OPERATIONS)
    for field in ("phrase", "instruction"):
        assert len({(getattr(each, field), each.takes) for each in OPERATIONS}) == len(OPERATIONS)
    for each in OPERATIONS:
        for words in (each.phrase, each.instruction):
            assert ("{k" in words) == bool(each.parameters), each.name
            assert ("{a}" in words, "{b}" in words) == (True, len(each.takes) == 2), each.name


def test_easy_tasks_use_their_operations_in_turn():
    tasks = easy_tasks()
    assert len({task.features for task in tasks[:150]}) == 150
    assert effective_operations(tasks) > 140
    uses = Counter(task.features for task in tasks)
    assert sum(count >= max(uses.values()) - 1 for count in uses.values()) >= 130


@pytest.mark.parametrize("difficulty", [2, 3, 4, 6])
def test_harder_tasks_are_balanced_too(difficulty):
    assert effective_operations(graded_tasks(100, 0, difficulty)) >= 99


def test_pipelines_use_their_operations_in_turn():
    assert effective_operations(pipelines()) > 0.95 * len(PIPELINE_OPERATIONS)
    assert {len(task.features) for task in pipelines()} == {1, 2, 3, 4}


@pytest.mark.thorough
def test_forms_and_registers_are_crossed_with_each_other_and_with_operations():
    tasks = easy_tasks()
    styles = [(origin.form, origin.register) for origin in map(find_origin, tasks)]
    for count, slack in ((24, 0), (100, 1), (150, 1), (1000, 8)):
        found = Counter(styles[:count])
        assert found.keys() == set(product(Form, Register))
        assert max(found.values()) - min(found.values()) <= slack
    for side, kinds in enumerate((Form, Register)):
        found = Counter((t.features, style[side]) for t, style in zip(tasks, styles, strict=True))
        for features in {task.features for task in tasks}:
            counts = [found[features, kind] for kind in kinds]
            assert max(counts) - min(counts) <= 1


def test_a_fixed_form_and_register_change_nothing_else():
    fixed = graded_tasks(30, 0, 1, form=Form.LOOP, register=Register.PROSE)
    assert [(t.id, t.tests) for t in fixed] == [(t.id, t.tests) for t in easy_tasks()[:30]]
    assert {find_origin(task).form for task in fixed} == {"loop"}


@pytest.mark.parametrize("count", [4, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_every_form_of_a_task_passes_its_tests(difficulty, count):
    tasks = graded_tasks(count, 1, difficulty)
    assert len({task.id for task in tasks}) == count
    assert effective_operations(tasks) >= min(count, 100)
    for task in tasks:
        function = function_of(task)
        for form in Form:
            assert not failed_facets(task, write_python(function, form)), (task.id, form)
        assert len({describe(function, register) for register in Register}) == 3
    assert all(find_origin(task).is_complete for task in tasks[:100])


@pytest.mark.thorough
def test_an_easy_tasks_tests_tell_it_from_every_other_easy_function():
    rivals = [
        OperationUse(each, tuple(range(len(each.takes))), k)
        for each in EASY
        for k in each.parameters or [None]
    ]
    alike = []
    for task in easy_tasks():
        own = function_of(task).steps[0].use
        cases = [(eval(f"[{test.input}]"), eval(test.output)) for test in task.tests]
        for rival in (each for each in rivals if each.operation.takes == own.operation.takes):
            if rival != own and all(rival.value(given) == result for given, result in cases):
                alike.append((task.id, rival.operation.name, rival.k))
    assert alike == []


def test_every_easy_task_has_facets_and_each_facet_is_in_many():
    facets = [{test.facet for test in task.tests} - {""} for task in easy_tasks()]
    assert all(facets)
    assert min(Counter(facet for of_task in facets for facet in of_task).values()) >= 20


@pytest.mark.parametrize(
    ("name", "k", "body", "facet"),
    [
        ("double_above", 12, "n * 2 if n >= 12 else n", "boundaries"),
        ("remove_prefix", "new_", "text.replace('new_', '')", "one end only"),
        ("add", 8, "abs(n) + 8", "negative numbers"),
        ("add", 8, "n and n + 8", "zero"),
        ("append_text", "!", "text.lower() + '!'", "case kept"),
        ("append_text", "!", "text and text + '!'", "empty input"),
        ("append_text", "!", "text.strip() + '!'", "spaces"),
    ],
)
def test_a_program_that_loses_one_facet_fails_that_alone(name, k, body, facet):
    draft = compose(1, BY_NAME[name], BY_NAME[name].parameters.index(k))
    task = replace(easy_tasks()[0], tests=choose_tests(draft))
    header = write_python(draft.function, Form.LOOP).splitlines()[0]
    assert failed_facets(task, f"{header}\n    return {body}") == {facet}


def test_the_tests_of_a_pipeline_catch_a_dropped_line_a_wrong_number_and_a_lost_facet():
    losses = {
        "order kept": "sorted(numbers)",
        "duplicates kept": "list(dict.fromkeys(numbers))",
        "negative numbers": "list(map(abs, numbers))",
        "empty input": "numbers or 1 / 0",
    }
    caught, lost = Counter(), set()
    for task in pipelines():
        assert not failed_facets(task, task.code)
        header, *lines = task.code.split("\n")
        for place in range(len(lines)):
            kept = [header, *lines[:place], *lines[place + 1 :], "    return numbers"]
            assert failed_facets(task, "\n".join(kept)), (task.id, place)
        for facet in {test.facet for test in task.tests} & losses.keys():
            losing = "\n".join([header, f"    numbers = {losses[facet]}", *lines])
            assert facet in failed_facets(task, losing), (task.id, facet)
            lost.add(facet)
        for k, by in product(re.findall(r"\d", task.id), (-1, 1)):
            assert f" {k}" in task.text
            wrong = task.code.replace(k, f"({k} + {by})")
            caught[bool(failed_facets(task, wrong))] += 1
    assert lost == losses.keys()
    assert caught[True] > 0.9 * caught.total()  # some are the same function, as after "keep even"


def test_the_dial_runs_from_one_line_to_long_programs_with_branches_and_reused_values():
    sets = [graded_tasks(6, 0, level, form=Form.COMPREHENSION) for level in (1, 4, 7, 10)]
    lines = [max(task.code.count("\n    ") for task in tasks) for tasks in sets]
    assert lines[0] == 1
    assert all(fewer < more for fewer, more in pairwise(lines))
    assert sum("; otherwise " in task.text for task in sets[-1]) > 3
    assert any("No step changes an earlier value" in task.text for task in sets[-1])


@pytest.mark.parametrize(
    "generate",
    [
        lambda seed, split: graded_tasks(150, seed, 1, split=split, form=Form.LOOP),
        lambda seed, split: pipeline_tasks(25, seed, 2, split=split),
    ],
)
def test_no_seed_brings_a_held_out_function_into_training(generate):
    training, held_out = (
        {task.code for seed in range(2) for task in generate(seed, split)}
        for split in (Split.TRAINING, Split.HELD_OUT)
    )
    assert not training & held_out


def test_a_pilot_has_tasks_of_its_own():
    pilot = graded_tasks(100, 0, 1, split=Split.PILOT)
    assert not {task.id for task in pilot} & {task.id for task in easy_tasks()}


def test_a_seed_keeps_giving_the_same_tasks_and_a_smaller_count_their_start():
    tasks = [task for level in DIFFICULTIES for task in graded_tasks(4, 7, level)]
    every = [*tasks, *easy_tasks(), *pipelines()]
    content = repr([(task.id, task.text, task.code, task.tests) for task in every])
    assert hashlib.sha256(content.encode()).hexdigest()[:16] == "8a03757220005f50"
    assert graded_tasks(20, 0, 1) == easy_tasks()[:20] != graded_tasks(20, 1, 1)
    assert pipeline_tasks(20, 3, 4) == pipelines()[:20] != pipeline_tasks(20, 4, 4)


@pytest.mark.parametrize("make", [lambda: graded_tasks(1, 0, 4), lambda: pipeline_tasks(1, 0, 3)])
def test_an_edited_task_is_not_known_to_settle_every_call(make):
    [task] = make()
    assert find_origin(task).is_complete
    assert find_origin(replace(task, text=task.text[: len(task.text) // 2])) == Origin()
    other = replace(task.tests[0], input="[123]")
    assert find_origin(replace(task, tests=(*task.tests, other))) == Origin()


@pytest.mark.parametrize(
    "id_",
    [
        "generated/d1/629f6fbe",
        "generated/above5-negate",
        "generated/d1/add-ffffff",
        "generated/d1/ascending-0",
        "generated/d1/unknown-0",
        "generated/list/",
        "generated/list/total-size",
        "generated/list/each_add99",
    ],
)
def test_an_earlier_or_made_up_id_names_no_task(id_):
    assert find_origin(replace(easy_tasks()[0], id=id_)) == Origin()


def test_earlier_tasks_still_share_their_operations_and_not_their_families():
    features = "filters", "at_most", "maps", "negate"
    assert task_operations("generated/at_most5-negate", features) == ("at_most", "negate")
    assert task_operations("generated/d2/629f6fbe", ("add", "square")) == ("add", "square")
    assert task_operations("mine/negate", features) == features


@pytest.mark.slow
@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_a_level_has_as_many_tasks_as_a_verdict_may_ask_for(level):
    most = LEVELS[level].most_tasks
    assert len({task.id for task in graded_tasks(most, 3, level)}) == most


@pytest.mark.thorough
def test_asking_for_more_tasks_than_exist_says_so():
    with pytest.raises(BadRequestError, match=r"only 3\d\d different tasks were found at diff"):
        graded_tasks(1000, 0, 1, split=Split.HELD_OUT)
    with pytest.raises(BadRequestError, match=r"only \d\d different tasks"):
        pipeline_tasks(500, 0, 1)
