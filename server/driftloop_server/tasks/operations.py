"""Defines the operations that generated tasks are composed of. Each acts on a list of integers.

An operation is given three times: in words, in code, and as a function that computes the expected
values. A study runs the code against those values, so a mistake in either sets the task aside.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any

Action = Callable[[list[int], int], Any]


@dataclass(frozen=True)
class Operation:
    """An operation is one step of a generated task, in whose words and code `{k}` is a parameter.

    Each near miss is the operation with one facet lost.
    """

    features: tuple[str, ...]
    wordings: tuple[str, ...]
    code: str
    apply: Action
    parameters: range = range(1)
    near_misses: Mapping[str, Action] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.features[-1]


def _filter(
    name: str,
    kept: str,
    dropped: str,
    condition: str,
    keeps: Callable[[int, int], bool],
    parameters: range = range(1),
    near_misses: Mapping[str, Action] | None = None,
) -> Operation:
    return Operation(
        ("filters", name),
        (
            f"keep only the numbers that are {kept}",
            f"select the values that are {kept}",
            f"remove every number that is {dropped}",
        ),
        f"[n for n in numbers if {condition}]",
        lambda xs, k: [x for x in xs if keeps(x, k)],
        parameters,
        near_misses or {},
    )


def _map(
    name: str,
    wordings: tuple[str, ...],
    expression: str,
    change: Callable[[int, int], int],
    parameters: range = range(1),
) -> Operation:
    return Operation(
        ("maps", name),
        wordings,
        f"[{expression} for n in numbers]",
        lambda xs, k: [change(x, k) for x in xs],
        parameters,
    )


def _first_of_each(numbers: list[int]) -> list[int]:
    return [number for place, number in enumerate(numbers) if number not in numbers[:place]]


_SMALL = range(2, 10)

TRANSFORMS = (
    _filter("even", "even", "odd", "n % 2 == 0", lambda x, _: not x & 1),
    _filter("odd", "odd", "even", "n % 2 == 1", lambda x, _: bool(x & 1)),
    _filter(
        "multiple",
        "divisible by {k}",
        "not a multiple of {k}",
        "n % {k} == 0",
        lambda x, k: x // k * k == x,
        range(3, 6),
    ),
    _filter(
        "above",
        "greater than {k}",
        "less than or equal to {k}",
        "n > {k}",
        lambda x, k: k < x,
        range(10),
        {"boundaries": lambda xs, k: [x for x in xs if x >= k]},
    ),
    _filter(
        "at_most",
        "at most {k}",
        "greater than {k}",
        "n <= {k}",
        lambda x, k: k >= x,
        range(10),
        {"boundaries": lambda xs, k: [x for x in xs if x < k]},
    ),
    _map(
        "square",
        ("square each number", "replace every number with its square"),
        "n * n",
        lambda x, _: x**2,
    ),
    _map(
        "absolute",
        ("take the absolute value of each number", "drop the sign of every number"),
        "abs(n)",
        lambda x, _: max(x, -x),
    ),
    _map("negate", ("negate each number", "flip the sign of every number"), "-n", lambda x, _: -x),
    _map(
        "add",
        ("add {k} to each number", "increase every value by {k}"),
        "n + {k}",
        lambda x, k: k + x,
        _SMALL,
    ),
    _map(
        "subtract",
        ("subtract {k} from each number", "decrease every value by {k}"),
        "n - {k}",
        lambda x, k: -k + x,
        _SMALL,
    ),
    _map(
        "multiply",
        ("multiply each number by {k}", "scale every value by a factor of {k}"),
        "n * {k}",
        lambda x, k: k * x,
        _SMALL,
    ),
    Operation(
        ("reorders", "ascending"),
        ("sort the numbers from smallest to largest", "put the values in increasing order"),
        "sorted(numbers)",
        lambda xs, _: sorted(xs),
    ),
    Operation(
        ("reorders", "descending"),
        ("sort the numbers from largest to smallest", "put the values in decreasing order"),
        "sorted(numbers, reverse=True)",
        lambda xs, _: sorted(xs)[::-1],
    ),
    Operation(
        ("reorders", "reverse"),
        ("reverse the order of the numbers", "turn the list back to front"),
        "numbers[::-1]",
        lambda xs, _: list(reversed(xs)),
    ),
    Operation(
        ("deduplicates", "distinct"),
        (
            "remove duplicates, keeping the first of each",
            "drop every number that has already appeared",
        ),
        "list(dict.fromkeys(numbers))",
        lambda xs, _: _first_of_each(xs),
        near_misses={"first duplicate wins": lambda xs, _: _first_of_each(xs[::-1])[::-1]},
    ),
    Operation(
        ("deduplicates", "collapse"),
        (
            "replace each run of equal neighbours with one copy",
            "drop every number that equals the one just before it",
        ),
        "[n for i, n in enumerate(numbers) if i == 0 or n != numbers[i - 1]]",
        lambda xs, _: [x for x, _run in groupby(xs)],
        near_misses={"distant repeats": lambda xs, _: _first_of_each(xs)},
    ),
    Operation(
        ("slices", "take"),
        ("keep only the first {k} numbers", "cut the list off after {k} values"),
        "numbers[:{k}]",
        lambda xs, k: [x for place, x in enumerate(xs) if place < k],
        range(2, 6),
        {"boundaries": lambda xs, k: xs[:k] if len(xs) >= k else []},
    ),
    Operation(
        ("slices", "skip"),
        ("drop the first {k} numbers", "skip {k} values at the start"),
        "numbers[{k}:]",
        lambda xs, k: [x for place, x in enumerate(xs) if place >= k],
        range(2, 5),
        {"boundaries": lambda xs, k: xs[k:] or xs},
    ),
    Operation(
        ("accumulates", "running_total"),
        (
            "replace the numbers with their running totals",
            "replace each value with the sum of the values up to and including it",
        ),
        "[sum(numbers[:i + 1]) for i in range(len(numbers))]",
        lambda xs, _: list(accumulate(xs)),
    ),
)

AGGREGATES = (
    Operation(
        ("aggregates", "sum"),
        ("return the sum of the numbers", "return the total of the values"),
        "sum(numbers)",
        lambda xs, _: sum(xs),
    ),
    Operation(
        ("aggregates", "count"),
        ("return how many numbers there are", "return the count of the values"),
        "len(numbers)",
        lambda xs, _: len(xs),
    ),
    Operation(
        ("aggregates", "largest"),
        (
            "return the largest number, or None if there is none",
            "return the maximum, or None if the list is empty",
        ),
        "max(numbers, default=None)",
        lambda xs, _: max(xs) if xs else None,
    ),
    Operation(
        ("aggregates", "smallest"),
        (
            "return the smallest number, or None if there is none",
            "return the minimum, or None if the list is empty",
        ),
        "min(numbers, default=None)",
        lambda xs, _: min(xs) if xs else None,
    ),
)
