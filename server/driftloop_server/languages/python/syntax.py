"""Parses Python, and finds the module-level names that a statement binds and reads."""

import ast
import re
import symtable
from collections.abc import Iterable
from typing import NamedTuple

from driftloop_sandbox import parsing

Function = ast.FunctionDef | ast.AsyncFunctionDef
# What rewriting valid Python can raise: on deep nesting, and on a few f-strings before 3.12.
CANNOT_REWRITE = (RecursionError, ValueError)
TOO_INTRICATE = "it nests too deeply, or has an f-string that cannot be rewritten"


def parse(source: str) -> ast.Module:
    """Parses the source, or raises SyntaxError, even for null bytes and deep nesting."""
    try:
        tree: ast.Module = parsing.parse(source)
        return tree
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    except (RecursionError, MemoryError):
        raise SyntaxError("it nests too deeply") from None


def unparse_statements(statements: Iterable[ast.stmt]) -> str:
    return ast.unparse(ast.Module(list(statements), []))


def list_names(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def list_identifiers(tree: ast.AST) -> set[str]:
    """Returns every name in the tree, with those of parameters, definitions and imports."""
    fields = ("id", "arg", "name", "asname")
    values = (getattr(node, field, None) for node in ast.walk(tree) for field in fields)
    return {value for value in values if isinstance(value, str)}


def list_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def find_function(tree: ast.Module, name: str) -> Function | None:
    """Returns the function's last top-level definition, which is the one that wins, or None."""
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


def find_globals(statement: ast.stmt) -> Globals:
    """Returns the module-level names that the statement binds and reads.

    A function's own parameters and locals do not count.
    """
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


def reads_on_loading(statement: ast.stmt) -> set[str]:
    """Returns the names that a top-level statement needs at once, and not only in later calls."""
    if not isinstance(statement, Function):
        return set(find_globals(statement).reads)
    parts = [*statement.decorator_list, statement.args, statement.returns]
    return {name for part in parts if part for name in list_names(part)} & find_globals(
        statement
    ).reads


def list_functions(owner: ast.Module | ast.ClassDef) -> list[Function]:
    return [statement for statement in owner.body if isinstance(statement, Function)]


def without_docstrings(code: str) -> str:
    """Returns a dump of the tree that differs only if the programs may behave differently."""
    tree = parse(code)
    for owner in (tree, *list_functions(tree)):
        owner.body = [statement for statement in owner.body if not is_string(statement)]
    return ast.dump(tree)


def find_first_line(statement: ast.stmt) -> int:
    """Returns the line of its first decorator, or else its own."""
    parts = [statement, *getattr(statement, "decorator_list", [])]
    return min(part.lineno for part in parts)


def remove_docstrings(tree: ast.AST) -> None:
    """Removes from each class and function every string that stands alone."""
    for node in ast.walk(tree):
        if isinstance(node, Function | ast.ClassDef):
            node.body = [each for each in node.body if not is_string(each)] or [ast.Pass()]
