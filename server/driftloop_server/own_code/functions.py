"""Lists a project's public functions, and cuts each out of it with all that it needs."""

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from driftloop_server.core.limits import past_the_limit
from driftloop_server.core.task import Location
from driftloop_server.languages.python.module import SETTINGS, Module, is_import
from driftloop_server.languages.python.scopes import in_scope
from driftloop_server.languages.python.syntax import (
    Function,
    find_globals,
    is_string,
    list_names,
    parse,
    reads_on_loading,
)
from driftloop_server.own_code.codebase import Codebase
from driftloop_server.own_code.linking import SYMBOL_MARK, Linker
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.sources import IN_THE_SANDBOX, Project

Chooser = Callable[[Module, Iterable[str], str], list[ast.stmt]]

WITH_ITS_NEEDS = "with the code that it needs, it"


class SkippedError(Exception):
    """A function cannot become a task. The message says what its author could do about that."""


@dataclass(frozen=True)
class PublicFunction:
    """This is a function, or a static method of the class whose symbol is `owner`."""

    id: str
    module: str
    defined_at: Location
    definition: Function
    owner: str = ""
    obstacle: str = ""

    @property
    def symbol(self) -> str:
        return f"{self.definition.name}{SYMBOL_MARK}00" if self.owner else self.definition.name


def public_functions(
    project: Project, linker: Linker, *, with_private: bool = False
) -> list[PublicFunction]:
    """In a private module, a function is public only if a public module imports it."""
    found = {}
    public = {file.name for file in project.wanted if "._" not in file.name}
    for file in project.wanted:
        module, shown = file.name, file.shown
        body = linker.bodies.get(module, [])
        at_the_top = set(body)
        for node in in_scope(body):
            members = node.body if isinstance(node, ast.ClassDef) else [node]
            owner = node.name if isinstance(node, ast.ClassDef) else ""
            for each in members:
                if not isinstance(each, Function) or (owner and not _is_static(each)):
                    continue
                names = list(map(plain_name, filter(None, [owner, each.name])))
                if not with_private and any(name.startswith("_") for name in names):
                    continue
                offered = (
                    linker.resolve_symbol(other, names[0])
                    for other in linker.list_importers(names[0])
                    if other in public
                )
                if module in public or not public or (owner or each.name) in offered:
                    id_ = ".".join([module, *names])
                    place = Location(shown, each.lineno)
                    obstacle = _obstacle(each, module, is_at_the_top=node in at_the_top)
                    found[id_] = PublicFunction(id_, module, place, each, owner, obstacle)
    return list(found.values())


def _is_static(method: Function) -> bool:
    return any(getattr(each, "id", "") == "staticmethod" for each in method.decorator_list)


def _obstacle(function: Function, module: str, *, is_at_the_top: bool) -> str:
    top = module.partition(".")[0]
    if top in IN_THE_SANDBOX:
        return f"{top} is also the name of a module that programs can import. Rename it"
    if isinstance(function, ast.AsyncFunctionDef):
        return "it is async, and the sandbox has no event loop. Move its logic to a plain function"
    return "" if is_at_the_top else "it is defined inside an `if` or a `try`. Move it out"


class Cutout:
    """A cutout is one function with the statements that it needs.

    `choose` is the method of `Module` that says which those are. It raises LimitError if no
    program could hold even those that the function names.

    Attributes:
        code: All those statements.
        measured: The function, and any helper to which it only hands its arguments.
    """

    def __init__(
        self, function: PublicFunction, codebase: Codebase, choose: Chooser = Module.definitions_for
    ) -> None:
        self._choose = choose
        self._function = function
        self._codebase = codebase
        self.symbol = function.symbol
        self._copies: dict[ast.stmt, list[ast.stmt]] = {}
        self._require_room()
        self.code = self._needed_by({self.symbol, function.owner} - {""})
        own = [s for s in self.code if isinstance(s, Function) and s.name == self.symbol]
        replaced = set(own[:-1])  # such as its overloads
        self.code = [s for s in self.code if s not in replaced]
        self.measured = own[-1:]
        helpers = defaultdict[str, list[Function]](list)
        for statement in reversed(self.code):
            if isinstance(statement, Function) and statement.name != self.symbol:
                helpers[statement.name].append(statement)
        while unmeasured := helpers[_name_delegate(self.measured[-1])]:
            self.measured.append(unmeasured.pop())

    @cached_property
    def context(self) -> list[ast.stmt]:
        """Gives the statements that any program may have, which lead to no copy of the function."""
        hidden = {each.name for each in self.measured}
        context = []
        for statement in self.code:
            binds = find_globals(statement).binds
            if hidden & (binds | _needed_at_once(statement)):
                hidden |= binds
            else:
                context.append(statement)
        return context

    def setup_for(self, names: Iterable[str]) -> list[ast.stmt]:
        """Returns what tests that use these names need, beside the context and the function."""
        needed = self._needed_by(set(names) - {self.symbol})
        if not needed:
            return []
        code, context = set(self.code), set(self.context)
        rest = []
        for each in needed:
            is_own = each in context or (each in code and self.symbol in _changed_or_bound(each))
            if not is_own and self.symbol not in find_globals(each).binds:
                rest.append(each)
        return [*self._codebase.futures, *rest] if rest else []

    def with_methods_as_functions(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """Replaces `Class.method` with the function's symbol, if the function is that method."""
        function = self._function

        class Calls(ast.NodeTransformer):
            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                is_it = (
                    node.attr == function.definition.name
                    and ast.unparse(node.value) == function.owner
                )
                return ast.Name(function.symbol, ast.Load()) if is_it else self.generic_visit(node)

        return [Calls().visit(statement) for statement in body]

    def _require_room(self) -> None:
        """Refuses the function before any work that would grow with all that it needs."""
        codebase, function = self._codebase, self._function
        names = find_globals(function.definition).reads - {function.owner}
        needed = (
            codebase.without_examples(each)
            for each in codebase.whole.walk_bindings(names)
            if getattr(each, "name", None) not in (self.symbol, function.owner)
        )
        if codebase.is_too_large(needed):
            raise past_the_limit("program_bytes", WITH_ITS_NEEDS)

    def _needed_by(self, names: set[str]) -> list[ast.stmt]:
        if self._function.owner and self.symbol in names:
            names = names | find_globals(self._function.definition).reads | {self._function.owner}
        near = self._codebase.whole.definitions_for({*names, SETTINGS, "*"})
        module = self._codebase.as_module(tuple(each for s in near for each in self._copy(s)))
        if self._function.owner and self.symbol in names:
            names = {self.symbol}
        wanted = {*names, SETTINGS}
        if module.unbound(names):  # an `import *` may supply them
            wanted.add("*")
        needed = self._choose(module, wanted, self.symbol)
        return [*self._codebase.futures, *needed] if self.symbol in names else needed

    def _copy(self, statement: ast.stmt) -> list[ast.stmt]:
        """Returns the statement without its doctests. A static method is taken out of its class."""
        statement = self._codebase.without_examples(statement)
        if not self._function.owner:
            return [statement]
        if statement not in self._copies:
            body = self.with_methods_as_functions([copy.deepcopy(statement)])
            name = self._function.definition.name
            owner = body[0]
            if isinstance(owner, ast.ClassDef) and owner.name == self._function.owner:
                method = [s for s in owner.body if isinstance(s, Function) and s.name == name][-1]
                [stub] = parse(
                    f"@staticmethod\ndef {name}(*given, **named):\n"
                    f"    return {self.symbol}(*given, **named)"
                ).body
                owner.body[owner.body.index(method)] = stub
                method.name = self.symbol
                method.decorator_list = [
                    d for d in method.decorator_list if ast.unparse(d) != "staticmethod"
                ]
                body.append(method)
            self._copies[statement] = body
        return self._copies[statement]


def _name_delegate(function: Function) -> str:
    """Names the helper in `def f(a): return _f(a)`, which is the function by another name."""
    match [s for s in function.body if not is_string(s)]:
        case [
            ast.Return(ast.Call(ast.Name(name)) as call)
            | ast.Expr(ast.YieldFrom(ast.Call(ast.Name(name)) as call))
        ]:
            given = [getattr(each, "value", each) for each in (*call.args, *call.keywords)]
            parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
            if all(getattr(each, "id", None) in parameters for each in given):
                return name
    return ""


def _needed_at_once(statement: ast.stmt) -> set[str]:
    """Returns the names that loading the statement reads, without those in a class's methods."""
    if not isinstance(statement, ast.ClassDef):
        return reads_on_loading(statement)
    parts = (*statement.decorator_list, *statement.bases, *statement.keywords)
    return set().union(*map(list_names, parts), *map(_needed_at_once, statement.body))


def _changed_or_bound(statement: ast.stmt) -> set[str]:
    """Returns the names that a statement binds, or to which it adds, as `@f.register` does."""
    names = set(find_globals(statement).binds)
    if isinstance(statement, ast.ClassDef):
        return names
    parts = statement.decorator_list if isinstance(statement, Function) else [statement]
    for part in parts:
        for node in ast.walk(part):
            if isinstance(node, ast.Attribute):
                names.update(list_names(node.value))
    return names


def missing_packages(statements: Collection[ast.stmt]) -> Iterator[str]:
    """Yields the packages that the statements import as they load, and the sandbox lacks."""
    for statement in filter(is_import, statements):
        name = getattr(statement, "module", None) or statement.names[0].name
        top = name.partition(".")[0]
        if top not in IN_THE_SANDBOX:
            yield top
