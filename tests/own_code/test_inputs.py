"""Recorded and grown inputs are of the kind that their examples are."""

import ast
import collections
import datetime
import decimal
import fractions

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.own_code.conditions import conditions_on, known_arguments, unvaried_parameters
from driftloop_server.own_code.examples import find_examples
from driftloop_server.own_code.growing import grown
from driftloop_server.own_code.mutants import make_mutants
from driftloop_server.own_code.reasons import NoInputsError
from driftloop_server.own_code.recorder.writing import Writer

MODULES = {each.__name__: each for each in (collections, datetime, decimal, fractions)}
LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
LEAVES |= (
    st.dates()
    | st.datetimes()
    | st.timedeltas()
    | st.fractions()
    | st.sampled_from([len, str.upper])
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.frozensets(LEAVES) | st.dictionaries(LEAVES, inner)
    ),
    max_leaves=8,
)


def calls_from(source, *examples, text=""):
    [function] = ast.parse(source).body
    tests = grown(function, [function], text, examples, 60, 0)
    return [eval(each, {"candidate": lambda *given, **named: (*given, named)}) for each in tests]


@given(VALUES)
def test_a_recorded_value_reads_back(value):
    assert eval(Writer().write(value), dict(MODULES)) == value


def test_recording_does_not_use_an_iterator_up():
    next(items := iter([1, 2, 3]))
    assert (Writer().write(items), list(items)) == ("iter([2, 3])", [2, 3])
    with pytest.raises(AttributeError):
        Writer().write(object())


def test_grown_inputs_keep_their_types_their_signs_and_an_order_that_is_asked_for():
    calls = calls_from(
        "def f(xs, n, form, flag=False): ...",
        "candidate([1, 4, 9], 2, '%.2f')",
        text="xs is sorted",
    )
    assert len(calls) > 30
    assert all(xs == sorted(xs) and n >= 0 and form == "%.2f" for xs, n, form, _ in calls)
    assert {"flag": True} in [named for *_, named in calls]


def test_type_hints_alone_give_inputs_and_an_unknown_type_gives_none():
    calls = calls_from("def f(a: 'dict[str, list[int]]', b: Literal['x', 'y'] | None): ...")
    assert {b for _, b, _ in calls} == {"x", "y", None}
    assert {type(n) for a, _, _ in calls for numbers in a.values() for n in numbers} == {int}
    with pytest.raises(NoInputsError, match="no values of Connection can be made"):
        calls_from("def f(a: Connection): ...")
    with pytest.raises(NoInputsError, match="a has no type hint"):
        calls_from("def f(a): ...")


def test_an_example_takes_along_only_the_earlier_ones_that_it_depends_on():
    text = ">>> a, b = [1], 2\n>>> c = 3\n>>> a.append(f(1))\n>>> f(a)\n7\n"
    *_, last = find_examples(text)
    assert last == ("a, b = ([1], 2)\na.append(f(1))\nf(a)", "7", False)


def test_each_mutant_has_one_fault_and_none_is_in_a_message_or_a_helper():
    code = "def g():\n    return 1\n"
    code += "def f(a):\n    if a < 2:\n        raise ValueError('low')\n    return g()"
    changes = [
        set(each.splitlines()) - set(code.splitlines()) for each in make_mutants(code, ["f"], 9, 0)
    ]
    assert sorted(line.strip() for [line] in changes) == [
        "if a < 3:",
        "if a <= 2:",
        "if not a < 2:",
        "pass",
        "return",
    ]


@pytest.mark.parametrize(
    ("text", "refused", "allowed"),
    [
        ("`n` must be odd.", "2, 1", "3, 2"),
        ("Works on a positive integer n.", "0, 1", "1, 0"),
        ("Args:\n    n (int): A non-negative count.", "-1, 1", "0, -1"),
        (":param k: The step, must not be zero.", "1, 0", "0, 1"),
        ("Requires 0 <= k <= n.", "2, 3", "3, 3"),
        ("k should be at least 2.", "9, 1", "1, k=2"),
        ("k is between 0 and 1.", "0, 1.5", "7, 0.5"),
        ("n and k must have the same length.", "[1], []", "[1], [2]"),
        ("Sums the integers from n to k.", "5, 4", "4, 4"),
    ],
)
def test_a_condition_is_read_from_the_docstring(text, refused, allowed):
    assert (breaks(text, refused), breaks(text, allowed)) == (True, False)


@pytest.mark.parametrize("text", ["Says whether n is odd.", "Returns 1 if n < k.", "n > k - 1."])
def test_what_only_describes_a_case_is_no_condition(text):
    assert not breaks(text, "2, 2")


@pytest.mark.parametrize(
    "text",
    [
        "Counts down the numbers from n to k.",
        "Returns the distance between n and k.",
        "Returns the change from n to k, in per cent.",
        "Returns the mean of the values between n and k, in either order.",
        "Returns an even n.",
    ],
)
def test_inputs_are_not_narrowed_where_the_text_allows_more(text):
    assert not breaks(text, "5, 4")


def test_a_required_parameter_that_no_test_varies_is_named():
    [function] = ast.parse("def f(n, k, step=1): return n + k").body
    assert unvaried_parameters(["candidate(1, 'a')", "candidate(2, k='a')"], function) == ["k"]
    assert unvaried_parameters(["candidate(1, 'a')", "candidate(2, 'b')"], function) == []


def breaks(text, arguments):
    [function] = ast.parse("def f(n, k): ...").body
    given = known_arguments(f"candidate({arguments})", function)
    return any(each.is_broken_by(given) for each in conditions_on(function, text))
