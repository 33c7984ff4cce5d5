"""Puts a program in the place that a task's scaffold keeps for it.

A scaffold is the code around one function, which the sandbox runs and no model sees. The function
itself is not in it, so whatever names the function there, or inherits it, gets the program.
"""

import ast
import builtins
import copy
from collections.abc import Iterator, Sequence
from functools import lru_cache

from driftloop_server.core.language import Program
from driftloop_server.languages.python.members import (
    Kind,
    classify_method,
    is_special,
    read_binding,
)
from driftloop_server.languages.python.module import is_import
from driftloop_server.languages.python.outlines import without_outline
from driftloop_server.languages.python.scopes import Renamer, list_bound_names
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    Function,
    find_first_line,
    find_function,
    list_identifiers,
    parse,
    reads_on_loading,
    unparse_statements,
)

SLOT = "__program__"
_CALLER = "_call_the_method"
# Tests call a method as a function, whose first argument is the instance or the class.
_CALLS = {
    Kind.METHOD: "member.__get__(first, type(first))(*given, **named)",
    Kind.CLASS_METHOD: "member.__get__(None, first)(*given, **named)",
    Kind.STATIC_METHOD: "member.__get__(None, owner)(*given, **named)",
    Kind.PROPERTY: "member.__get__(first, type(first))",
    Kind.SETTER: "member.__set__(first, *given)",
    Kind.DELETER: "member.__delete__(first)",
}


class Scaffold:
    """It raises SyntaxError unless exactly one `def` in `source` has the body `__program__`."""

    def __init__(self, source: str) -> None:
        self._source = ast.unparse(parse(source))  # in one layout, so that lines can be spliced
        body = parse(self._source).body
        slots = list(_find_slots(body, []))
        if len(slots) != 1:
            raise SyntaxError(f"exactly one function or method must have the body {SLOT}")
        [(self._slot, owners)] = slots
        self._owners = [owner.name for owner in owners]
        self._members = list_bound_names(owners[-1].body) if owners else set()
        top = owners[0] if owners else self._slot
        self._names = list_bound_names(body)
        self._later_names = list_bound_names(body[body.index(top) :])
        self._imports = {ast.dump(each) for each in body if is_import(each)}
        lines = self._source.split("\n")
        self._before = lines[: find_first_line(top) - 1]
        self._opening = lines[find_first_line(top) - 1 : find_first_line(self._slot) - 1]
        self._closing = lines[self._slot.end_lineno :]

    def fill(self, program: Program, outline: str = "") -> Program:
        """Returns a program that runs by itself. What is not valid is left for the sandbox."""
        try:
            body = parse(without_outline(program.code, outline, program.entry_point)).body
            if program.entry_point not in list_bound_names(body):
                return Program("", program.entry_point)
            if self._owners:
                return self._fill_method(body, program.entry_point)
            return self._fill_function(body, program.entry_point)
        except (SyntaxError, *CANNOT_REWRITE):
            return program

    def _fill_function(self, body: list[ast.stmt], entry_point: str) -> Program:
        name = self._slot.name
        if name != entry_point and hasattr(builtins, name):
            # The program's writer saw another name, and so means the built-in by this one.
            renamed = Renamer({name: f"{name}_"}).visit(parse(self._source))
            return Scaffold(ast.unparse(renamed))._fill_function(body, entry_point)
        body = self._kept_apart(body, {entry_point: name})
        first, last = self._split_by_order(body, self._later_names - {name}, name)
        return Program(self._join(first, [], last), name)

    def _fill_method(self, body: list[ast.stmt], entry_point: str) -> Program:
        classes = [s for s in body if isinstance(s, ast.ClassDef) and s.name == self._owners[-1]]
        members = [
            member
            for owner in classes
            for member in owner.body
            if not list_bound_names([member]) & self._members
        ]
        body = [each for each in body if each not in classes]
        method = find_function(ast.Module(body, []), entry_point)
        if method:
            body = [s for s in body if not (isinstance(s, Function) and s.name == entry_point)]
        else:  # it is assigned, as in `func = lambda self: 1`
            body = Renamer({entry_point: f"{_CALLER}_"}).visit(ast.Module(body, [])).body
            forwarding = f"def method(*given, **named): return {_CALLER}_(*given, **named)"
            method = find_function(parse(forwarding), "method")
            assert method is not None
        is_free = entry_point not in self._names and not hasattr(builtins, entry_point)
        aliases = {entry_point: _CALLER} if is_free and not is_special(entry_point) else {}
        # They are renamed together, and in a class, where the members keep their names.
        owner = ast.ClassDef(f"{_CALLER}_class", [], [], [*members, self._bind(method)], [])
        *body, _ = self._kept_apart([*body, owner], aliases)
        first, last = self._split_by_order(body, self._later_names | {_CALLER}, _CALLER)
        return Program(self._join(first, owner.body, [*self._write_caller(), *last]), _CALLER)

    def _bind(self, method: Function) -> Function:
        """Gives it the slot's name and decorators, which make it a property or the like."""
        given = set(map(ast.dump, self._slot.decorator_list))
        own = [d for d in method.decorator_list if not read_binding(d) and ast.dump(d) not in given]
        method.name = self._slot.name
        method.decorator_list = [*copy.deepcopy(self._slot.decorator_list), *own]
        return method

    def _kept_apart(self, body: list[ast.stmt], names: dict[str, str]) -> list[ast.stmt]:
        """Renames what the program defines, where the scaffold has something of the same name."""
        module = ast.Module(body, [])
        own = [s for s in body if ast.dump(s) not in self._imports and not _imports_a_package(s)]
        taken = self._names | list_identifiers(module)
        renamed = dict(names)
        for name in (list_bound_names(own) & self._names) - names.keys():
            renamed[name] = f"{name}_"
            while renamed[name] in taken:
                renamed[name] += "_"
        Renamer(renamed).visit(module)
        return module.body

    def _split_by_order(
        self, body: list[ast.stmt], later: set[str], name: str
    ) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """Returns what can load in the slot's place, and what needs one of the `later` names."""
        first, last, later = list[ast.stmt](), list[ast.stmt](), set(later)
        for statement in body:
            bound = list_bound_names([statement])
            if name not in bound and later & reads_on_loading(statement):
                last.append(statement)
                later |= bound
            else:
                first.append(statement)
        return first, last

    def _join(self, first: list[ast.stmt], members: list[ast.stmt], last: list[ast.stmt]) -> str:
        futures = [each for each in first if getattr(each, "module", "") == "__future__"]
        parts = [
            unparse_statements(futures),
            *self._before,
            unparse_statements(each for each in first if each not in futures),
            *self._opening,
            _indent(members, len(self._owners)),
            *self._closing,
            unparse_statements(last),
        ]
        return "\n".join(parts).strip()

    def _write_caller(self) -> list[ast.stmt]:
        kind, name = classify_method(self._slot), self._slot.name
        if name.startswith("__") and not is_special(name):
            name = f"_{self._owners[-1].lstrip('_')}{name}"
        first = "" if kind is Kind.STATIC_METHOD else "first, /, "
        lines = [
            f"def {_CALLER}({first}*given, **named):",
            f"owner = globals()[{self._owners[0]!r}]" + "".join(f".{n}" for n in self._owners[1:]),
            f"member = owner.__dict__[{name!r}]",
        ]
        if kind.takes_an_instance:
            lines.append("assert isinstance(first, owner)")
        elif kind is Kind.CLASS_METHOD:
            lines.append("assert issubclass(first, owner)")
        return parse("\n    ".join([*lines, f"return {_CALLS[kind]}"])).body


@lru_cache(maxsize=128)
def read_scaffold(source: str) -> Scaffold:
    return Scaffold(source)


def _find_slots(
    body: Sequence[ast.stmt], owners: list[ast.ClassDef]
) -> Iterator[tuple[Function, list[ast.ClassDef]]]:
    for statement in body:
        match statement:
            case ast.FunctionDef(body=[ast.Expr(ast.Name(name))]) if name == SLOT:
                yield statement, owners
            case ast.ClassDef():
                yield from _find_slots(statement.body, [*owners, statement])


def _imports_a_package(statement: ast.stmt) -> bool:
    """`import os.path` cannot bind `os` under another name."""
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return any("." in alias.name and not alias.asname for alias in aliases)


def _indent(members: list[ast.stmt], depth: int) -> str:
    """Writes them inside classes, since adding spaces to each line would change a long string."""
    for _ in range(depth):
        members = [ast.ClassDef("_", [], [], members, [])]
    return unparse_statements(members).split("class _:", depth)[-1]
