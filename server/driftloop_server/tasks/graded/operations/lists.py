"""Defines the operations on lists of integers."""

import heapq
import math
from collections import Counter
from itertools import accumulate, pairwise
from typing import Any

from driftloop_server.tasks.graded.operation import (
    LIST,
    NUMBER,
    Operation,
    accumulating,
    collecting,
    longer_than,
    require,
)
from driftloop_server.tasks.graded.operations import conditions, each, numbers


def _to_list(name: str, *definition: Any, **forms: Any) -> Operation:
    return Operation(name, (LIST,), LIST, *definition, **forms)


def _to_number(name: str, *definition: Any, **forms: Any) -> Operation:
    return Operation(name, (LIST,), NUMBER, *definition, **forms)


def _sums(first: list[int], second: list[int]) -> list[int]:
    require(len(first) == len(second))
    return list(map(sum, zip(first, second, strict=True)))


OPERATIONS = (
    *map(each.mapped, numbers.ON_EACH),
    *map(each.filtered, conditions.ON_NUMBERS),
    *map(each.counted, conditions.ON_NUMBERS),
    _to_list(
        "ascending",
        "{a} sorted from smallest to largest",
        "sort {a} from smallest to largest",
        "sorted({a})",
        lambda a: heapq.nsmallest(len(a), a),
        loop="{r} = list({a})\n{r}.sort()",
    ),
    _to_list(
        "descending",
        "{a} sorted from largest to smallest",
        "sort {a} from largest to smallest",
        "sorted({a}, reverse=True)",
        lambda a: sorted(a)[::-1],
        functional="sorted({a}, key=lambda v: -v)",
        loop="{r} = list({a})\n{r}.sort()\n{r}.reverse()",
    ),
    _to_list(
        "reverse",
        "{a} in reverse order",
        "reverse the order of {a}",
        "{a}[::-1]",
        lambda a: [*reversed(a)],
        functional="list(reversed({a}))",
        loop=accumulating("[]", "v in {a}", "{r}.insert(0, v)"),
    ),
    _to_list(
        "unique",
        "{a} with only the first occurrence of each number",
        "keep only the first occurrence of each number in {a}",
        "[v for i, v in enumerate({a}) if v not in {a}[:i]]",
        lambda a: list(Counter(a)),
        functional="list(dict.fromkeys({a}))",
        loop=collecting("v", "v in {a}", "v not in {r}"),
    ),
    _to_list(
        "take",
        "the list of the first {k} numbers of {a}",
        "keep only the first {k} numbers of {a}",
        "{a}[:{k}]",
        lambda a, k: longer_than(k - 1, a)[:k],
        range(2, 6),
        loop=collecting("{a}[i]", "i in range({k})"),
    ),
    _to_list(
        "skip",
        "{a} without its first {k} numbers",
        "remove the first {k} numbers from {a}",
        "{a}[{k}:]",
        lambda a, k: longer_than(k, a)[k - len(a) :],
        range(2, 4),
        loop=collecting("{a}[i]", "i in range({k}, len({a}))"),
    ),
    _to_list(
        "rotate",
        "{a} with its first number moved to the end",
        "move the first number of {a} to the end",
        "{a}[1:] + {a}[:1]",
        lambda a: [*a, a[0]][1:],
        loop="{r} = list({a})\n{r}.append({r}.pop(0))",
    ),
    _to_list(
        "running_total",
        "the list of the running totals of {a}",
        "replace each number in {a} with the sum of all the numbers up to and including it",
        "[sum({a}[:i + 1]) for i in range(len({a}))]",
        lambda a: [*accumulate(a)],
        functional="list(accumulate({a}))",
        loop=collecting("v + {r}[-1] if {r} else v", "v in {a}"),
    ),
    _to_list(
        "changes",
        "the list of each number of {a} minus the one before it, from the second on",
        "list each number of {a} minus the one before it, from the second on",
        "[q - p for p, q in zip({a}, {a}[1:])]",
        lambda a: [q - p for p, q in pairwise(a)],
        functional="list(map(lambda p, q: q - p, {a}, {a}[1:]))",
        loop=collecting("{a}[i] - {a}[i - 1]", "i in range(1, len({a}))"),
    ),
    _to_number(
        "total",
        "the sum of {a}",
        "add up the numbers in {a}",
        "sum({a})",
        lambda a: round(math.fsum(a)),
        functional="reduce(lambda s, v: s + v, {a})",
        loop=accumulating("0", "v in {a}", "{r} += v"),
    ),
    _to_number(
        "size",
        "the length of {a}",
        "count the numbers in {a}",
        "len({a})",
        len,
        loop=accumulating("0", "v in {a}", "{r} += 1"),
    ),
    _to_number(
        "largest",
        "the largest number in {a}",
        "find the largest number in {a}",
        "max({a})",
        lambda a: sorted(a)[-1],
        functional="reduce(max, {a})",
        loop=accumulating("{a}[0]", "v in {a}", "{r} = v", "v > {r}"),
    ),
    _to_number(
        "smallest",
        "the smallest number in {a}",
        "find the smallest number in {a}",
        "min({a})",
        lambda a: sorted(a)[0],
        functional="reduce(min, {a})",
        loop=accumulating("{a}[0]", "v in {a}", "{r} = v", "v < {r}"),
    ),
    _to_number(
        "first",
        "the first number in {a}",
        "take the first number in {a}",
        "{a}[0]",
        lambda a: next(iter(a)),
    ),
    _to_number(
        "last",
        "the last number in {a}",
        "take the last number in {a}",
        "{a}[-1]",
        lambda a: next(reversed(a)),
    ),
    Operation(
        "shift",
        (LIST, NUMBER),
        LIST,
        "{a} with {b} added to each number",
        "add {b} to each number in {a}",
        "[v + {b} for v in {a}]",
        lambda a, b: list(map(b.__add__, a)),
        functional="list(map(lambda v: v + {b}, {a}))",
        loop=collecting("v + {b}", "v in {a}"),
    ),
    Operation(
        "keep_larger",
        (LIST, NUMBER),
        LIST,
        "the list of the numbers in {a} that are greater than {b}, in their order",
        "keep only the numbers in {a} that are greater than {b}, in their order",
        "[v for v in {a} if v > {b}]",
        lambda a, b: list(filter(b.__lt__, a)),
        functional="list(filter(lambda v: v > {b}, {a}))",
        loop=collecting("v", "v in {a}", "v > {b}"),
    ),
    Operation(
        "append",
        (LIST, NUMBER),
        LIST,
        "{a} with {b} as a further, last item",
        "append {b} to the end of {a}",
        "{a} + [{b}]",
        lambda a, b: [*a, b],
        loop="{r} = list({a})\n{r}.append({b})",
    ),
    Operation(
        "extend",
        (LIST, LIST),
        LIST,
        "the list of the numbers of {a} and then those of {b}",
        "make one list of the numbers of {a} and then those of {b}",
        "{a} + {b}",
        lambda a, b: [*a, *b],
        loop=accumulating("list({a})", "v in {b}", "{r}.append(v)"),
    ),
    Operation(
        "not_in",
        (LIST, LIST),
        LIST,
        "{a} without any number that occurs in {b}",
        "remove from {a} every number that occurs in {b}",
        "[v for v in {a} if v not in {b}]",
        lambda a, b: [v for v in a if not b.count(v)],
        functional="list(filter(lambda v: v not in {b}, {a}))",
        loop=collecting("v", "v in {a}", "v not in {b}"),
    ),
    Operation(
        "add_lists",
        (LIST, LIST),
        LIST,
        "the list of the sums of {a} and {b}, position by position",
        "add {a} and {b} position by position, into a list",
        "[p + q for p, q in zip({a}, {b})]",
        _sums,
        functional="list(map(lambda p, q: p + q, {a}, {b}))",
        loop=collecting("{a}[i] + {b}[i]", "i in range(len({a}))"),
    ),
)
