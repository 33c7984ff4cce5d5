"""Sorts the generator's operations into families, and chooses each family's calls.

The operations of a family take the same arguments and give different answers. No donor's answer
begins with the character that any receiver's answer begins with. So a state that carries only the
donor's own answer, or its first token, favours none of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from os.path import commonprefix
from random import Random
from typing import NamedTuple

from driftloop_server.tasks.generator.function import Arguments, OperationUse
from driftloop_server.tasks.generator.inputs import random_arguments
from driftloop_server.tasks.generator.operation import (
    LIST,
    NUMBER,
    TEXT,
    WORDS,
    Operation,
    Parameter,
    ValueKind,
)
from driftloop_server.tasks.generator.operations import OPERATIONS
from driftloop_server.tasks.generator.operations.machines import MACHINES

FAMILY_SIZE = 4
CHANCE = 1 / FAMILY_SIZE
DONOR_CALLS = 2
_FEWEST_RECEIVERS = 6
_MOST_RECEIVERS = 10
# For each kind of answer, the most characters that two rivals may begin with. Each costs a row.
_MOST_SHARED = {NUMBER: 1, TEXT: 5, LIST: 0}
_ARGUMENT_KINDS = {NUMBER, TEXT, LIST, WORDS}
_PARAMETERS = 4  # an operation's first, which are its smallest
_DRAWN_ARGUMENTS = 160
_MOST_FAILURES = 20  # in a row


class Example(NamedTuple):
    """An example has the answer of each operation of a family. A list's lacks its first bracket."""

    arguments: Arguments
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Family:
    uses: Sequence[OperationUse]
    donor_calls: Sequence[Example]
    receivers: Sequence[Example]


@lru_cache(maxsize=4)
def generated_families(seed: int) -> Sequence[Family]:
    """Returns all the families that were found, with the briefest first.

    No operation is in two of them.
    """
    by_signature: dict[tuple[ValueKind, ...], list[Operation]] = {}
    for operation in filter(_is_eligible, OPERATIONS):
        by_signature.setdefault((*operation.takes, operation.gives), []).append(operation)
    random = Random(f"transplant/{seed}")
    found = (family for alike in by_signature.values() for family in _find_families(random, alike))
    return tuple(sorted(found, key=lambda family: sum(map(_count_characters, family.uses))))


def shared_start(one: str, other: str) -> str:
    return commonprefix([one, other])  # noqa: RUF071


def _count_characters(use: OperationUse) -> int:
    """Counts both sources, so that a choice by length favours neither.

    One state can carry only a simple function, and a brief one is likelier to be simple.
    """
    return len(use.operation.phrase) + len(use.operation.expression)


def _is_eligible(operation: Operation) -> bool:
    # One that is applied to each item would count its operation twice.
    is_single = not operation.name.startswith("each_") and operation not in MACHINES
    return is_single and {*operation.takes} <= _ARGUMENT_KINDS and operation.gives in _MOST_SHARED


def _find_families(random: Random, operations: Sequence[Operation]) -> Iterator[Family]:
    """Yields families of operations that have one signature. An operation may fit in none."""
    takes = operations[0].takes
    drawn = (tuple(_draw(random, kind) for kind in takes) for _ in range(_DRAWN_ARGUMENTS))
    inputs = list({repr(arguments): arguments for arguments in drawn}.values())
    uses = [
        OperationUse(operation, tuple(range(len(takes))), k)
        for operation in operations
        for k in _list_parameters(operation)
    ]
    answers = {use: [_answer(use, arguments) for arguments in inputs] for use in uses}
    failures = 0
    while failures < _MOST_FAILURES and uses:
        uses.sort(key=lambda use: _count_characters(use) * random.uniform(1, 3))
        if family := _grow_family(random, uses, inputs, answers):
            yield family
            taken = {use.operation for use in family.uses}
            uses = [use for use in uses if use.operation not in taken]
            failures = 0
        else:
            failures += 1


def _list_parameters(operation: Operation) -> Sequence[Parameter | None]:
    return operation.parameters[:_PARAMETERS] if operation.parameters else [None]


def _grow_family(
    random: Random,
    uses: Sequence[OperationUse],
    inputs: Sequence[Arguments],
    answers: dict[OperationUse, list[str]],
) -> Family | None:
    """Draws the donors' calls, and adds each use in turn that leaves enough receivers."""
    lent = random.sample(range(len(inputs)), DONOR_CALLS)
    members: list[OperationUse] = []
    asked = list(range(len(inputs)))

    def example(place: int, uses: Sequence[OperationUse]) -> Example:
        return Example(inputs[place], tuple(answers[use][place] for use in uses))

    for use in uses:
        if any(use.operation is member.operation for member in members):
            continue
        grown = [*members, use]
        donated = [answer for place in lent for answer in example(place, grown).answers]
        if not all(donated):
            continue
        initials = {answer[0].lower() for answer in donated}
        most_shared = _MOST_SHARED[use.operation.gives]
        fitting = [at for at in asked if _fits(example(at, grown).answers, initials, most_shared)]
        if (
            len({answers[use][place] for place in fitting}) > 1
            and len(fitting) >= _FEWEST_RECEIVERS
        ):
            members, asked = grown, fitting
        if len(members) == FAMILY_SIZE:
            receivers = _choose_receivers([example(place, members) for place in asked])
            return Family(members, [example(place, members) for place in lent], receivers)
    return None


def _fits(answers: Sequence[str], donors_initials: set[str], most_shared: int) -> bool:
    if not all(answer and answer[0].lower() not in donors_initials for answer in answers):
        return False
    *earlier, last = answers
    return all(
        answer != last and len(shared_start(answer, last)) <= most_shared for answer in earlier
    )


def _choose_receivers(fitting: Sequence[Example]) -> list[Example]:
    """Prefers those whose answers are new, and then those whose answers part early."""
    first_with = {example.answers: example for example in reversed(fitting)}

    def rank(example: Example) -> tuple[bool, int]:
        shared = sum(len(shared_start(*pair)) for pair in combinations(example.answers, 2))
        return first_with[example.answers] is not example, shared

    return sorted(fitting, key=rank)[:_MOST_RECEIVERS]


def _answer(use: OperationUse, arguments: Arguments) -> str:
    """Returns the answer as it is printed, or nothing if the call does not show the operation."""
    value = use.value(arguments)
    is_unchanged = value == arguments[0] and use.operation.takes != (NUMBER, NUMBER)
    if is_unchanged or value in (None, []):
        return ""
    return str(value)[1:] if use.operation.gives is LIST else str(value)


def _draw(random: Random, kind: ValueKind) -> object:
    """Draws an argument. Numbers are small, so that they take few tokens and little arithmetic."""
    if kind is NUMBER:
        return random.randint(1, random.choice([12, 40]))
    if kind is LIST:
        return random.sample(range(1, 10), random.randint(3, 4))
    return random_arguments(random, [kind], longest=4)[0]
