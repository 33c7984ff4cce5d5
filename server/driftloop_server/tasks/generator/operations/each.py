"""Turns an operation on one item into operations on the items of a list."""

from collections.abc import Iterator
from functools import partial

from driftloop_server.tasks.generator.operation import LIST, NUMBER, WORDS, Operation, ValueKind


def mapped(one: Operation) -> Operation:
    kind, noun = _list_kind_and_noun(one)
    item = one.expression.replace("{a}", "v")
    phrase = one.phrase.replace("{a}", f"that {noun}")
    return Operation(
        name=f"each_{one.name}",
        takes=(kind,),
        gives=kind,
        phrase=f"{{a}} with each {noun} replaced by {phrase}",
        instruction=f"replace each {noun} in {{a}} with {phrase}",
        expression=f"[{item} for v in {{a}}]",
        parameters=one.parameters,
        functional=f"list(map(lambda v: {item}, {{a}}))",
        loop=f"{{r}} = []\nfor v in {{a}}:\n    {{r}}.append({item})",
        settled=_settled_for_each(one),
        allows_empty=True,
        # What the words leave open for a number is nearly always one below 1.
        inputs="[abs(v) + 1 for v in a]" if kind is LIST and one.settled else "",
    )


def selecting(condition: Operation) -> Iterator[Operation]:
    """Yields the operations that keep, count and add up the items that meet the condition."""
    kind, noun = _list_kind_and_noun(condition)
    test = condition.expression.replace("{a}", "v")
    those = f"the {noun}s in {{a}} that are {condition.phrase}"
    for_those = f"for v in {{a}}:\n    if {test}:\n        "
    operation = partial(
        Operation,
        takes=(kind,),
        parameters=condition.parameters,
        settled=_settled_for_each(condition),
        allows_empty=True,
    )
    yield operation(
        name=f"keep_{condition.name}",
        gives=kind,
        phrase=f"the list of {those}, in their order",
        instruction=f"keep only {those}, in their order",
        expression=f"[v for v in {{a}} if {test}]",
        functional=f"list(filter(lambda v: {test}, {{a}}))",
        loop=f"{{r}} = []\n{for_those}{{r}}.append(v)",
    )
    yield operation(
        name=f"count_{condition.name}",
        gives=NUMBER,
        phrase=f"the count of {those}",
        instruction=f"count {those}",
        expression=f"sum(1 for v in {{a}} if {test})",
        functional=f"len(list(filter(lambda v: {test}, {{a}})))",
        loop=f"{{r}} = 0\n{for_those}{{r}} += 1",
    )
    if kind is LIST:
        yield operation(
            name=f"total_{condition.name}",
            gives=NUMBER,
            phrase=f"the sum of {those}",
            instruction=f"add up {those}",
            expression=f"sum(v for v in {{a}} if {test})",
            functional=f"sum(filter(lambda v: {test}, {{a}}))",
            loop=f"{{r}} = 0\n{for_those}{{r}} += v",
        )


def _list_kind_and_noun(one: Operation) -> tuple[ValueKind, str]:
    return (LIST, "number") if one.takes == (NUMBER,) else (WORDS, "string")


def _settled_for_each(one: Operation) -> str:
    return "" if one.precondition == "True" else f"all({one.precondition} for a in a)"
