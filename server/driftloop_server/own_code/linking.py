"""Joins a project's modules into one list of statements, with no import between them left.

Each top-level name becomes a symbol that is unique in the project, such as `total__s12`, and a use
of an imported name becomes a use of the symbol that it leads to. `naming.py` gives the plain names
back once a task's statements are chosen.
"""

import ast
import builtins
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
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
    starred: dict[str, int] = field(default_factory=dict)  # each with its last import's place
    relays: list[str] | None = None  # those of `starred` that offer more than they bind
    imports: list[ast.stmt] = field(default_factory=list)  # in every scope
    listed: set[object] = field(default_factory=set)  # in `__all__`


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
        self._names = {name for file in project.files for name in _with_packages(file)}
        self._packages = {name.rpartition(".")[0] for name in self._names}
        self._last_names = {name.rpartition(".")[2] for name in self._names}
        self._binders = defaultdict[str, set[str]](set)
        self._importers = defaultdict[str, list[str]](list)
        self._resolved: dict[_Target, str | None] = {}
        self._modules: dict[str, _Module | None] = {}
        self._symbols: dict[_Target, str] = {}
        self._modules_by_symbol: dict[str, str] = {}
        self.statements: list[ast.stmt] = []
        self.bodies: dict[str, list[ast.stmt]] = {}
        self.docstrings: dict[str, list[str]] = {}
        self.problems: dict[str, str] = {}
        self.respelled: set[str] = set()
        # A chain of imports can be longer than Python's stack is deep.
        linking = [iter([file.name for file in project.wanted])]
        while linking:
            if (name := next(linking[-1], None)) is None:
                linking.pop()
            else:
                linking.append(self._link(name))

    def resolve_symbol(self, module: str, name: str) -> str | None:
        """Returns the symbol that a name in a module leads to, or that of the module for ""."""
        if (module, name) not in self._resolved:
            self._resolved[module, name] = self._search((module, name))
        return self._resolved[module, name]

    def list_importers(self, name: str) -> Iterator[str]:
        """Yields the modules that import this name from another, or may through a `*`."""
        yield from self._importers[name]
        yield from self._importers["*"]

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

    def _search(self, start: _Target) -> str | None:
        pending, seen = [start], set[_Target]()
        while pending:
            module, name = target = pending.pop()
            if not name:
                symbol = self._symbol(target, module.rpartition(".")[2])
                self._modules_by_symbol[symbol] = module
                return symbol
            if target in self._resolved:
                if known := self._resolved[target]:
                    return known
                continue
            found = None if target in seen else self._read(module)
            seen.add(target)
            if found and found.bindings[name] == 1 and name in found.outside:
                return self._symbol((found.outside[name], name), name)
            if found and name in found.imported and found.bindings[name] <= 1:
                pending.append(found.imported[name])
                continue
            if found and found.bindings[name]:
                return self._symbol(target, name)
            if self._has(f"{module}.{name}"):
                pending.append((f"{module}.{name}", ""))
            if found and found.starred:
                pending += [(other, name) for other in self._list_starred_with(found, name)]
        return None

    def _list_starred_with(self, module: _Module, name: str) -> list[str]:
        """Lists the modules whose `import *` may give it the name, in the order of the imports."""
        self._find_relays(module)
        if name not in self._binders and name not in self._last_names:
            return []
        binding = module.starred.keys() & self._binders.get(name, ())
        sources = sorted(binding.union(module.relays or ()), key=module.starred.__getitem__)
        return [other for other in sources if self._exports(other, name)]

    def _find_relays(self, start: _Module) -> None:
        """Reads every module that its `import *` leads to, so that `_binders` has their names."""
        pending = [start]
        while pending:
            module = pending.pop()
            if module.relays is None:
                module.relays = []
                for name in module.starred:
                    other = self._read(name)
                    if other:
                        pending.append(other)
                    if name in self._packages or (other and other.starred):
                        module.relays.append(name)

    def _has(self, module: str) -> bool:
        return module in self._names

    def _symbol(self, target: _Target, name: str) -> str:
        return self._symbols.setdefault(target, f"{name}{SYMBOL_MARK}{len(self._symbols)}")

    def _exports(self, module: str, name: str) -> bool:
        found = self._read(module)
        return not name.startswith("_") or bool(found and name in found.listed)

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
                module.imports.append(node)
                for bound, target in self._own_targets(node, file.name):
                    if bound == "*":
                        module.starred[target[0]] = len(module.imports)
                    elif bound not in module.bindings or node in at_the_top:
                        module.imported[bound] = target
        for statement in filter(is_import, module.body):
            if not list(self._own_targets(statement, file.name)):
                alias = statement.names[0]
                origin = getattr(statement, "module", None)
                source = alias.name if alias.asname or origin else alias.name.partition(".")[0]
                module.outside[str(bound_name(alias))] = f"from {origin} import {source}"
        for each in module.body:
            match each:
                case ast.Assign([ast.Name("__all__")], ast.List() | ast.Tuple() as names):
                    module.listed.update(e.value for e in names.elts if isinstance(e, ast.Constant))
        for name in (*module.bindings, *module.imported):
            self._binders[name].add(file.name)
        for name in module.imported:
            self._importers[name].append(file.name)
        if module.starred:
            self._importers["*"].append(file.name)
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

    def _link(self, name: str) -> Iterator[str]:
        """Links a module. It yields each other module that must be linked before it goes on."""
        if "." in name:
            yield name.rpartition(".")[0]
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
                yield from self._list_imported(at_once, name)
            try:
                body = self._without_own_imports([copy.deepcopy(statement)], name, {}, rebound)
                table = {each: symbol for each in used if (symbol := self._global(name, each))}
                body = self._renamed([s for s in body if not isinstance(s, ast.Pass)], table)
                ast.unparse(ast.Module(body, []))
            except CANNOT_REWRITE:
                continue  # what needs it is then reported as lacking a name
            self.bodies[name] += body
            self.statements += body
        for node in module.imports:
            yield from self._list_imported(node, name)

    def _global(self, module: str, name: str) -> str | None:
        """Returns the symbol for a name that the module's code uses, unless Python supplies it."""
        found = self._read(module)
        symbol = self.resolve_symbol(module, name)
        is_unimported_module = (
            symbol in self._modules_by_symbol and found and name not in found.imported
        )
        return None if name == "*" or (is_unimported_module and name in _BUILTINS) else symbol

    def _list_imported(self, node: Any, module: str) -> Iterator[str]:
        for _, (origin, name) in self._own_targets(node, module):
            yield origin
            yield f"{origin}.{name}" if name else origin
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)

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
        own = self._read(module)
        is_example = rebound is None

        def replace(node: ast.Import | ast.ImportFrom) -> ast.AST | list[ast.stmt]:
            replaced = list[ast.stmt]()
            for single in _split(node):
                targets = list(self._own_targets(single, module))
                if not targets:
                    replaced.append(single)
                for bound, target in targets:
                    if bound == "*":
                        continue
                    imported[bound] = target
                    symbol = self.resolve_symbol(*target)
                    is_hoisted = is_example or (own and own.imported.get(bound) == target)
                    if not symbol:
                        missing = f"cannot import {'.'.join(filter(None, target))}"
                        replaced += parse(f"raise ImportError({missing!r})").body
                    elif bound in (rebound or ()) or not is_hoisted:
                        self.respelled.add(symbol)
                        replaced += parse(f"{bound} = {symbol}").body
            return replaced or ast.Pass()

        return _Replacer((ast.Import, ast.ImportFrom), replace).rewrite(body)

    def _renamed(self, body: list[ast.stmt], table: dict[str, str]) -> list[ast.stmt]:
        self.respelled |= {s for name, s in table.items() if s.rpartition(SYMBOL_MARK)[0] != name}

        def replace(node: ast.Attribute) -> ast.AST:
            module = self._modules_by_symbol.get(getattr(node.value, "id", ""))
            symbol = self.resolve_symbol(module, node.attr) if module else None
            if not symbol:
                return node
            self.respelled.add(symbol)
            return ast.copy_location(ast.Name(symbol, node.ctx), node)

        renamed = Renamer(table).visit(ast.Module(body, []))
        return _Replacer((ast.Attribute,), replace).rewrite(renamed.body)


class _Replacer(ast.NodeTransformer):
    """It replaces each node of some kinds, the innermost first."""

    def __init__(self, kinds: tuple[type, ...], replace: Callable[[Any], Any]) -> None:
        self._kinds = kinds
        self._replace = replace

    def rewrite(self, body: list[ast.stmt]) -> list[ast.stmt]:
        self.generic_visit(module := ast.Module(body, []))
        return module.body

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        return self._replace(node) if isinstance(node, self._kinds) else node


def _with_packages(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def is_for_type_checkers(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(ast.Name() | ast.Attribute() as test):
            return ast.unparse(test).endswith("TYPE_CHECKING")
    return False


def _top_level(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields the statements that importing runs, with one name in each import."""
    for statement in (each for top in body for each in run_on_import(top)):
        match statement:
            case ast.If(orelse=orelse) if is_for_type_checkers(statement):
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
