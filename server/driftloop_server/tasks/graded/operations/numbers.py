"""Defines the operations on integers."""

import operator
from typing import Any

from driftloop_server.tasks.graded.operation import NUMBER, Operation, accumulating, natural


def _of_one(name: str, *definition: Any, **forms: Any) -> Operation:
    return Operation(name, (NUMBER,), NUMBER, *definition, **forms)


def _of_two(name: str, *definition: Any, **forms: Any) -> Operation:
    return Operation(name, (NUMBER, NUMBER), NUMBER, *definition, **forms)


def _choosing(condition: str, first: str, second: str) -> str:
    return f"if {condition}:\n    {{r}} = {first}\nelse:\n    {{r}} = {second}"


def _digit_sum(number: int) -> int:
    if number == 0:
        return 0
    return number % 10 + _digit_sum(natural(number) // 10)


# These are also applied to each number of a list.
ON_EACH = (
    _of_one("add", "{a} plus {k}", "add {k} to {a}", "{a} + {k}", operator.add, range(1, 21)),
    _of_one(
        "subtract",
        "{a} minus {k}",
        "subtract {k} from {a}",
        "{a} - {k}",
        operator.sub,
        range(1, 16),
    ),
    _of_one(
        "multiply", "{a} times {k}", "multiply {a} by {k}", "{a} * {k}", operator.mul, range(2, 13)
    ),
    _of_one("square", "{a} squared", "multiply {a} by itself", "{a} ** 2", lambda a: a * a),
    _of_one("negate", "{a} with its sign flipped", "flip the sign of {a}", "-{a}", operator.neg),
    _of_one(
        "absolute",
        "the absolute value of {a}",
        "take the absolute value of {a}",
        "abs({a})",
        lambda a: max(a, -a),
        loop=_choosing("{a} < 0", "-{a}", "{a}"),
    ),
    _of_one(
        "quotient",
        "{a} divided by {k} and rounded down",
        "divide {a} by {k} and round down",
        "{a} // {k}",
        lambda a, k: divmod(natural(a), k)[0],
        range(2, 7),
    ),
    _of_one(
        "remainder",
        "the remainder of {a} divided by {k}",
        "find the remainder when {a} is divided by {k}",
        "{a} % {k}",
        lambda a, k: divmod(natural(a), k)[1],
        range(3, 11),
    ),
    _of_one(
        "at_most",
        "the smaller of {a} and {k}",
        "compare {a} with {k} and take the smaller",
        "min({a}, {k})",
        lambda a, k: sorted([a, k])[0],
        range(8, 17),
        loop=_choosing("{a} > {k}", "{k}", "{a}"),
    ),
    _of_one(
        "at_least",
        "the larger of {a} and {k}",
        "compare {a} with {k} and take the larger",
        "max({a}, {k})",
        lambda a, k: sorted([a, k])[1],
        range(4, 13),
        loop=_choosing("{a} < {k}", "{k}", "{a}"),
    ),
)
OPERATIONS = (
    *ON_EACH,
    _of_one(
        "subtract_from",
        "{k} minus {a}",
        "subtract {a} from {k}",
        "{k} - {a}",
        lambda a, k: -a + k,
        (10, 12, 15, 20, 25, 30, 40, 50, 60, 100),
    ),
    _of_one(
        "distance",
        "the absolute difference of {a} and {k}",
        "find how far {a} is from {k}, ignoring the sign",
        "abs({a} - {k})",
        lambda a, k: max(a, k) - min(a, k),
        range(6, 16),
        loop=_choosing("{a} > {k}", "{a} - {k}", "{k} - {a}"),
    ),
    _of_one(
        "digit_sum",
        "the sum of the digits of {a}",
        "add up the digits of {a}",
        "sum(int(c) for c in str({a}))",
        lambda a: _digit_sum(natural(a)),
        functional="sum(map(int, str({a})))",
        loop=accumulating("0", "c in str({a})", "{r} += int(c)"),
    ),
    _of_two("sum", "{a} plus {b}", "add {a} and {b}", "{a} + {b}", operator.add),
    _of_two("difference", "{a} minus {b}", "subtract {b} from {a}", "{a} - {b}", operator.sub),
    _of_two("product", "{a} times {b}", "multiply {a} by {b}", "{a} * {b}", operator.mul),
    _of_two(
        "larger",
        "the larger of {a} and {b}",
        "compare {a} with {b} and take the larger",
        "max({a}, {b})",
        lambda a, b: sorted([a, b])[1],
        loop=_choosing("{a} > {b}", "{a}", "{b}"),
    ),
    _of_two(
        "smaller",
        "the smaller of {a} and {b}",
        "compare {a} with {b} and take the smaller",
        "min({a}, {b})",
        lambda a, b: sorted([a, b])[0],
        loop=_choosing("{a} < {b}", "{a}", "{b}"),
    ),
    _of_two(
        "gap",
        "the absolute difference of {a} and {b}",
        "find how far {a} is from {b}, ignoring the sign",
        "abs({a} - {b})",
        lambda a, b: max(a, b) - min(a, b),
        loop=_choosing("{a} > {b}", "{a} - {b}", "{b} - {a}"),
    ),
)
