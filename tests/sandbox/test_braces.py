"""Values from the other languages: C++'s untyped braces, and booleans that are not numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Braces, Value

B = Braces


def verdicts(a, b, tolerances=(None, 1e-6), strict=False):
    a, b = Value(a, strict_booleans=strict), Value(b)
    return {x.matches(y, tolerance) for x, y in ((a, b), (b, a)) for tolerance in tolerances}


@pytest.mark.parametrize(
    ("braces", "other", "same"),
    [
        (B([1, 2]), [1, 2], True),
        (B([1, 2]), [2, 1], False),
        (B([1, 2]), [1, 2, 3], False),
        (B([2, 1]), {1, 2}, True),
        (B([1, 1]), {1, 2}, False),
        (B([1, 2]), B([2, 1]), False),
        (B([B(["b", 1]), B(["a", 2])]), {"a": 2, "b": 1}, True),
        (B([B(["b", 2]), B(["a", 1])]), {"a": 2, "b": 1}, False),
        (B([B(["a", 2]), B(["a", 2])]), {"a": 2, "b": 1}, False),
        (B(["ab"]), {"a": "b"}, False),
        (B([B([B([2, 1])])]), {(frozenset({1, 2}),)}, True),
        (B(["a"]), "a", False),
        (B([1]), 1, False),
        *((B(), empty, True) for empty in ([], set(), {}, "", B())),
        *((B(), other, False) for other in ([0], None, 0)),
        ([{"k": B([2, 1])}], [{"k": {1, 2}}], True),
        (B(range(5000, 0, -1)), set(range(1, 5001)), True),
    ],
)
def test_braces_match_what_they_could_initialize(braces, other, same):
    assert verdicts(braces, other) == verdicts(braces, other, strict=True) == {same}


@pytest.mark.parametrize("other", [[[0.1 + 1e-8, 1]], {0.1 + 1e-8: 1}, {0.1: 1 + 1e-8}])
def test_braces_get_the_tolerance_only_when_there_is_one(other):
    assert verdicts(B([B([0.1, 1])]), other, [1e-6]) == {True}
    assert verdicts(B([B([0.1, 1])]), other, [None]) == {False}


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {x}, lambda x: {x: x}])
def test_a_strict_boolean_is_no_number(wrap):
    assert verdicts(wrap(True), wrap(1)) == verdicts(wrap(True), wrap(True), strict=True) == {True}
    assert verdicts(wrap(True), wrap(1), strict=True) == {False}
    assert verdicts(wrap(0.0), wrap(False), strict=True) == {False}


KEYS = st.integers(-3, 3) | st.text("ab", min_size=1, max_size=2)
DATA = st.recursive(
    KEYS,
    lambda inner: st.lists(inner) | st.sets(KEYS) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@given(DATA, st.randoms(use_true_random=False))
def test_any_value_matches_its_literal_and_not_a_longer_one(data, random):
    def literal(part):
        if isinstance(part, int | str):
            return part
        members = [literal(each) for each in (part.items() if isinstance(part, dict) else part)]
        if isinstance(part, set | dict):
            random.shuffle(members)
        return B(members)

    assert verdicts(literal([data]), [data]) == {True}
    assert verdicts(literal([data, 0]), [data]) == {False}


def test_braces_are_shown_as_braces():
    assert str(Value(B([1, B(["a"])]))) == "{1, {'a'}}"
