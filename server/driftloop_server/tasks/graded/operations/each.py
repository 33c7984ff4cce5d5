"""Turns an operation on one item into one on each item of a list."""

from driftloop_server.tasks.graded.operation import (
    LIST,
    NUMBER,
    WORDS,
    Operation,
    ValueKind,
    accumulating,
    collecting,
)


def mapped(one: Operation) -> Operation:
    kind, noun = _list_kind_and_noun(one)
    item = one.expression.replace("{a}", "v")
    phrase = one.phrase.replace("{a}", f"that {noun}")
    return Operation(
        f"each_{one.name}",
        (kind,),
        kind,
        f"{{a}} with each {noun} replaced by {phrase}",
        f"replace each {noun} in {{a}} with {phrase}",
        f"[{item} for v in {{a}}]",
        lambda items, *k: [one.apply(each, *k) for each in items],
        one.parameters,
        functional=f"list(map(lambda v: {item}, {{a}}))",
        loop=collecting(item, "v in {a}"),
    )


def filtered(condition: Operation) -> Operation:
    kind, noun = _list_kind_and_noun(condition)
    test = condition.expression.replace("{a}", "v")
    return Operation(
        f"keep_{condition.name}",
        (kind,),
        kind,
        f"the list of the {noun}s in {{a}} that are {condition.phrase}, in their order",
        f"keep only the {noun}s in {{a}} that are {condition.phrase}, in their order",
        f"[v for v in {{a}} if {test}]",
        lambda items, *k: [each for each in items if condition.apply(each, *k)],
        condition.parameters,
        functional=f"list(filter(lambda v: {test}, {{a}}))",
        loop=collecting("v", "v in {a}", test),
    )


def counted(condition: Operation) -> Operation:
    kind, noun = _list_kind_and_noun(condition)
    test = condition.expression.replace("{a}", "v")
    return Operation(
        f"count_{condition.name}",
        (kind,),
        NUMBER,
        f"the count of the {noun}s in {{a}} that are {condition.phrase}",
        f"count the {noun}s in {{a}} that are {condition.phrase}",
        f"sum(1 for v in {{a}} if {test})",
        lambda items, *k: [condition.apply(each, *k) for each in items].count(True),
        condition.parameters,
        functional=f"len(list(filter(lambda v: {test}, {{a}})))",
        loop=accumulating("0", "v in {a}", "{r} += 1", test),
    )


def _list_kind_and_noun(one: Operation) -> tuple[ValueKind, str]:
    return (LIST, "number") if one.takes == (NUMBER,) else (WORDS, "string")
