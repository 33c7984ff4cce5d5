"""Chooses a function's tests: some plain ones, one for each facet, and any that a miss needs."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from driftloop_server.core.task import Test
from driftloop_server.tasks.generator.draft import Draft
from driftloop_server.tasks.generator.function import GeneratedFunction, Row
from driftloop_server.tasks.generator.inputs import fixed_inputs
from driftloop_server.tasks.generator.near_misses import NearMiss, near_misses, single_steps
from driftloop_server.tasks.generator.operation import (
    DICTIONARY,
    LIST,
    NUMBER,
    PAIRS,
    TEXT,
    WORDS,
    ValueKind,
)

_PLAIN_TESTS = 8
_TRIES_A_FACET = 4
_Change = Callable[[Any], Any]


class _InputFacet(NamedTuple):
    """This says how a first argument of some kind comes to have a facet, and how it loses it.

    With a `lose`, an input counts only if the result depends on what is lost.
    """

    gain: _Change
    lose: _Change | None = None


_INPUT_FACETS: Mapping[str, Mapping[ValueKind, _InputFacet]] = {
    "empty input": dict.fromkeys(
        (TEXT, LIST, WORDS, DICTIONARY, PAIRS), _InputFacet(lambda a: type(a)())
    ),
    "single item": dict.fromkeys((TEXT, LIST, WORDS, PAIRS), _InputFacet(lambda a: a[:1])),
    "zero": {NUMBER: _InputFacet(lambda _: 0), LIST: _InputFacet(lambda a: [a[0], 0, *a[2:]])},
    "negative numbers": {
        NUMBER: _InputFacet(lambda a: -abs(a), abs),
        LIST: _InputFacet(lambda a: [-abs(a[0]), *a[1:]], lambda a: list(map(abs, a))),
    },
    "large numbers": {NUMBER: _InputFacet(lambda a: abs(a) + 100)},
    "spaces": {TEXT: _InputFacet(lambda a: f"{a[:2]} {a[2:]} ")},
    "case kept": {
        TEXT: _InputFacet(str.upper, str.lower),
        WORDS: _InputFacet(lambda a: [a[0].upper(), *a[1:]], lambda a: list(map(str.lower, a))),
    },
    "duplicates kept": dict.fromkeys(
        (LIST, WORDS, PAIRS),
        _InputFacet(lambda a: [*a[:-1], a[0]], lambda a: list(dict.fromkeys(a))),
    ),
    "order kept": dict.fromkeys((LIST, WORDS, PAIRS), _InputFacet(list, sorted)),
}


def choose_tests(draft: Draft) -> tuple[Test, ...]:
    function = draft.function
    count = len(function.takes)
    chosen: dict[str, tuple[Row, str]] = {}  # by input, with the facet

    def written(row: Row) -> str:
        return ", ".join(map(repr, row[:count]))

    def is_free(row: Row) -> bool:
        return written(row) not in chosen

    misses = list(near_misses(function))
    rows = [*draft.rows, *_rows_near_parameters(draft)]
    candidates = list(_facet_rows(draft))
    for miss in (miss for miss in misses if miss.facet):
        candidates.append((miss.facet, _exposing_rows(miss, function, rows)))
    facets = set[str]()
    for facet, showing in candidates:
        if facet not in facets and (row := next(filter(is_free, showing), None)):
            facets.add(facet)
            chosen[written(row)] = row, facet
    varied = {repr(row[-1]): row for row in reversed(draft.rows) if is_free(row)}
    plain = sorted(varied.values(), key=lambda row: _count_oddities(row, count))[:_PLAIN_TESTS]
    chosen = {written(row): (row, "") for row in plain} | chosen
    for miss in misses:
        if found := miss.find_exposing(function, [*(row for row, _ in chosen.values()), *rows]):
            chosen.setdefault(written(found[0]), (found[0], ""))
    if len(function.steps) == 1:
        for row in _rows_against_rivals(draft, [row for row, _ in chosen.values()]):
            chosen[written(row)] = row, ""
    return tuple(Test(given, repr(row[-1]), facet) for given, (row, facet) in chosen.items())


def _exposing_rows(
    miss: NearMiss, function: GeneratedFunction, rows: Sequence[Row]
) -> Iterator[Row]:
    return (row for row in rows if miss.find_exposing(function, [row]))


def _rows_against_rivals(draft: Draft, chosen: Sequence[Row]) -> list[Row]:
    """Returns the further rows that tell a function of one step from every other such function."""
    function = draft.function
    own = function.steps[0].use
    rivals = single_steps(function.takes, own.operation.gives)
    for row in chosen:
        rivals = [rival for rival in rivals if rival.value(row) == row[-1]]
    added: list[Row] = []
    for rival in rivals:
        if (rival.operation.name, rival.k) == (own.operation.name, own.k):
            continue
        if all(rival.value(row) == row[-1] for row in added):
            rows = chain(
                draft.rows, filter(None, map(function.values, fixed_inputs(function.takes)))
            )
            added += islice((row for row in rows if rival.value(row) != row[-1]), 1)
    return added


def _facet_rows(draft: Draft) -> Iterator[tuple[str, Iterable[Row]]]:
    """Yields each facet of the inputs and results, with rows that show it."""
    function, rows = draft.function, draft.rows
    for facet, by_kind in _INPUT_FACETS.items():
        if function.takes[0] in by_kind:
            yield facet, _rows_with(by_kind[function.takes[0]], draft)
    if len(function.takes) == 2 and function.takes[0] is function.takes[1]:
        swapped = ((row, function.result(row[1::-1])) for row in rows)
        yield "argument order", (row for row, other in swapped if other not in (None, row[-1]))
    first = function.steps[0].use
    is_searched = isinstance(first.k, str) and re.search(r"\bk\b", first.operation.inputs)
    if is_searched and function.takes[0] in (TEXT, DICTIONARY):
        yield "no match", (row for row in rows if first.k not in row[0])
    if function.takes[0] is NUMBER:  # at an end of the range that the text allows
        beside = ((row, [row[0] + by, *row[1:]]) for row in rows for by in (1, -1))
        yield "range ends", (row for row, other in beside if first.value(other) is None)
    yield "empty result", (row for row in rows if row[-1] in ("", [], {}))


def _rows_with(facet: _InputFacet, draft: Draft) -> Iterator[Row]:
    function = draft.function
    for first, *others in (row[: len(function.takes)] for row in draft.rows[:_TRIES_A_FACET]):
        given = facet.gain(first)
        row = function.values([given, *others])
        if not row:
            continue
        if not facet.lose or function.result([facet.lose(given), *others]) not in (None, row[-1]):
            yield row


def _rows_near_parameters(draft: Draft) -> Iterator[Row]:
    """Yields rows whose first argument is, or holds, a number next to the first parameters."""
    function = draft.function
    first, *others = draft.rows[0][: len(function.takes)]
    if function.takes[0] not in (NUMBER, LIST):
        return
    parameters = (step.use.k for step in function.steps[:2])
    for number in (k + by for k in parameters if isinstance(k, int) for by in (0, -1, 1)):
        given = number if function.takes[0] is NUMBER else [number, *first[1:]]
        if row := function.values([given, *others]):
            yield row


def _count_oddities(row: Row, count: int) -> int:
    """Counts what makes a row a poor plain test, such as a facet that has a test of its own."""
    first, result = row[0], row[-1]
    oddities = 2 * (result in row[:count]) + 2 * (not result)
    if isinstance(first, list):
        oddities += len(set(first)) < len(first)
        oddities += any(isinstance(item, int) and item <= 0 for item in first)
    return int(oddities)
