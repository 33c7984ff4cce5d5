"""Defines small state machines, which read a sequence and keep one integer as their state."""

from collections.abc import Sequence
from typing import NamedTuple

from driftloop_server.tasks.generator.operation import (
    LIST,
    NUMBER,
    PAIRS,
    TEXT,
    WORDS,
    Operation,
    Parameter,
    ValueKind,
)

_ITEMS = {LIST: "number", TEXT: "character", WORDS: "string", PAIRS: "pair"}


class _Transition(NamedTuple):
    """In a transition's code, `{s}` is the state and `v` is the item that is read."""

    condition: str
    then: str
    otherwise: str


def _machine(
    name: str,
    kind: ValueKind,
    rule: str,
    transition: _Transition,
    parameters: Sequence[Parameter] = (),
) -> Operation:
    condition, then, otherwise = (part.replace("{s}", "{r}") for part in transition)
    change = f"{then} if {condition} else {otherwise}".replace("{r}", "s")
    folded = f"reduce(lambda s, v: {change}, {{a}}, 0)"  # no usual comprehension keeps a state
    reading = f"for each {_ITEMS[kind]} of {{a}} in turn"
    return Operation(
        name=name,
        takes=(kind,),
        gives=NUMBER,
        phrase=f"the final value of a counter that starts at 0 and changes {reading} ({rule})",
        instruction=f"start a counter at 0, change it {reading} ({rule}), and take its final value",
        expression=folded,
        parameters=parameters,
        allows_empty=True,
        functional=folded,
        loop=(
            f"{{r}} = 0\nfor v in {{a}}:\n    if {condition}:\n        {{r}} = {then}\n"
            f"    else:\n        {{r}} = {otherwise}"
        ),
    )


MACHINES = (
    _machine(
        "parity_walk",
        LIST,
        "an even number is added to the counter, and an odd one is subtracted from it",
        _Transition("v % 2 == 0", "{s} + v", "{s} - v"),
    ),
    _machine(
        "reset_on_large",
        LIST,
        "a number greater than {k} sets the counter back to 0, and any other is added to it",
        _Transition("v > {k}", "0", "{s} + v"),
        range(10, 18),
    ),
    _machine(
        "thermostat",
        LIST,
        "the number is added while the counter is less than {k}, and subtracted when it is not",
        _Transition("{s} < {k}", "{s} + v", "{s} - v"),
        range(8, 21),
    ),
    _machine(
        "overflow",
        LIST,
        "the number is added, unless that would take the counter above {k}, which sets it back "
        "to 0",
        _Transition("{s} + v > {k}", "0", "{s} + v"),
        range(18, 31),
    ),
    _machine(
        "follow",
        LIST,
        "a number greater than the counter replaces it, and any other lowers it by 1",
        _Transition("v > {s}", "v", "{s} - 1"),
    ),
    _machine(
        "state_parity",
        LIST,
        "the number is added if the counter is even, and the counter is doubled if it is odd",
        _Transition("{s} % 2 == 0", "{s} + v", "{s} * 2"),
    ),
    _machine(
        "vowel_walk",
        TEXT,
        "a lowercase a, e, i, o or u adds {k}, and any other character subtracts 1",
        _Transition("v in 'aeiou'", "{s} + {k}", "{s} - 1"),
        range(2, 7),
    ),
    _machine(
        "since_letter",
        TEXT,
        "a lowercase {k!r} sets the counter back to 0, and any other character adds 1",
        _Transition("v == {k!r}", "0", "{s} + 1"),
        "aeor",
    ),
    _machine(
        "line_width",
        WORDS,
        "the string's length is added, unless that would take the counter above {k}, in which "
        "case the length replaces it",
        _Transition("{s} + len(v) > {k}", "len(v)", "{s} + len(v)"),
        range(9, 16),
    ),
    _machine(
        "ledger",
        PAIRS,
        "the pair's second number is added if its first is greater than the counter, and "
        "otherwise subtracted",
        _Transition("v[0] > {s}", "{s} + v[1]", "{s} - v[1]"),
    ),
)
