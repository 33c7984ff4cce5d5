"""Defines the conditions on which functions branch and lists are filtered."""

from collections.abc import Callable, Sequence

from driftloop_server.tasks.graded.operation import (
    LIST,
    NUMBER,
    TEXT,
    TRUTH,
    WORDS,
    Operation,
    Parameter,
    ValueKind,
)


def _condition(
    name: str,
    kind: ValueKind,
    phrase: str,
    expression: str,
    holds: Callable[..., bool],
    parameters: Sequence[Parameter] = (),
) -> Operation:
    return Operation(name, (kind,), TRUTH, phrase, "", expression, holds, parameters)


ON_NUMBERS = (
    _condition("even", NUMBER, "even", "{a} % 2 == 0", lambda a: not a & 1),
    _condition("odd", NUMBER, "odd", "{a} % 2 == 1", lambda a: bool(a & 1)),
    _condition("above", NUMBER, "greater than {k}", "{a} > {k}", int.__gt__, range(2, 14)),
    _condition("below", NUMBER, "less than {k}", "{a} < {k}", int.__lt__, range(5, 17)),
    _condition(
        "multiple", NUMBER, "divisible by {k}", "{a} % {k} == 0", lambda a, k: not a % k, (3, 4)
    ),
)
ON_STRINGS = (
    _condition(
        "long",
        TEXT,
        "longer than {k} characters",
        "len({a}) > {k}",
        lambda a, k: bool(a[k:]),
        range(3, 7),
    ),
    _condition(
        "short",
        TEXT,
        "shorter than {k} characters",
        "len({a}) < {k}",
        lambda a, k: not a[k - 1 :],
        range(4, 8),
    ),
    _condition(
        "has_letter",
        TEXT,
        "spelled with at least one lowercase {k!r}",
        "{k!r} in {a}",
        str.__contains__,
        "aeort",
    ),
)
CONDITIONS = (
    *ON_NUMBERS,
    *ON_STRINGS,
    *(
        _condition(
            "many",
            kind,
            "longer than {k} items",
            "len({a}) > {k}",
            lambda a, k: bool(a[k:]),
            range(2, 8),
        )
        for kind in (LIST, WORDS)
    ),
)
