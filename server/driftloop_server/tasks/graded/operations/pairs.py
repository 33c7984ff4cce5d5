"""Defines the operations on lists of pairs of integers. A pair is a tuple."""

from collections.abc import Callable
from itertools import pairwise, starmap
from operator import add, itemgetter, mul

from driftloop_server.tasks.graded.operation import (
    LIST,
    PAIRS,
    Operation,
    ValueKind,
    collecting,
    require,
    without_ties,
)


def _for_each(
    name: str, gives: ValueKind, phrase: str, item: str, change: Callable[[int, int], object]
) -> Operation:
    return Operation(
        name,
        (PAIRS,),
        gives,
        f"{{a}} with each pair replaced by {phrase}",
        f"replace each pair in {{a}} with {phrase}",
        f"[{item} for p, q in {{a}}]",
        lambda pairs: list(starmap(change, pairs)),
        functional=f"list(starmap(lambda p, q: {item}, {{a}}))",
        loop=collecting(item, "p, q in {a}"),
    )


def _zipped(first: list[int], second: list[int]) -> list[tuple[int, int]]:
    require(len(first) == len(second))
    return [(number, second[place]) for place, number in enumerate(first)]


OPERATIONS = (
    _for_each("firsts", LIST, "its first number", "p", lambda p, _: p),
    _for_each("seconds", LIST, "its second number", "q", lambda _, q: q),
    _for_each("pair_sums", LIST, "the sum of its numbers", "p + q", add),
    _for_each("pair_products", LIST, "the product of its numbers", "p * q", mul),
    _for_each("pair_differences", LIST, "its first number minus its second", "p - q", int.__sub__),
    _for_each(
        "swap", PAIRS, "a tuple of its numbers the other way round", "(q, p)", lambda *p: p[::-1]
    ),
    Operation(
        "keep_rising",
        (PAIRS,),
        PAIRS,
        "{a} with only the pairs whose first number is less than their second",
        "keep only the pairs in {a} whose first number is less than their second",
        "[(p, q) for p, q in {a} if p < q]",
        lambda a: [pair for pair in a if pair[1] > pair[0]],
        functional="list(filter(lambda p: p[0] < p[1], {a}))",
        loop=collecting("(p, q)", "p, q in {a}", "p < q"),
    ),
    Operation(
        "sort_by_second",
        (PAIRS,),
        PAIRS,
        "{a} sorted by the second number of each pair, smallest first",
        "sort {a} by the second number of each pair, smallest first",
        "[(p, q) for q, p in sorted((q, p) for p, q in {a})]",
        lambda a: without_ties(a, itemgetter(1)),
        functional="sorted({a}, key=lambda p: p[1])",
        loop="{r} = list({a})\n{r}.sort(key=lambda p: p[1])",
    ),
    Operation(
        "neighbours",
        (LIST,),
        PAIRS,
        "the list of tuples of each number of {a} and the next, as far as there is a next",
        "list a tuple of each number of {a} and the next, as far as there is a next",
        "[({a}[i], {a}[i + 1]) for i in range(len({a}) - 1)]",
        lambda a: list(pairwise(a)),
        functional="list(zip({a}, {a}[1:]))",
        loop=collecting("({a}[i - 1], {a}[i])", "i in range(1, len({a}))"),
    ),
    Operation(
        "number_items",
        (LIST,),
        PAIRS,
        "{a} with each number replaced by a tuple of its position, counted from 0, and itself",
        "replace each number in {a} with a tuple of its position, counted from 0, and itself",
        "[(i, v) for i, v in enumerate({a})]",
        lambda a: _zipped([*range(len(a))], a),
        functional="list(enumerate({a}))",
        loop=collecting("(i, {a}[i])", "i in range(len({a}))"),
    ),
    Operation(
        "zip",
        (LIST, LIST),
        PAIRS,
        "the list of tuples of a number of {a} and the number of {b} in the same position",
        "list a tuple of each number of {a} and the number of {b} in the same position",
        "[(p, q) for p, q in zip({a}, {b})]",
        _zipped,
        functional="list(zip({a}, {b}))",
        loop=collecting("({a}[i], {b}[i])", "i in range(len({a}))"),
    ),
)
