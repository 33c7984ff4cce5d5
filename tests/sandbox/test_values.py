import contextlib
import json
import math
from collections import Counter, OrderedDict, deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Call, Status, Value, codec

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**400), 10**400),
    st.floats(allow_nan=False),
    st.complex_numbers(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.fractions(),
    st.decimals(allow_nan=False),
    st.dates(),
    st.timedeltas(),
)
keys = st.recursive(scalars, lambda key: st.tuples(key, key) | st.frozensets(key), max_leaves=4)
values = st.recursive(
    keys | st.sets(keys, max_size=4),
    lambda value: st.one_of(
        st.lists(value),
        st.lists(value).map(tuple),
        st.lists(value).map(deque),
        st.dictionaries(keys, value),
        st.dictionaries(keys, value).map(OrderedDict),
        st.dictionaries(keys, st.integers()).map(Counter),
    ),
    max_leaves=10,
)
tagged_noise = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda part: (
        st.lists(part, max_size=4)
        | st.builds(lambda tag, parts: {tag: parts}, st.sampled_from([*codec._BUILDERS]), part)
    ),
)


def shape(value):
    """The value with its types spelled out, since 1 == 1.0 == True."""
    if isinstance(value, dict):
        return type(value), [(shape(key), shape(member)) for key, member in value.items()]
    if isinstance(value, list | tuple | deque):
        return type(value), [shape(member) for member in value]
    if isinstance(value, set | frozenset):
        return type(value), Counter(repr(type(member)) for member in value), value
    return type(value), value


@pytest.mark.thorough
@given(values)
def test_a_value_crosses_unchanged(value):
    crossed, opaque = codec.decode(codec.encode(value))
    assert (shape(crossed), opaque) == (shape(value), [])
    assert Value(crossed).matches(Value(value))


@pytest.mark.thorough
@given(values, values)
def test_matching_is_symmetric_and_never_stricter_than_equality(first, second):
    matches = Value(first).matches(Value(second))
    assert matches == Value(second).matches(Value(first))
    assert matches or first != second


@given(st.binary() | tagged_noise.map(lambda noise: json.dumps(noise).encode()))
def test_hostile_bytes_give_a_value_that_can_be_shown_or_a_value_error(data):
    with contextlib.suppress(ValueError):
        value = Value(codec.decode(data)[0])
        assert len(str(value)) <= 500
        assert value.matches(Value(object())) is False


@pytest.mark.parametrize(
    ("returned", "expected", "same"),
    [
        ("(1, 2)", "[1, 2]", False),
        ("{3, 1, 2}", "{1, 2, 3}", True),
        ("{(1, 2): b'a', None: 1j}", "{None: 1j, (1, 2): b'a'}", True),
        ("nan", "float('nan')", True),
        ("[nan]", "[0.0]", False),
        ("inf", "1e308", False),
        ("10**5000", "10**5000", True),
        ("10**5000 + 1", "10**5000", False),
        ("10**9 + 1", "10**9", False),
        ("float(2**60)", "2**60 + 1", False),
        ("2.0", "2", True),
        ("{'a': [(0.1 + 0.2,)]}", "{'a': [(0.3,)]}", True),
        ("{0.1 + 0.2, 5}", "{5, 0.3}", True),
        ("[0.30001]", "[0.3]", False),
        ("Counter('aab')", "{'a': 2, 'b': 1}", True),
        ("defaultdict(list, a=[1])", "{'a': [1]}", True),
        ("OrderedDict(a=1, b=2)", "OrderedDict(b=2, a=1)", False),
        ("deque([1])", "[1]", False),
        ("np.int64(3)", "3", True),
        ("np.float32(0.1)", "0.1", True),
        ("np.bool_(True)", "True", True),
        ("np.arange(4).reshape(2, 2)", "[[0, 1], [2, 3]]", True),
        ("np.arange(2)", "[0, 2]", False),
        ("(n for n in [1])", "[1]", False),
        ("'\\ud800'", "'\\ud800'", True),
    ],
)
def test_what_counts_as_the_same(sandbox, returned, expected, same):
    [result] = sandbox.run("def f(x): return x", "f", [Call(returned, expected)])
    if sandbox.isolation.kind == "wasm" and returned.startswith("np."):
        assert result.status is Status.UNAVAILABLE
    else:
        assert result.status is (Status.PASSED if same else Status.WRONG_VALUE), result.detail


def test_without_a_tolerance_it_is_pythons_own_equality():
    assert not Value(0.1 + 0.2).matches(Value(0.3), None)
    assert not Value(math.nan).matches(Value(float("nan")), None)


@pytest.mark.parametrize("source", ["[object()]", "len", "(a := [], a.append(a))[0]"])
def test_what_cannot_cross_is_reported_as_such(sandbox, source):
    [result] = sandbox.run("def f(x): return x", "f", [Call(source, "[]")])
    assert result.status is Status.UNSUPPORTED_VALUE
