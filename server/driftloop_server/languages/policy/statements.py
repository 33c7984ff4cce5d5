"""Defines a top-level statement as the rules see it, whatever its language."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, TypeVar

ANY_NAME = "*"  # what a statement binds if its names are not known, as with `import *`
ANY_NUMBER = 1 << 16  # the end of the arity of a function that takes any number of arguments


class Role(Enum):
    """A role says when a statement belongs to a program."""

    DEFINITION = auto()  # if the function needs what it binds or changes
    PROTOTYPE = auto()  # likewise, but it defines nothing
    EFFECT = auto()  # unless it serves an example, since merely running it may matter
    DIRECTIVE = auto()  # always, and it says nothing of what the program does
    EXTENSION = auto()  # always, since it is used without being named, as an operator is
    DEMONSTRATION = auto()  # never


@dataclass(frozen=True)
class Function:
    """`arity` has the numbers of arguments that it takes.

    Functions of one name can coexist if their `types` differ.
    """

    name: str
    arity: range
    types: str = ""
    is_decorated: bool = False


@dataclass(frozen=True)
class Method:
    """`callee` is what stands before the arguments in a call from outside the class."""

    owner: str
    function: Function
    callee: str


class Statement(Protocol):
    """All names here are global ones. Two statements are equal only if they are one object."""

    @property
    def role(self) -> Role: ...

    @property
    def key(self) -> str:
        """Gives a text that is the same for statements that differ only in layout and comments."""

    @property
    def comment(self) -> str:
        """Gives the comment just above it, or an empty string."""

    @property
    def binds(self) -> frozenset[str]: ...

    @property
    def reads(self) -> frozenset[str]: ...

    @property
    def reads_on_loading(self) -> frozenset[str]:
        """Gives the names that it needs at once, and not only in later calls."""

    @property
    def calls(self) -> frozenset[str]:
        """Gives those of `reads` that may be functions."""

    @property
    def function(self) -> Function | None:
        """Gives the function that it defines."""

    @property
    def returns_a_value(self) -> bool:
        """Says whether it defines a function that returns or yields something."""

    @property
    def is_stub(self) -> bool:
        """Says whether it defines a function with nothing but filler in its body."""

    @property
    def is_class(self) -> bool: ...

    @property
    def methods(self) -> Sequence[Method]: ...

    @property
    def is_import(self) -> bool: ...

    @property
    def is_foreign_import(self) -> bool:
        """Says whether it brings in a file or a package that a sandbox may lack."""

    def sets_member(self, owner: str) -> bool:
        """Says whether it sets a member of that function, as `solve.cache = {}` does."""


S = TypeVar("S", bound=Statement)


def defined_names(statements: Iterable[Statement]) -> frozenset[str]:
    definitions = (each for each in statements if each.role is not Role.PROTOTYPE)
    return frozenset(name for statement in definitions for name in statement.binds)


def function_named(statements: Sequence[S], name: str) -> S | None:
    """Returns the function's last definition."""
    for statement in reversed(statements):
        if statement.function and statement.function.name == name:
            return statement
    return None


def names_needed_by(statements: Iterable[Statement], names: Iterable[str]) -> set[str]:
    """Returns `names`, and every name that the statements binding them read, transitively."""
    return reachable([(each.binds, each.reads) for each in statements], names)


def reachable(
    edges: Iterable[tuple[Collection[str], Collection[str]]], start: Iterable[str]
) -> set[str]:
    """Returns `start` and all that it leads to. An edge leads from any of some names to others."""
    targets: list[Collection[str]] = []
    leaving = defaultdict[str, list[int]](list)
    for sources, ends in edges:
        for name in sources:
            leaving[name].append(len(targets))
        targets.append(ends)
    found, pending = set[str](), list(start)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            for edge in leaving[name]:
                pending += targets[edge]
                targets[edge] = ()  # following each edge only once keeps this linear
    return found
