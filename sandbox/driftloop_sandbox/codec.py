"""Encodes Python values as tagged JSON, and decodes them.

The writer may be hostile, so decoding builds only the types listed here and never runs or
names anything of the writer's choosing. Subclasses cross as their base type, which leaves an
overridden `__eq__` behind.
"""

import json
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, ValuesView
from enum import Enum
from importlib import import_module
from typing import Any

MAX_DEPTH = 100
_MAX_EQUAL_HASHES = 1000
_SMALL = 1 << 63  # larger integers go as hex, which has no digit limit and parses in linear time
_PLAIN = frozenset({type(None), bool, float, str})


class Opaque:
    """Stands for a value that cannot be encoded. It keeps its truth and equals nothing else."""

    def __init__(self, type_name: str, truth: bool) -> None:
        self.type_name, self.truth = str(type_name)[:100], bool(truth)

    def __bool__(self) -> bool:
        return self.truth

    def __repr__(self) -> str:
        return f"<{self.type_name}>"


class Undefined(Enum):
    """Stands for JavaScript's `undefined`, which is not its `null`."""

    UNDEFINED = "undefined"

    def __repr__(self) -> str:
        return "undefined"


UNDEFINED = Undefined.UNDEFINED


class Stream:
    """Stands for a generator or another iterator, drained where it was made."""

    def __init__(self, items: list[Any]) -> None:
        self.items, self._rest = items, iter(items)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Any:
        return next(self._rest)


class TooDeepError(ValueError):
    """A value nests deeper than MAX_DEPTH, or contains itself."""


def encode(value: object) -> bytes:
    return _to_json(_tagged(value, 0)).encode("utf-8", "surrogatepass")


def decode(data: bytes) -> tuple[Any, list[Opaque]]:
    """Returns the value and the opaque parts in it. Raises ValueError for anything malformed."""
    opaque: list[Opaque] = []

    def build(tagged: dict[str, Any]) -> Any:
        [(tag, parts)] = tagged.items()
        value = _BUILDERS[tag](_list(parts))
        if tag == "opaque":
            opaque.append(value)
        return value

    try:
        text = data.decode("utf-8", "surrogatepass")
        return json.loads(text, object_hook=build, parse_int=_small_integer), opaque
    except Exception as error:
        raise ValueError("not an encoded value") from error


_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def _tagged(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _PLAIN or (kind is int and -_SMALL < value < _SMALL):
        return value
    if depth > MAX_DEPTH:
        raise TooDeepError(f"the value nests deeper than {MAX_DEPTH} levels, or contains itself")

    def each(items: Iterable[Any]) -> list[Any]:
        return [_tagged(item, depth + 1) for item in items]

    if isinstance(value, list):
        return each(value)
    if isinstance(value, dict):
        tag = next(tag for tag, base in _MAPPINGS if isinstance(value, base))
        return {tag: [each(value.keys()), each(value.values())]}
    for tag, base in _COLLECTIONS:
        if isinstance(value, base):
            return {tag: each(value)}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return {"ndarray": [list(value.shape), each(numpy.asarray(value).ravel().tolist())]}
    if numpy and isinstance(value, numpy.generic) and type(value.item()) is not kind:
        return _tagged(value.item(), depth + 1)
    return _tagged_scalar(value)


_MAPPINGS = (("counter", Counter), ("ordered", OrderedDict), ("dict", dict))
_COLLECTIONS: tuple[tuple[str, Any], ...] = (
    ("tuple", tuple),
    ("set", set),
    ("frozenset", frozenset),
    ("deque", deque),
    ("keys", KeysView),
    ("items", ItemsView),
    ("values", ValuesView),
    ("stream", Iterator),
)


def _tagged_scalar(value: Any) -> Any:
    if isinstance(value, int):
        return {"int": [hex(value)]}
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        return {"bytes" if isinstance(value, bytes) else "bytearray": [value.hex()]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, range):
        return {"range": _tagged([value.start, value.stop, value.step], 0)}
    # By name, so that these modules stay out of the warm parent, which forks faster when small.
    match type(value).__module__, type(value).__name__:
        case "decimal", "Decimal":
            return {"decimal": [str(value)]}
        case "fractions", "Fraction":
            return {"fraction": _tagged([value.numerator, value.denominator], 0)}
        case "datetime", ("date" | "time" | "datetime") as name:
            return {name: [value.isoformat()]}
        case "datetime", "timedelta":
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        case "array", "array":
            return {"array": [value.typecode, _tagged(value.tolist(), 0)]}
    return {"opaque": [type(value).__qualname__, bool(value)]}


def _small_integer(digits: str) -> int:
    if len(digits) > 20:
        raise ValueError("large integers cross as hex")
    return int(digits)


def _list(part: Any) -> list[Any]:
    """Raises unless the part is a list.

    A range in a list's place would let a few bytes fill the reader's memory.
    """
    if type(part) is not list:
        raise TypeError("not a list")
    return part


def _distinct(keys: list[Any]) -> list[Any]:
    """Refuses keys made to collide, which would take the reader quadratic time to insert."""
    if len(keys) > _MAX_EQUAL_HASHES and max(Counter(map(hash, keys)).values()) > _MAX_EQUAL_HASHES:
        raise ValueError("too many equal hashes")
    return keys


def _dict(parts: list[Any]) -> dict[Any, Any]:
    keys, values = map(_list, parts)
    return dict(zip(_distinct(keys), values, strict=True))


def _fraction(parts: list[Any]) -> Any:
    # Reducing a fraction takes quadratic time.
    if min(part.bit_length() for part in parts) > 1_000_000:
        raise ValueError("fraction too large")
    return import_module("fractions").Fraction(*parts)


def _ndarray(parts: list[Any]) -> Any:
    numpy = import_module("numpy")
    shape, cells = map(_list, parts)
    # numpy pads strings to the longest, which would let a small reply fill the reader's memory.
    if all(isinstance(cell, int | float | complex) for cell in cells):
        return numpy.array(cells).reshape(shape)
    return numpy.fromiter(cells, object, len(cells)).reshape(shape)


_BUILDERS: dict[str, Callable[[list[Any]], Any]] = {
    "int": lambda parts: int(parts[0], 16),
    "bytes": lambda parts: bytes.fromhex(*parts),
    "bytearray": lambda parts: bytearray.fromhex(*parts),
    "complex": lambda parts: complex(*parts),
    "range": lambda parts: range(*parts),
    "tuple": tuple,
    "deque": deque,
    "stream": Stream,
    "set": lambda parts: set(_distinct(parts)),
    "frozenset": lambda parts: frozenset(_distinct(parts)),
    "dict": _dict,
    "counter": lambda parts: Counter(_dict(parts)),
    "ordered": lambda parts: OrderedDict(_dict(parts)),
    "keys": lambda parts: dict.fromkeys(_distinct(parts)).keys(),
    "items": lambda parts: _dict([[key for key, _ in parts], [item for _, item in parts]]).items(),
    "values": lambda parts: dict(enumerate(parts)).values(),
    "decimal": lambda parts: import_module("decimal").Decimal(*parts),
    "fraction": _fraction,
    "date": lambda parts: import_module("datetime").date.fromisoformat(*parts),
    "time": lambda parts: import_module("datetime").time.fromisoformat(*parts),
    "datetime": lambda parts: import_module("datetime").datetime.fromisoformat(*parts),
    "timedelta": lambda parts: import_module("datetime").timedelta(*parts),
    "array": lambda parts: import_module("array").array(parts[0], _list(parts[1])),
    "ndarray": _ndarray,
    "undefined": lambda _: UNDEFINED,
    "opaque": lambda parts: Opaque(*parts),
}
