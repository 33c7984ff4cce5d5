"""Generates a set of tasks at one difficulty, no two of which behave alike."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice
from random import Random

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task, Test
from driftloop_server.languages import language_named
from driftloop_server.tasks.graded.code import ENTRY_POINT, Form
from driftloop_server.tasks.graded.composing import LEVELS, composed
from driftloop_server.tasks.graded.function import Arguments, GeneratedFunction
from driftloop_server.tasks.graded.inputs import random_arguments
from driftloop_server.tasks.graded.operation import ValueKind
from driftloop_server.tasks.graded.other_languages import available_forms, write_code_and_tests
from driftloop_server.tasks.graded.text import Register, describe
from driftloop_server.tasks.splits import Split, assign_split

DIFFICULTIES = range(min(LEVELS), max(LEVELS) + 1)
ID = re.compile(r"generated/d([1-9]|10)/([0-9a-f]{8})")
_MAX_REJECTIONS = 1500  # in a row, which only happens when nearly every function is used


def graded_tasks(
    count: int,
    seed: int,
    difficulty: int,
    *,
    split: Split | None = None,
    form: Form | None = None,
    register: Register | None = None,
    language: str = DEFAULT_LANGUAGE,
) -> list[Task]:
    """Returns `count` tasks. A smaller count gives the start of the same sequence.

    They take the forms and the registers in turn, unless one is given. Every language gets the same
    functions and texts.
    """
    require_within("tasks", count, "the number of tasks")
    if count < 1 or difficulty not in DIFFICULTIES:
        raise BadRequestError(
            f"the generator needs a `count` of at least 1, and a `difficulty` "
            f"from 1 to {max(LEVELS)}"
        )
    target = language_named(language)
    forms = available_forms(target)
    if form and form not in forms:
        raise BadRequestError(f"the forms of {target.title} are {', '.join(forms)}")
    found = _functions(seed, difficulty, {split} if split else set(Split) - {Split.PILOT})
    in_turn = [each if each in forms else Form.FUNCTIONAL for each in Form]
    styles = zip(cycle([form] if form else in_turn), cycle([register] if register else Register))
    tasks = []
    drawn = zip(islice(found, count), styles, strict=False)
    for (number, function, tests), (its_form, its_register) in drawn:
        code, its_tests = write_code_and_tests(target, function, tests, its_form)
        tasks.append(
            Task(
                id=f"generated/d{difficulty}/{number:08x}",
                text=describe(function, its_register),
                code=code,
                entry_point=ENTRY_POINT,
                tests=its_tests,
                features=function.operations,
                language=language,
            )
        )
    if len(tasks) < count:
        raise BadRequestError(
            f"only {len(tasks)} different tasks were found at difficulty {difficulty}. Ask for "
            "fewer, or for a higher difficulty"
        )
    return tasks


def _functions(
    seed: int, difficulty: int, splits: set[Split]
) -> Iterator[tuple[int, GeneratedFunction, list[Test]]]:
    random = Random(seed)
    seen: set[str] = set()
    rejections = 0
    while rejections < _MAX_REJECTIONS:
        rejections += 1
        checkpoint()
        number = random.getrandbits(32)
        found = composed(difficulty, number)
        if not found:
            continue
        function, tests = found
        # By behaviour, so that two ways to compute the same thing fall in the same split.
        behaviour = repr([function.result(each) for each in _fixed_inputs(function.takes)])
        if behaviour not in seen and assign_split(behaviour) in splits:
            seen.add(behaviour)
            rejections = 0
            yield number, function, tests


@cache
def _fixed_inputs(kinds: tuple[ValueKind, ...]) -> list[Arguments]:
    random = Random(0)
    return [random_arguments(random, kinds, longest=4 + n % 7) for n in range(28)]
