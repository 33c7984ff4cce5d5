"""Parsing, and which module-level names a statement binds and reads."""

import ast
import builtins
import re
import symtable
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
# What rewriting valid Python can raise: on deep nesting, and on a few f-strings before 3.12.
CANNOT_REWRITE = (RecursionError, ValueError)
TOO_INTRICATE = "it nests too deeply, or has an f-string that cannot be rewritten"


def parse(source: str) -> ast.Module:
    """Raises SyntaxError for all that Python would refuse, null bytes and deep nesting too."""
    try:
        return ast.parse(source)
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    except (RecursionError, MemoryError):
        raise SyntaxError("it nests too deeply") from None


def source_of(statements: Iterable[ast.stmt]) -> str:
    return ast.unparse(ast.Module(list(statements), []))


def names_in(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def identifiers_in(tree: ast.AST) -> set[str]:
    """Names, and those of parameters, definitions and imports."""
    fields = ("id", "arg", "name", "asname")
    values = (getattr(node, field, None) for node in ast.walk(tree) for field in fields)
    return {value for value in values if isinstance(value, str)}


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def find_function(tree: ast.Module, name: str) -> Function | None:
    """The definition that wins, which is the last."""
    return next(
        (s for s in reversed(tree.body) if isinstance(s, Function) and s.name == name), None
    )


def is_string(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


class Globals(NamedTuple):
    binds: frozenset[str]
    reads: frozenset[str]


def globals_of(statement: ast.stmt) -> Globals:
    """A function's own parameters and locals do not count."""
    match statement:
        case ast.Import(names) | ast.ImportFrom(names=names):
            bound = (alias.asname or alias.name.partition(".")[0] for alias in names)
            return Globals(frozenset(bound), frozenset())
    module = symtable.symtable(ast.unparse(statement), "program", "exec")
    binds = {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}
    reads = {s.get_name() for s in module.get_symbols() if s.is_referenced()}
    scopes = module.get_children()
    while scopes:
        scope = scopes.pop()
        reads.update(s.get_name() for s in scope.get_symbols() if s.is_global())
        scopes += scope.get_children()
    return Globals(frozenset(binds), frozenset(reads))


def reachable(statements: Sequence[Globals], names: Iterable[str]) -> set[str]:
    """`names`, and every name that the statements binding them read, in turn."""
    reads_of = defaultdict[str, list[frozenset[str]]](list)
    for statement in statements:
        for name in statement.binds:
            reads_of[name].append(statement.reads)
    found = set(names)
    pending = list(found)
    while pending:
        for reads in reads_of[pending.pop()]:
            pending += reads - found
            found |= reads
    return found


class Module:
    """Top-level statements, with the names that each binds and reads."""

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self._statements = list(statements)
        self._globals = [
            own._replace(binds=own.binds | (own.reads & _changed_by(statement)))
            for statement, own in ((s, globals_of(s)) for s in self._statements)
        ]

    def definitions_for(self, names: Iterable[str]) -> list[ast.stmt]:
        """The statements it takes to give these names their meaning."""
        needed = reachable(self._globals, names)
        pairs = zip(self._statements, self._globals, strict=True)
        return [statement for statement, own in pairs if own.binds & needed]

    def unbound(self, names: Iterable[str]) -> set[str]:
        """What those statements read, and neither the module nor Python defines."""
        bound = {name for own in self._globals for name in own.binds}
        return reachable(self._globals, names) - bound - vars(builtins).keys()


def _changed_by(statement: ast.stmt) -> set[str]:
    """Such as `table` in `table[key] = 1` and in `table.update(more)`."""
    changed = set()
    for node in () if isinstance(statement, Function | ast.ClassDef) else ast.walk(statement):
        match node:
            case (
                ast.Attribute(owner, ctx=ast.Store())
                | ast.Subscript(owner, ctx=ast.Store())
                | ast.Expr(ast.Call(ast.Attribute(owner)))
            ):
                changed |= names_in(owner)
    return changed
