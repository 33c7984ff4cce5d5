"""Defines what a language must say about its syntax trees, for the shared code to do the rest."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from driftloop_server.languages.policy import statements
from driftloop_server.languages.policy.statements import Role
from driftloop_server.languages.trees.syntax import Edit, Node, parse

if TYPE_CHECKING:
    from driftloop_server.languages.trees.scopes import Binding, Use


class NameKind(Enum):
    """The kind of a name says which masking hides it."""

    FUNCTION = auto()
    VARIABLE = auto()
    KEPT = auto()  # a type, a member or an import


class Lookup(Enum):
    """A lookup is the way in which a name finds its declaration."""

    SCOPED = auto()
    GLOBAL = auto()
    MACRO = auto()  # wherever the macro is used, so no variable of that name can be renamed


class Declaration(NamedTuple):
    """`arity` is given if functions can share the name, and `members` if it names a class."""

    name: Node
    kind: NameKind
    scope: Node
    arity: range | None = None
    members: Node | None = None


@dataclass(frozen=True, kw_only=True)
class Function(statements.Function):
    """`header` ends in the opening brace."""

    header: str
    parameters: list[Node]
    body: Node


class Grammar(ABC):
    """A grammar reads one language's trees. The defaults suit a language with braces."""

    scopes: frozenset[str]
    """These types of node hold declarations."""
    functions: frozenset[str]
    """These types of node have a body that runs later."""
    branches: frozenset[str]
    blocks: frozenset[str]
    """These types of node are statements in braces."""
    definition: re.Pattern[str]
    """This finds the `name` in a line that starts a function, where the function does not parse."""
    library: re.Pattern[str]
    """This matches the functions that a program can call without defining them."""
    keywords: frozenset[str]
    strict_equality: str
    declares_before_use = False

    @staticmethod
    @abstractmethod
    def load() -> object:
        """Imports tree-sitter's grammar, and returns it."""

    def parse(self, source: str) -> Node:
        """Returns the tree, or raises SyntaxError."""
        return parse(self.load, source)

    @abstractmethod
    def declarations(self, node: Node) -> Iterator[Declaration]:
        """Yields the names that this very node declares."""

    @abstractmethod
    def lookup(self, node: Node) -> Lookup | None:
        """Says how the node finds its declaration, or returns None unless it is such a name."""

    @abstractmethod
    def read_function(self, statement: Node) -> Function | None:
        """Returns the function that a statement or a class's member defines."""

    @abstractmethod
    def classify(self, statement: Node) -> Role:
        """Takes a statement at the top level."""

    @abstractmethod
    def read_data(self, literal: Node) -> Any:
        """Returns a literal's value. For any other expression it raises ValueError or TypeError."""

    @abstractmethod
    def any_header(self, name: str) -> str:
        """Returns a header for a function whose parameters are not known."""

    @abstractmethod
    def method_call(self, owner: str, method: Node) -> str:
        """Returns what stands before the arguments in a call of that class's method."""

    @abstractmethod
    def imports_a_local_file(self, statement: Node) -> bool:
        """Says whether a statement at the top level brings in another file of its own project."""

    def imports_a_package(self, statement: Node) -> bool:
        """Says whether it brings in one that a sandbox may lack."""
        return False

    def as_script(self, source: str) -> str:
        """Removes what makes the source a module. It may raise SyntaxError."""
        return source

    def as_expressions(self, source: str) -> str:
        """Rewrites a value or an argument list that is only nearly in the language."""
        return source

    def renamed(self, name: Node, mask: str) -> Edit:
        return Edit(name.start, name.end, mask)

    def declares_by_use(self, name: Node) -> bool:
        """Says whether this use makes a global variable of a name that nothing declares."""
        return False

    def inherited(self, scope: Node) -> Iterator[str]:
        """Yields the classes whose members the scope can name."""
        return iter(())

    def reached_by_text(self, tree: Node) -> set[str]:
        """Returns the names that the program may look up while it runs."""
        return set()

    def find_namesakes(self, uses: Sequence["Use"]) -> Collection["Binding"]:
        """Returns the functions whose calls cannot all be told from calls of the library's."""
        return ()

    def serves(self, directive: Node, header: str) -> bool:
        """Says whether a model should see the directive above that header."""
        return False
