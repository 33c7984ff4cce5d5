"""Defines a value that came out of the sandbox, and the rule for when two are the same."""

import cmath
import reprlib
import sys
from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, ValuesView
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from enum import Enum
from typing import Any

from driftloop_sandbox.codec import Stream

DEFAULT_TOLERANCE = 1e-6
_RELATIVE_TOLERANCE = 1e-7
_MAX_LOOSE_MEMBERS = 1000  # pairing members that are only nearly equal takes quadratic time
_MAX_TEXT = 500
_READABLE_TEXT = 80
_IN_ORDER = (list, tuple, deque, ValuesView)


class Braces(list[Any]):
    """Stands for a C++ brace literal, such as `{{"b", 1}, {"a", 2}}`, which has no type.

    It equals a list in order, and a set or a dict (from pairs) in any order. An empty one equals
    any empty container or string.
    """

    def __eq__(self, other: object) -> bool:
        return _same_as_braces(self, other, None)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True, eq=False)
class Value:
    """A value is plain data.

    Attributes:
        data: The value, as Python's types.
        complete: False if a part could not be encoded, and has a stand-in.
        strict_booleans: Whether its booleans differ from numbers, as in every language but Python.
    """

    data: Any
    complete: bool = True
    strict_booleans: bool = False

    def matches(self, other: "Value", tolerance: float | None = DEFAULT_TOLERANCE) -> bool:
        """Compares by `==` if `tolerance` is None, and otherwise by `==` with three allowances.

        Floats at any depth may differ by `tolerance`, or by 1e-7 of their size. NaN equals NaN.
        A numpy array counts as a list. Two integers are always compared exactly. A boolean
        never matches a number if either value has `strict_booleans`.
        """
        try:
            if self.strict_booleans or other.strict_booleans:
                return _equal(_with_truths(self.data), _with_truths(other.data), tolerance)
            return _equal(self.data, other.data, tolerance)
        except (ArithmeticError, RecursionError, TypeError, ValueError):
            return False  # such as the truth of an array, which fails an assert too

    def describe_difference(self, expected: "Value", tolerance: float | None) -> str:
        """Says how it differs. Of values too long to compare by eye, it gives one part."""
        place, mine, other = "", self, expected
        while len(f"{mine}{other}") > _READABLE_TEXT:
            found = next(mine._list_differing_parts(other, tolerance), None)
            if found is None:
                break
            key, mine, other = found
            place += f"[{Value(key)}]"
        difference = f"returned {mine}, expected {other}"
        return f"{difference}, at {place}" if place else difference

    def _list_differing_parts(
        self, other: "Value", tolerance: float | None
    ) -> Iterator[tuple[Any, "Value", "Value"]]:
        a, b = self.data, other.data  # once, since a large value is read from a file
        for key in _list_shared_keys(a, b):
            parts = Value(a[key], True, self.strict_booleans), Value(b[key])
            if not parts[0].matches(parts[1], tolerance):
                yield key, *parts

    def __str__(self) -> str:
        text = _SHORT.repr(self.data)
        return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 3] + "..."


def _list_shared_keys(a: Any, b: Any) -> Iterable[Any]:
    """Lists the keys or indices of two containers of one shape, and nothing for any others."""
    if type(a) is type(b) is dict and a.keys() == b.keys():
        return list(a)
    if type(a) is type(b) and type(a) in (list, tuple) and len(a) == len(b):
        return range(len(a))
    return ()


class _Truth(Enum):
    FALSE = False
    TRUE = True


def _with_truths(data: Any) -> Any:
    """Returns a copy whose booleans are replaced with things that equal no number."""
    kind = type(data)
    if kind is bool:
        return _Truth(data)
    if kind in (list, Braces, tuple, set, frozenset):
        return kind(map(_with_truths, data))
    return dict(map(_with_truths, data.items())) if kind is dict else data


def _equal(a: Any, b: Any, tolerance: float | None) -> bool:
    return bool(a == b) if tolerance is None else _same(a, b, tolerance)


def _same(a: Any, b: Any, tolerance: float) -> bool:
    a, b = _unwrapped(a), _unwrapped(b)
    if isinstance(a, int | float | complex) and isinstance(b, int | float | complex):
        return a == b or _close(a, b, tolerance)
    if type(a) is Braces:
        return _same_as_braces(a, b, tolerance)
    if type(b) is Braces:
        return _same_as_braces(b, a, tolerance)
    if isinstance(a, Stream) and isinstance(b, Stream):
        return _same(a.items, b.items, tolerance)
    if isinstance(a, _IN_ORDER) and type(a) is type(b):
        return len(a) == len(b) and all(_same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return _same_mapping(a, b, tolerance)
    if isinstance(a, AbstractSet) and isinstance(b, AbstractSet):
        return _pair_up([x for x in a if x not in b], [y for y in b if y not in a], tolerance)
    return bool(a == b)


def _unwrapped(value: Any) -> Any:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return value.tolist() if value.size else []  # an empty array can have any number of rows
    return value


def _close(a: complex, b: complex, tolerance: float) -> bool:
    integers = [number for number in (a, b) if isinstance(number, int)]
    if integers:
        # Past 2**53 the subtraction would round the integer, and hide the difference.
        return len(integers) == 1 and abs(integers[0]) < 2**53 and abs(a - b) <= tolerance
    both_nan = cmath.isnan(a) and cmath.isnan(b)
    return both_nan or cmath.isclose(a, b, rel_tol=_RELATIVE_TOLERANCE, abs_tol=tolerance)


def _same_mapping(a: Mapping[Any, Any], b: Mapping[Any, Any], tolerance: float) -> bool:
    if isinstance(a, Counter) and isinstance(b, Counter):
        a, b = ({key: count for key, count in side.items() if count} for side in (a, b))
    if type(a) is type(b) is not dict:  # two OrderedDicts, where order counts
        return _same(list(a.items()), list(b.items()), tolerance)
    return all(_same(a[key], b[key], tolerance) for key in a if key in b) and _pair_up(
        [item for item in a.items() if item[0] not in b],
        [item for item in b.items() if item[0] not in a],
        tolerance,
    )


def _same_as_braces(braces: Braces, other: Any, tolerance: float | None) -> bool:
    if not isinstance(other, Collection) or len(braces) != len(other):
        return False
    if isinstance(other, _IN_ORDER):
        return all(_equal(x, y, tolerance) for x, y in zip(braces, other, strict=True))
    if isinstance(other, Mapping):
        pairs = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in braces)
        return pairs and _same_entries(braces, other, tolerance)
    if isinstance(other, AbstractSet):
        return _same_entries([(member, None) for member in braces], dict.fromkeys(other), tolerance)
    return not braces


def _same_entries(pairs: list[Any], mapping: Mapping[Any, Any], tolerance: float | None) -> bool:
    """Looks up the keys that can be looked up, so that only the rest need pairing."""
    free, loose = dict(mapping), []
    for key, item in pairs:
        if (frozen := _as_key(key)) not in free:
            loose.append((key, item))
        elif not _equal(item, free.pop(frozen), tolerance):
            return False
    return _pair_up(loose, free.items(), tolerance)


def _as_key(member: Any) -> Hashable:
    if isinstance(member, list | tuple):
        return tuple(map(_as_key, member))
    return member if isinstance(member, Hashable) else object()


def _pair_up(left: Collection[Any], right: Collection[Any], tolerance: float | None) -> bool:
    """Says whether each member on the left is nearly equal to a different one on the right."""
    if len(left) != len(right) or len(left) > _MAX_LOOSE_MEMBERS:
        return False
    free = list(right)
    for member in left:
        twin = next((i for i, other in enumerate(free) if _equal(member, other, tolerance)), None)
        if twin is None:
            return False
        del free[twin]
    return True


class _Short(reprlib.Repr):
    """Makes a repr whose cost does not grow with the value."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = self.maxfrozenset = 20
        self.maxstring = self.maxother = self.maxlong = 200

    def repr_int(self, x: int, level: int) -> str:
        if x.bit_length() > 10_000:
            return f"<an integer of {x.bit_length()} bits>"
        return super().repr_int(x, level)

    def repr_Stream(self, x: Stream, level: int) -> str:  # noqa: N802 - reprlib's naming
        return f"iter({self.repr_list(x.items, level)})"

    def repr_Braces(self, x: Braces, level: int) -> str:  # noqa: N802
        return f"{{{self.repr_list(x, level)[1:-1]}}}"

    def repr_Counter(self, x: dict[Any, Any], level: int) -> str:  # noqa: N802
        return f"{type(x).__name__}({self.repr_dict(x, level)})"

    repr_OrderedDict = repr_Counter  # noqa: N815


_SHORT = _Short()
