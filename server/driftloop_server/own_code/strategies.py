"""Builds Hypothesis strategies for arguments, from example values and from type hints."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hypothesis import strategies as st

from driftloop_server.languages.python.syntax import parse
from driftloop_server.own_code.naming import plain_name

Strategy = st.SearchStrategy[Any]

_LISTS = {"list", "sequence", "iterable", "collection", "mutablesequence"}
_SETS = {"set", "frozenset", "abstractset"}
_MAPPINGS = {"dict", "mapping", "mutablemapping"}
_FIRST = datetime(1990, 1, 1)
_LAST = datetime(2040, 1, 1)
_WORDS = ("apple", "Box", "hello world", "snake_case", "CamelCase", "a-b", "x1", "42", " pad ", "")
_DIGITS = st.sampled_from("0123456789")
_ONE_ARGUMENT = ("lambda x: x", "lambda x: x * 2", "lambda x: x % 2 == 0", "lambda x: -x", "str")
_TWO_ARGUMENTS = ("lambda a, b: a + b", "lambda a, b: a - b", "lambda a, b: a < b", "max")


@dataclass(frozen=True)
class Verbatim:
    """This is a value that has no literal, such as a function."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Hints:
    """These say what kind of input a function is meant for.

    Attributes:
        numbers: The constants in its code, beside which its behaviour tends to change.
        strings: Likewise.
        seen: The values in its examples.
        wants_order: Its description speaks of sorted input, so a sorted list stays so.
        minds_signs: Its code tells negative numbers from others.
        look_up: It gives values for a type that the project defines, or None.
    """

    numbers: Sequence[float]
    strings: Sequence[str]
    seen: Sequence[object]
    wants_order: bool
    minds_signs: bool = False
    look_up: Callable[[str], Strategy | None] = lambda _: None

    @property
    def has_scales(self) -> bool:
        """Says whether the code has thresholds, as for units, that small numbers would miss."""
        return len({each for each in self.numbers if each >= 10}) > 1

    @property
    def least(self) -> int:
        """Is -1 if negative numbers are known to be meant, and otherwise 0."""
        numbers = [each for each in self.seen if type(each) in (int, float)]
        return -1 if self.minds_signs or not numbers or min(numbers) < 0 else 0  # type: ignore[operator,type-var]


def like(value: Any, hints: Hints, depth: int = 0) -> Strategy:
    """Returns values of the same type and shape, and of about the same size."""
    match value:
        case bool():
            return st.booleans()
        case int():
            return _integers(value, hints)
        case float() if abs(value) < 1e30:
            least = -1 if value < 0 or hints.minds_signs else 0
            scaled = st.integers(100 * least, 300).map(lambda n: round((value or 1) * n / 100, 6))
            if hints.has_scales:
                scaled |= _at_any_scale(-6)
            return scaled | _integers(int(value), hints).map(float)
        case str():
            return _strings(value, hints)
        case bytes():
            return _strings(value.decode("latin-1"), hints).map(
                lambda s: s.encode("latin-1", "ignore")
            )
        case dict() if value:
            changed = st.fixed_dictionaries(
                {k: like(v, hints, depth + 1) for k, v in value.items()}
            )
            keys, values = (_like_any(list(part), hints, depth) for part in (value, value.values()))
            return changed | st.dictionaries(keys, values, max_size=len(value) + 2)
        case list() | tuple() | set() if value:
            return _collections(value, hints, depth)
    return st.just(value)


def from_annotation(annotation: ast.expr | None, hints: Hints) -> Strategy | None:
    """Reads a type hint without importing anything. It returns None for a type it does not know."""
    match annotation:
        case ast.Constant(None):
            return st.none()
        case ast.Constant(str(text)):
            try:
                return from_annotation(getattr(parse(text).body[0], "value", None), hints)
            except (SyntaxError, IndexError):
                return None
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([left, right], hints)
        case ast.Subscript(kind, inner):
            members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            own = hints.look_up(ast.unparse(kind))
            return _generic(_type_name(kind), members, hints) if own is None else own
        case ast.Name() | ast.Attribute():
            if (own := hints.look_up(ast.unparse(annotation))) is not None:
                return own
            plain = {
                "int": _integers(20, hints),
                "float": like(12.5, hints) | like(-1.5, hints),
                "bool": st.booleans(),
                "decimal": like(12.5, hints).map(lambda n: Verbatim(f"decimal.Decimal('{n:.2f}')")),
                "str": st.sampled_from([*_WORDS, *hints.strings]).flatmap(
                    lambda s: _strings(s, hints)
                ),
                "bytes": like(b"some bytes", hints),
                "date": st.dates(_FIRST.date(), _LAST.date()),
                "datetime": st.datetimes(_FIRST, _LAST),
                "timedelta": _at_any_scale(0).map(
                    lambda n: Verbatim(f"datetime.timedelta(seconds={n})")
                ),
            }
            name = _type_name(annotation).removeprefix("supports")
            is_anything = name in ("any", "object", "hashable") or re.fullmatch(
                r"_?[tukv]\d?", name
            )
            return st.integers(0, 9) if is_anything else plain.get(name, _generic(name, [], hints))
    return None


def _generic(kind: str, members: list[ast.expr], hints: Hints) -> Strategy | None:
    if kind in ("union", "optional"):
        choices = [*members, ast.Constant(None)] if kind == "optional" else members
        return _union(choices, hints)
    if kind == "literal" and members:
        return st.sampled_from([Verbatim(ast.unparse(each)) for each in members])
    if kind == "callable":
        arity = len(members[0].elts) if members and isinstance(members[0], ast.List) else 1
        functions = {1: _ONE_ARGUMENT, 2: _TWO_ARGUMENTS}.get(arity)
        return st.sampled_from(list(map(Verbatim, functions))) if functions else None
    is_open = not members or ast.unparse(members[-1]) == "..."
    found = [from_annotation(each, hints) for each in members if ast.unparse(each) != "..."]
    if any(each is None for each in found):
        return None
    parts = [each for each in found if each is not None] or [st.integers(0, 9)]
    lists = st.lists(parts[0], max_size=7)
    if hints.wants_order:
        lists = lists.map(_in_order)
    if kind in _MAPPINGS:
        keys = parts[0] if len(found) > 1 else st.sampled_from("abcd")
        return st.dictionaries(keys, parts[-1], max_size=5)
    if kind == "tuple":
        return lists.map(tuple) if is_open else st.tuples(*parts)
    if kind in _SETS:
        return lists.map(
            lambda items: Verbatim(f"{'frozenset' if kind == 'frozenset' else 'set'}({items!r})")
        )
    if kind == "iterator":
        return lists.map(lambda items: Verbatim(f"iter({items!r})"))
    if kind == "annotated":
        return parts[0]
    return lists if kind in _LISTS else None


def _type_name(node: ast.expr) -> str:
    return plain_name(ast.unparse(node)).rpartition(".")[2].lower()


def _union(members: list[ast.expr], hints: Hints) -> Strategy | None:
    strategies = (from_annotation(member, hints) for member in members)
    found = [each for each in strategies if each is not None]
    is_only_none = len(found) == 1 and any(ast.unparse(each) == "None" for each in members)
    if not found or (is_only_none and len(members) > 1):
        return None
    return st.one_of(found)


def _integers(value: int, hints: Hints) -> Strategy:
    least = -1 if value < 0 else hints.least
    size = max(10, 3 * abs(value))
    # A far larger number than the examples have may be a count that takes for ever.
    edges = [int(n) for n in hints.numbers if abs(n) <= size**2 and n >= least * abs(n)]
    near = st.tuples(st.sampled_from([value, *edges]), st.integers(-1, 1)).map(sum)
    either = st.integers(least * 6, 6) | st.integers(least * size, size) | near
    if len(set(edges)) > 1:  # each range between two thresholds is a case
        either |= st.integers(min(edges), max(edges))
    if hints.has_scales and abs(value) >= 20:
        either |= _at_any_scale(0).map(int)
    return either.map(lambda n: n if least else abs(n))


def _at_any_scale(least_power: int) -> Strategy:
    parts = st.tuples(st.sampled_from(range(10, 100)), st.sampled_from(range(least_power, 10)))
    return parts.map(lambda both: float(f"{both[0] / 10}e{both[1]}"))


def _strings(value: str, hints: Hints) -> Strategy:
    others = [each for each in hints.seen if isinstance(each, str)]
    # A format or a pattern would not survive a change.
    if re.search(r"%[\w.]|\{.*\}|\\[a-z]", value):
        return st.just(value)
    if value in hints.strings and value.isidentifier():  # it names a mode
        return st.sampled_from([each for each in hints.strings if each.isidentifier()])
    if len(value) == 1:
        return st.sampled_from([value, *(each for each in others if len(each) == 1)])
    pieces = re.findall(r"[A-Za-z][a-z]*|\d+|.", " ".join([value, *others[:40]])) if value else [""]
    own = re.findall(r"[A-Za-z][a-z]*|\d+|.", value, re.DOTALL)
    pieces = [each for each in pieces if each != " " or " " in value] + list(hints.strings)
    swapped = st.tuples(
        *(st.just(each) | st.just(each) | _like_piece(each, pieces) for each in own)
    )
    spliced = st.tuples(st.integers(0, len(own)), st.sampled_from(pieces), st.integers(0, len(own)))
    return st.one_of(
        swapped.map("".join),
        spliced.map(lambda cut: "".join([*own[: cut[0]], cut[1], *own[cut[2] :]])),
        st.text(value or "ab", max_size=len(value) + 3)
        if value.isupper() or len(set(value)) < 6
        else st.sampled_from([value.lower(), value.upper(), value.capitalize()]),
    )


def _like_piece(piece: str, pieces: list[str]) -> Strategy:
    if piece.isdecimal() and len(piece) < 40:
        # A code with a prefix, a length or a checksum stays valid only if few digits change.
        changes = st.dictionaries(st.integers(0, len(piece) - 1), _DIGITS, min_size=1, max_size=3)
        nearby = changes.map(lambda new: "".join(new.get(*each) for each in enumerate(piece)))
        return nearby | st.integers(0, 10 ** len(piece)).map(str)
    return st.sampled_from([piece, *(each for each in pieces if each.isalpha() == piece.isalpha())])


def _like_any(members: list[Any], hints: Hints, depth: int) -> Strategy:
    return st.sampled_from(members) | st.one_of(
        [like(each, hints, depth + 1) for each in members[:4]]
    )


def _collections(value: Any, hints: Hints, depth: int) -> Strategy:
    members = sorted(value, key=repr) if isinstance(value, set) else list(value)
    kind = type(value)
    lists: Strategy = st.tuples(
        *(st.just(m) | like(m, hints, depth + 1) for m in members[:30])
    ).map(list)
    is_record = kind is tuple and (depth or len(set(map(type, members))) > 1)
    if not is_record:
        lists |= st.lists(_like_any(members, hints, depth), max_size=min(len(members), 12) + 4)
    if hints.wants_order and not is_record and _in_order(members) == members:
        lists = lists.map(_in_order)
    if kind is set:  # a set of strings would print in another order each time
        return lists.map(lambda items: Verbatim(f"set({items!r})"))
    return lists.map(kind)


def _in_order(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return items
