"""Finds the declaration that each name in a program refers to."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from driftloop_server.languages.trees.grammar import Declaration, Grammar, Lookup, NameKind
from driftloop_server.languages.trees.syntax import Node


@dataclass(eq=False)
class Binding:
    """A binding is a name in one scope. `arities` has one range for each overload."""

    name: str
    kind: NameKind
    start: int
    is_global: bool
    arities: list[range] = field(default_factory=list)


class Use(NamedTuple):
    """A use is a name in the source. It has no `binding` if the program does not declare it."""

    node: Node
    binding: Binding | None
    declares: bool = False


def resolve_names(grammar: Grammar, tree: Node) -> list[Use]:
    """Returns every name that is declared or looked up, in the order of the source."""
    return _Scopes(grammar, tree).uses()


def argument_count(name: Node) -> int | None:
    """Returns the number of arguments with which the name is called, or None if it is not."""
    if name.parent.type == "template_function":
        name = name.parent
    arguments = name.parent.get("arguments") if name.field == "function" else None
    return len(arguments.parts) if arguments else None


class _Scopes:
    def __init__(self, grammar: Grammar, tree: Node) -> None:
        self._grammar, self._tree = grammar, tree
        self._nodes = list(tree.walk())
        self._tables = defaultdict[Node, dict[str, Binding]](dict)
        self._declared: dict[Node, Binding] = {}
        self._classes: dict[str, Node] = {}
        self._around = {tree: tree}
        for node in self._nodes[1:]:
            parent = node.parent
            self._around[node] = parent if parent.type in grammar.scopes else self._around[parent]
            for declaration in grammar.declarations(node) if node.children else ():
                self._declare(declaration)
        for scope in (node for node in self._nodes if node.type in grammar.scopes):
            for body in filter(None, map(self._classes.get, grammar.inherited(scope))):
                self._tables[scope] = self._tables[body] | self._tables[scope]

    def uses(self) -> list[Use]:
        grammar, names = self._grammar, [node for node in self._nodes if not node.children]
        lookups = {node: grammar.lookup(node) for node in names if node not in self._declared}
        for node, lookup in lookups.items():
            if lookup and grammar.declares_by_use(node) and not self._find(node, lookup):
                self._tables[self._tree][node.text] = Binding(node.text, NameKind.VARIABLE, 0, True)
        self._pin({node.text for node, lookup in lookups.items() if lookup is Lookup.MACRO})
        uses = []
        for node in names:
            if node in self._declared:
                uses.append(Use(node, self._declared[node], declares=True))
            elif lookup := lookups[node]:
                uses.append(Use(node, self._find(node, lookup)))
        return uses

    def _declare(self, declaration: Declaration) -> None:
        node, kind, scope, arity, members = declaration
        new = Binding(node.text, kind, node.start, scope is self._tree)
        binding = self._declared[node] = self._tables[scope].setdefault(node.text, new)
        if kind is NameKind.KEPT or binding.kind is NameKind.VARIABLE:
            binding.kind = kind
        binding.arities += [arity] if arity else []
        if members:
            self._classes[node.text] = members

    def _pin(self, in_macros: set[str]) -> None:
        """Keeps the names that would have to change inside text, where no scope tells which."""
        in_strings = self._grammar.reached_by_text(self._tree)
        for table in self._tables.values():
            for name, binding in table.items():
                is_one_function = binding.is_global and binding.kind is NameKind.FUNCTION
                if name in in_strings or (name in in_macros and not is_one_function):
                    binding.kind = NameKind.KEPT

    def _find(self, node: Node, lookup: Lookup) -> Binding | None:
        name, scope = node.text, self._tree if lookup is Lookup.GLOBAL else self._around[node]
        in_order = self._grammar.declares_before_use and lookup is not Lookup.MACRO
        while True:
            binding = self._tables[scope].get(name) if scope in self._tables else None
            # A class's members can be named before they are declared.
            if binding and (
                not in_order or binding.start < node.start or binding.kind is NameKind.KEPT
            ):
                count = argument_count(node) if binding.arities else None
                # With other arguments, it is the library's function of the same name.
                fits = count is None or any(count in arity for arity in binding.arities)
                return binding if fits else None
            if scope is self._tree:
                return None
            scope = self._around[scope]
