"""Composes a function of some difficulty, from its first operation and a number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from driftloop_server.core.limits import LIMITS
from driftloop_server.tasks.generator.draft import Draft, start_draft
from driftloop_server.tasks.generator.function import FunctionStep, GeneratedFunction, OperationUse
from driftloop_server.tasks.generator.operation import (
    LIST,
    NUMBER,
    TEXT,
    Operation,
    Parameter,
    ValueKind,
)
from driftloop_server.tasks.generator.operations import CONDITIONS, EASY, OPERATIONS

_TRIES_A_STEP = 30
_TRIES_A_BRANCH = 12
_BRANCH_CHANCE = 0.25
_FURTHER_ARGUMENT_CHANCE = 0.25
_NUMBERS = 16**6
_SCALARS = NUMBER, TEXT
_HARDER = tuple(operation for operation in OPERATIONS if operation not in EASY)


@dataclass(frozen=True)
class Level:
    """A level says what functions of one difficulty are made of.

    Attributes:
        firsts: The operations that a function may start with.
        operations: Those of its other steps.
        longest: The most items in a list that it is given.
        most_tasks: How many tasks that differ in behaviour it is known to have.
    """

    steps: int
    firsts: Sequence[Operation] = _HARDER
    operations: Sequence[Operation] = OPERATIONS
    longest: int = 5
    branches: bool = False
    most_tasks: int = LIMITS["tasks"]

    @cached_property
    def taking(self) -> dict[ValueKind, list[Operation]]:
        return {
            kind: [each for each in self.operations if kind in each.takes] for kind in ValueKind
        }

    def count_numbers(self, first: Operation) -> int:
        """Says how many functions may start with the operation. They are numbered from 0."""
        return _NUMBERS if self.steps > 1 else len(first.parameters) or 1


LEVELS = {
    1: Level(1, EASY, most_tasks=1700),
    2: Level(2, tuple(each for each in EASY if each.gives in _SCALARS), EASY),
    3: Level(1, most_tasks=1200),
    4: Level(2),
    5: Level(3, longest=6, branches=True),
    6: Level(4, longest=6, branches=True),
    7: Level(6, longest=7, branches=True),
    8: Level(9, longest=8, branches=True),
    9: Level(14, longest=9, branches=True),
    10: Level(24, longest=10, branches=True),
}
DIFFICULTIES = range(min(LEVELS), max(LEVELS) + 1)


def compose(difficulty: int, first: Operation, number: int) -> Draft | None:
    """Returns the function that starts with `first` and has this number. Some numbers have none."""
    level = LEVELS[difficulty]
    random = Random(f"{difficulty}/{first.name}/{number}")
    k = first.parameters[number % len(first.parameters)] if first.parameters else None
    use = OperationUse(first, tuple(range(len(first.takes))), k)
    takes = first.takes
    if level.branches and len(takes) == 1 and random.random() < _FURTHER_ARGUMENT_CHANCE:
        takes += (random.choice([NUMBER, NUMBER, TEXT, LIST]),)
    draft = start_draft(random, takes, use, level.longest)
    while draft and len(draft.function.steps) < level.steps:
        draft = _add_step(random, draft, level)
    if draft and draft.can_be_asked and not _unused(draft.function):
        return draft
    return None


def random_parameter(random: Random, operation: Operation) -> Parameter | None:
    return random.choice(operation.parameters) if operation.parameters else None


def _add_step(random: Random, draft: Draft, level: Level) -> Draft | None:
    wants_branch = level.branches and random.random() < _BRANCH_CHANCE
    for attempt in range(_TRIES_A_STEP):
        step = _random_step(
            random, draft.function, level, wants_branch and attempt < _TRIES_A_BRANCH
        )
        if step and (longer := draft.extend(step)):
            return longer
    return None


def _random_step(
    random: Random, function: GeneratedFunction, level: Level, is_branch: bool
) -> FunctionStep | None:
    kinds = function.kinds
    latest = len(kinds) - 1
    steps_left = level.steps - len(function.steps)
    fitting = level.taking[kinds[latest]]
    unused = _unused(function)
    if unused and random.random() < len(unused) / steps_left:
        wanted = Counter([kinds[latest], kinds[min(unused)]])
        fitting = [
            each for each in fitting if len(each.takes) > 1 and Counter(each.takes) == wanted
        ]
    elif kinds[latest] not in _SCALARS and random.random() > 3 / steps_left:
        # Few operations lead back from a number, so a long function would have little else.
        fitting = [each for each in fitting if each.gives is not NUMBER]
    if not fitting:
        return None
    use = _random_use(random, random.choice(fitting), function, latest)
    if not use:
        return None
    if not is_branch:
        return FunctionStep(use)
    alike = [operation for operation in fitting if operation.gives is use.operation.gives]
    otherwise = _random_use(random, random.choice(alike), function, latest)
    tested = random.randrange(len(kinds))
    conditions = [each for each in CONDITIONS if each.takes[0] is kinds[tested]]
    if not otherwise:
        return None
    return FunctionStep(
        use, _random_use(random, random.choice(conditions), function, tested), otherwise
    )


def _random_use(
    random: Random, operation: Operation, function: GeneratedFunction, on: int
) -> OperationUse | None:
    """Gives the operation the value at `on`, and for a second operand an earlier value."""
    operands = [on] * len(operation.takes)
    if len(operands) == 2:
        kinds = function.kinds
        slot = random.choice([n for n in (0, 1) if operation.takes[1 - n] is kinds[on]])
        places = [n for n, kind in enumerate(kinds) if kind is operation.takes[slot] and n != on]
        if not places:
            return None
        operands[slot] = random.choice(sorted(_unused(function) & set(places)) or places)
    return OperationUse(operation, tuple(operands), random_parameter(random, operation))


def _unused(function: GeneratedFunction) -> set[int]:
    unused = set(range(len(function.takes)))
    for step in function.steps:
        if not (unused := unused - step.operands):
            break
    return unused
