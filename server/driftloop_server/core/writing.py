"""Defines the Writer Protocol, through which a task is written out in a language."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Type:
    """A type is that of plain data. `parts` has its members' types, or its keys' and values'."""

    name: str
    parts: tuple["Type", ...] = ()


INTEGER, FLOAT, STRING = map(Type, ("int", "float", "str"))
Parameters = Sequence[tuple[str, Type]]


def infer_type(values: Iterable[Any]) -> Type:
    """Returns the one type that all the values have, or raises ValueError if there is none."""
    given = list(values)
    present = [value for value in given if value is not None]
    if given and not present:
        raise ValueError("it is always empty")
    if len(present) < len(given):
        return Type("optional", (infer_type(present),))
    kinds = {type(value) for value in present} or {int}  # any type would do for no values
    if kinds <= {int, float}:
        return FLOAT if float in kinds else INTEGER
    if kinds == {tuple} and len(set(map(len, present))) == 1:
        return Type("tuple", tuple(map(infer_type, zip(*present, strict=True))))
    if kinds <= {list, tuple}:
        return Type("list", (infer_type(member for value in present for member in value),))
    if kinds == {dict}:
        keys = infer_type(key for value in present for key in value)
        return Type("dict", (keys, infer_type(v for value in present for v in value.values())))
    if kinds in ({bool}, {str}):
        return Type(kinds.pop().__name__)
    raise ValueError(f"it holds {' and '.join(sorted(kind.__name__ for kind in kinds))}")


class Writer(Protocol):
    """A writer raises ValueError for a value or a type that its language lacks."""

    def literal(self, data: Any) -> str: ...

    def function(self, name: str, parameters: Parameters, returns: Type, body: str) -> str:
        """Writes a function. `body` is not indented, and may be empty."""

    def program(self, functions: Sequence[str], *, largest: int = 0) -> str:
        """Joins functions into a program, whose integers must reach `largest`."""


class OperationWriter(Writer, Protocol):
    """This also writes the generator's operations, which are defined in Python."""

    @property
    def indent(self) -> str: ...

    @property
    def operations(self) -> Mapping[str, Any]:
        """Gives the templates, in the layout that `tasks/generator/rendering.py` describes."""

    def declaration(self, name: str, type_: Type, *, is_constant: bool) -> str: ...

    def type_name(self, type_: Type) -> str: ...
