"""Composes a function step by step, and chooses tests that tell it from slightly wrong ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from random import Random
from typing import Any

from driftloop_server.core.limits import LIMITS
from driftloop_server.core.task import Test
from driftloop_server.tasks.graded.function import (
    Arguments,
    FunctionStep,
    GeneratedFunction,
    OperationUse,
    step_value,
)
from driftloop_server.tasks.graded.inputs import random_arguments
from driftloop_server.tasks.graded.operation import (
    DICTIONARY,
    LIST,
    NUMBER,
    PAIRS,
    TEXT,
    WORDS,
    Operation,
    ValueKind,
)
from driftloop_server.tasks.graded.operations import OPERATIONS, numbers, strings
from driftloop_server.tasks.graded.operations.conditions import CONDITIONS

_INPUTS = 32
_FEWEST_INPUTS = 12
_PLAIN_TESTS = 8
_FEWEST_RESULTS = 3
_TRIES_A_STEP = 30
_BRANCH_CHANCE = 0.3
# A signature that is listed several times is drawn more often.
_SCALARS = [(NUMBER,), (TEXT,)] * 3 + [(NUMBER, NUMBER), (TEXT, TEXT), (TEXT, NUMBER)]
_COLLECTIONS = [(LIST,), (LIST,), (WORDS,), (DICTIONARY,), (PAIRS,)] * 2 + [
    (LIST, NUMBER),
    (LIST, LIST),
    (WORDS, TEXT),
    (DICTIONARY, NUMBER),
    (DICTIONARY, DICTIONARY),
]
_ANY = [*_COLLECTIONS, (NUMBER,), (TEXT,), (LIST, NUMBER, NUMBER), (LIST, TEXT, NUMBER)]
_Row = list[Any]  # one input's arguments, and then the value of each step


@dataclass(frozen=True)
class Level:
    """A level says what functions of one difficulty are made of. `longest` bounds their lists."""

    steps: int
    signatures: Sequence[tuple[ValueKind, ...]]
    operations: Sequence[Operation] = OPERATIONS
    longest: int = 5
    branches: bool = False
    most_tasks: int = LIMITS["tasks"]  # that differ in behaviour


LEVELS = {
    1: Level(1, _SCALARS, numbers.OPERATIONS + strings.OPERATIONS, most_tasks=150),
    2: Level(2, _SCALARS, numbers.OPERATIONS + strings.OPERATIONS, most_tasks=5000),
    3: Level(1, _COLLECTIONS, most_tasks=240),
    4: Level(2, _COLLECTIONS),
    5: Level(3, _ANY, longest=6, branches=True),
    6: Level(4, _ANY, longest=6, branches=True),
    7: Level(6, _ANY, longest=7, branches=True),
    8: Level(9, _ANY, longest=8, branches=True),
    9: Level(14, _ANY, longest=9, branches=True),
    10: Level(24, _ANY, longest=10, branches=True),
}


def composed(difficulty: int, number: int) -> tuple[GeneratedFunction, list[Test]] | None:
    """Returns the function that has this number, with its tests. Some numbers have none."""
    level = LEVELS[difficulty]
    random = Random(f"{difficulty}/{number}")
    function = GeneratedFunction(random.choice(level.signatures))
    rows = [[*random_arguments(random, function.takes, level.longest)] for _ in range(_INPUTS)]
    while len(function.steps) < level.steps:
        steps = (_random_step(random, function, level) for _ in range(_TRIES_A_STEP))
        tries = (_extended(function, step, rows) for step in steps if step)
        extended = next(filter(None, tries), None)
        if not extended:
            return None
        function, rows = extended
    # A question is asked only where its answer is not one of the arguments.
    answers = {repr(row[-1]) for row in rows if row[-1] not in _arguments(function, row)}
    if _unused(function) or len(answers) < _FEWEST_RESULTS:
        return None
    return function, _tests(function, rows)


def _random_step(random: Random, function: GeneratedFunction, level: Level) -> FunctionStep | None:
    kinds = function.kinds
    latest = len(kinds) - 1 if function.steps else 0
    fitting = [operation for operation in level.operations if kinds[latest] in operation.takes]
    unused = _unused(function) - {latest}
    if unused and random.random() < len(unused) / (level.steps - len(function.steps)):
        wanted = Counter([kinds[latest], kinds[min(unused)]])
        fitting = [operation for operation in fitting if Counter(operation.takes) == wanted]
    if not fitting:
        return None
    use = _random_use(random, random.choice(fitting), function, latest)
    if not use:
        return None
    if not (level.branches and random.random() < _BRANCH_CHANCE):
        return FunctionStep(use)
    alike = [operation for operation in fitting if operation.gives is use.operation.gives]
    otherwise = _random_use(random, random.choice(alike), function, latest)
    tested = random.randrange(len(kinds))
    conditions = [each for each in CONDITIONS if each.takes == (kinds[tested],)]
    if not (otherwise and conditions):
        return None
    return FunctionStep(
        use, _random_use(random, random.choice(conditions), function, tested), otherwise
    )


def _random_use(
    random: Random, operation: Operation, function: GeneratedFunction, on: int
) -> OperationUse | None:
    """Gives the operation the value at `on`, and for a second operand an earlier value."""
    kinds = function.kinds
    operands = [on] * len(operation.takes)
    if len(operands) == 2:
        slot = random.choice([n for n in (0, 1) if operation.takes[1 - n] is kinds[on]])
        places = [n for n, kind in enumerate(kinds) if kind is operation.takes[slot] and n != on]
        if not places:
            return None
        operands[slot] = random.choice(sorted(_unused(function) & set(places)) or places)
    k = random.choice(operation.parameters) if operation.parameters else None
    return OperationUse(operation, tuple(operands), k)


def _unused(function: GeneratedFunction) -> set[int]:
    return set(range(len(function.takes))).difference(*(step.operands for step in function.steps))


def _extended(
    function: GeneratedFunction, step: FunctionStep, rows: Sequence[_Row]
) -> tuple[GeneratedFunction, list[_Row]] | None:
    """Adds the step, if the result still varies with the input and every step still matters."""
    with_values = ([*row, step_value(step, row)] for row in rows)
    kept = [row for row in with_values if row[-1] is not None]
    if len(kept) < max(_FEWEST_INPUTS, 0.7 * len(rows)):
        return None
    results = Counter(repr(row[-1]) for row in kept)
    is_repeated = any(all(row[n] == row[-1] for row in kept) for n in range(len(rows[0])))
    if is_repeated or len(results) < _FEWEST_RESULTS or max(results.values()) > 0.6 * len(kept):
        return None
    longer = replace(function, steps=(*function.steps, step))
    if all(_exposing(wrong, kept) is not None for wrong in longer.shortened()):
        return longer, kept
    return None


def _exposing(wrong: GeneratedFunction, rows: Sequence[_Row]) -> _Row | None:
    """Returns the first row on which the wrong function gives another result."""
    results = ((row, wrong.result(_arguments(wrong, row))) for row in rows)
    return next((row for row, result in results if result not in (None, row[-1])), None)


def _tests(function: GeneratedFunction, rows: Sequence[_Row]) -> list[Test]:
    varied = {repr(row[-1]): row for row in rows}.values()
    chosen = sorted(varied, key=lambda row: row[-1] in _arguments(function, row))[:_PLAIN_TESTS]
    for wrong in chain(function.shortened(), function.off_by_one()):
        row = _exposing(wrong, [*chosen, *rows])
        if row and row not in chosen:
            chosen.append(row)
    return [Test(", ".join(map(repr, _arguments(function, row))), repr(row[-1])) for row in chosen]


def _arguments(function: GeneratedFunction, row: _Row) -> Arguments:
    return tuple(row[: len(function.takes)])
