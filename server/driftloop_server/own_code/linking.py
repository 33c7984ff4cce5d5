"""Joins a project's modules into one list of statements, with no import between them left.

Each top-level name becomes a symbol that is unique in the project, such as `total__s12`, and a use
of an imported name becomes a use of the symbol that it leads to. `naming.py` gives the plain names
back once a task's statements are chosen.
"""

import ast
import builtins
import copy
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from driftloop_server.core.errors import BadRequestError
from driftloop_server.languages.python.doctests import run_on_import
from driftloop_server.languages.python.module import is_import
from driftloop_server.languages.python.scopes import Renamer, bound_name, in_scope
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    Function,
    is_string,
    list_identifiers,
    list_names,
    parse,
)
from driftloop_server.own_code.sources import Project, SourceFile

SYMBOL_MARK = "__s"
_BUILTINS = frozenset(vars(builtins))
_Target = tuple[str, str]  # a module, and a name in it or "" for the module itself


@dataclass
class _Module:
    file: SourceFile
    body: list[ast.stmt]
    bindings: Counter[str] = field(default_factory=Counter)
    imported: dict[str, _Target] = field(default_factory=dict)
    outside: dict[str, str] = field(default_factory=dict)  # what other imports bind
    starred: list[str] = field(default_factory=list)


class Linker:
    """A linker holds the linked statements, in the order in which importing would run them.

    Attributes:
        bodies: The statements of each module that could be read.
        problems: Why each of the others could not.
        docstrings: The docstrings with examples in each module.
        respelled: The symbols that some code reaches under another name than their own.
    """

    def __init__(self, project: Project) -> None:
        self._files = project.files
        self._modules: dict[str, _Module | None] = {}
        self._symbols: dict[_Target, str] = {}
        self._modules_by_symbol: dict[str, str] = {}
        self.statements: list[ast.stmt] = []
        self.bodies: dict[str, list[ast.stmt]] = {}
        self.docstrings: dict[str, list[str]] = {}
        self.problems: dict[str, str] = {}
        self.respelled: set[str] = set()
        for file in project.wanted:
            self._link(file.name)

    def resolve_symbol(
        self, module: str, name: str, seen: frozenset[_Target] = frozenset()
    ) -> str | None:
        """Returns the symbol that a name in a module leads to, or that of the module for ""."""
        if not name:
            symbol = self._symbol((module, ""), module.rpartition(".")[2])
            self._modules_by_symbol[symbol] = module
            return symbol
        found = self._read(module)
        seen_too = seen | {(module, name)}
        if found and (module, name) not in seen:
            if found.bindings[name] == 1 and name in found.outside:
                return self._symbol((found.outside[name], name), name)
            if name in found.imported and found.bindings[name] <= 1:
                return self.resolve_symbol(*found.imported[name], seen_too)
            if found.bindings[name]:
                return self._symbol((module, name), name)
            for other in reversed(found.starred):
                if self._exports(other, name) and (
                    given := self.resolve_symbol(other, name, seen_too)
                ):
                    return given
        submodule = f"{module}.{name}"
        return self.resolve_symbol(submodule, "") if self._has(submodule) else None

    def linked_example(self, source: str, module: str = "") -> list[ast.stmt]:
        """Links a test's source. It sees the project's packages, and the names of `module`."""
        body = parse(source).body
        imported: dict[str, _Target] = {}
        body = self._without_own_imports(body, module, imported)
        assigned = set(map(bound_name, in_scope(body)))
        table = {}
        for name in set().union(*map(list_names, body)) - assigned:
            places: list[_Target] = []
            if name in imported:
                places.append(imported[name])
            elif module:
                places.append((module, name))
            if self._has(name):
                places.append((name, ""))
            # Doctests often name their own module, or what its package exports, without an import.
            if module.endswith(f".{name}"):
                places.append((module, ""))
            if module and name not in _BUILTINS:
                places.append((module.partition(".")[0], name))
            if symbol := next(filter(None, (self.resolve_symbol(*each) for each in places)), None):
                table[name] = symbol
        return self._renamed([s for s in body if not isinstance(s, ast.Pass)], table)

    def _has(self, module: str) -> bool:
        return module in self._files or any(name.startswith(f"{module}.") for name in self._files)

    def _symbol(self, target: _Target, name: str) -> str:
        return self._symbols.setdefault(target, f"{name}{SYMBOL_MARK}{len(self._symbols)}")

    def _exports(self, module: str, name: str) -> bool:
        found = self._read(module)
        for statement in found.body if found else ():
            match statement:
                case ast.Assign([ast.Name("__all__")], ast.List() | ast.Tuple() as names):
                    if name in (getattr(each, "value", None) for each in names.elts):
                        return True
        return not name.startswith("_")

    def _read(self, name: str) -> _Module | None:
        if name not in self._modules and name in self._files:
            self._modules[name] = None
            try:
                self._modules[name] = self._parsed(self._files[name])
            except BadRequestError as error:
                self.problems[name] = str(error)
        return self._modules.get(name)

    def _parsed(self, file: SourceFile) -> _Module:
        tree = file.tree()
        module = _Module(file, list(_top_level(tree.body)))
        owners = (n for n in ast.walk(tree) if isinstance(n, ast.Module | ast.ClassDef | Function))
        texts = filter(None, map(ast.get_docstring, owners))
        self.docstrings[file.name] = [text for text in texts if ">>>" in text]
        at_the_top = set(in_scope(module.body))
        module.bindings.update(filter(None, map(bound_name, at_the_top)))
        for node in (node for statement in module.body for node in ast.walk(statement)):
            if isinstance(node, ast.Global):
                # Counted twice, since a name that is bound only once may be taken for an import.
                module.bindings.update(node.names * 2)
            elif is_import(node):
                for bound, target in self._own_targets(node, file.name):
                    if bound == "*":
                        module.starred.append(target[0])
                    elif bound not in module.bindings or node in at_the_top:
                        module.imported[bound] = target
        for statement in filter(is_import, module.body):
            if not list(self._own_targets(statement, file.name)):
                alias = statement.names[0]
                origin = getattr(statement, "module", None)
                source = alias.name if alias.asname or origin else alias.name.partition(".")[0]
                module.outside[str(bound_name(alias))] = f"from {origin} import {source}"
        return module

    def _own_targets(self, node: Any, module: str) -> Iterator[tuple[str, _Target]]:
        """Yields what an import binds, if it is of the project, and where that leads."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                if self._has(top):
                    yield alias.asname or top, (alias.name if alias.asname else top, "")
            return
        parts = module.split(".")
        is_package = module in self._files and self._files[module].path.stem == "__init__"
        depth = len(parts) + 1 if is_package else len(parts)
        start = parts[: depth - node.level] if node.level else []
        origin = ".".join([*start, node.module] if node.module else start)
        if node.level or self._has(origin.partition(".")[0]):
            yield from ((alias.asname or alias.name, (origin, alias.name)) for alias in node.names)

    def _link(self, name: str) -> None:
        if "." in name:
            self._link(name.rpartition(".")[0])
        if name in self.bodies:
            return
        module = self._read(name)
        if not module:
            return
        self.bodies[name] = []
        rebound = {bound for bound, count in module.bindings.items() if count > 1}
        for statement in module.body:
            used = list_identifiers(statement) | set(
                filter(None, map(bound_name, ast.walk(statement)))
            )
            for at_once in filter(is_import, in_scope([statement])):
                self._link_imported(at_once, name)
            try:
                body = self._without_own_imports([copy.deepcopy(statement)], name, {}, rebound)
                table = {each: symbol for each in used if (symbol := self._global(name, each))}
                body = self._renamed([s for s in body if not isinstance(s, ast.Pass)], table)
                ast.unparse(ast.Module(body, []))
            except CANNOT_REWRITE:
                continue  # what needs it is then reported as lacking a name
            self.bodies[name] += body
            self.statements += body
        for node in (node for statement in module.body for node in ast.walk(statement)):
            if is_import(node):
                self._link_imported(node, name)

    def _global(self, module: str, name: str) -> str | None:
        """Returns the symbol for a name that the module's code uses, unless Python supplies it."""
        found = self._read(module)
        symbol = self.resolve_symbol(module, name)
        is_unimported_module = (
            symbol in self._modules_by_symbol and found and name not in found.imported
        )
        return None if name == "*" or (is_unimported_module and name in _BUILTINS) else symbol

    def _link_imported(self, node: Any, module: str) -> None:
        for _, (origin, name) in self._own_targets(node, module):
            self._link(origin)
            self._link(f"{origin}.{name}" if name else origin)
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._link(alias.name)

    def _without_own_imports(
        self,
        body: list[ast.stmt],
        module: str,
        imported: dict[str, _Target],
        rebound: set[str] | None = None,
    ) -> list[ast.stmt]:
        """Replaces each import within the project, and adds what it binds to `imported`.

        A name that the module has `rebound` gets an assignment instead. An example has none.
        """
        linker = self
        own = self._read(module)
        is_example = rebound is None

        class Imports(ast.NodeTransformer):
            def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST | list[ast.stmt]:
                replaced = list[ast.stmt]()
                for single in _split(node):
                    targets = list(linker._own_targets(single, module))
                    if not targets:
                        replaced.append(single)
                    for bound, target in targets:
                        if bound == "*":
                            continue
                        imported[bound] = target
                        symbol = linker.resolve_symbol(*target)
                        is_hoisted = is_example or (own and own.imported.get(bound) == target)
                        if not symbol:
                            missing = f"cannot import {'.'.join(filter(None, target))}"
                            replaced += parse(f"raise ImportError({missing!r})").body
                        elif bound in (rebound or ()) or not is_hoisted:
                            linker.respelled.add(symbol)
                            replaced += parse(f"{bound} = {symbol}").body
                return replaced or ast.Pass()

            visit_ImportFrom = visit_Import  # noqa: N815

        kept: list[ast.stmt] = Imports().visit(ast.Module(body, [])).body
        return kept

    def _renamed(self, body: list[ast.stmt], table: dict[str, str]) -> list[ast.stmt]:
        linker = self
        self.respelled |= {s for name, s in table.items() if s.rpartition(SYMBOL_MARK)[0] != name}

        class Members(ast.NodeTransformer):
            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                self.generic_visit(node)
                module = linker._modules_by_symbol.get(getattr(node.value, "id", ""))
                symbol = linker.resolve_symbol(module, node.attr) if module else None
                if not symbol:
                    return node
                linker.respelled.add(symbol)
                return ast.copy_location(ast.Name(symbol, node.ctx), node)

        renamed: list[ast.stmt] = Members().visit(Renamer(table).visit(ast.Module(body, []))).body
        return renamed


def _top_level(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields the statements that importing runs, with one name in each import."""
    for statement in (each for top in body for each in run_on_import(top)):
        match statement:
            case ast.If(test, _, orelse) if ast.unparse(test).endswith(
                "TYPE_CHECKING"
            ) and not isinstance(test, ast.UnaryOp):
                yield from _top_level(orelse)
            case ast.Import() | ast.ImportFrom():
                yield from _split(statement)
            case _ if not is_string(statement):
                yield statement


def _split(node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
    for alias in node.names:
        single = copy.copy(node)
        single.names = [alias]
        yield single
