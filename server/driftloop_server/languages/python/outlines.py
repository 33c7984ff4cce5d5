"""Takes out of a program what only repeats its task's outline, which is shown and never run."""

import ast
import sys
from collections.abc import Iterable

from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import (
    Function,
    find_first_line,
    parse,
    unparse_statements,
)


def without_outline(source: str, outline: str, name: str) -> str:
    """Drops each definition of a name that the outline has, so that the project's own is used.

    If the program writes one of those classes again, the method `name` is lifted out of it, and
    only the members that the outline lacks stay. It raises SyntaxError.
    """
    shown = parse(outline).body
    given = list_bound_names(shown) - {name}
    classes = {each.name: each for each in shown if isinstance(each, ast.ClassDef)}
    body, lines = parse(source).body, source.split("\n")
    is_at_the_top = any(isinstance(each, Function) and each.name == name for each in body)
    for statement, earlier in reversed(list(zip(body, [None, *body], strict=False))):
        bound = list_bound_names([statement])
        if not (bound and bound <= given and _is_a_definition(statement)):
            continue
        first, last = find_first_line(statement), statement.end_lineno
        if earlier and earlier.end_lineno == first:  # they share a line, as in `a = 1; b = 2`
            continue
        kept: list[ast.stmt] = []
        if isinstance(statement, ast.ClassDef) and statement.name in classes:
            kept = _list_new_parts(
                statement, classes[statement.name], name, lifts=not is_at_the_top
            )
        lines[first - 1 : last] = [unparse_statements(kept)] if kept else []
    return "\n".join(lines).strip("\n")


def _is_a_definition(statement: ast.stmt) -> bool:
    """An import counts if it is of the project, which the sandbox could not import."""
    if isinstance(statement, ast.ImportFrom):
        package = (statement.module or "").partition(".")[0]
        return bool(statement.level) or package not in {*sys.stdlib_module_names, "numpy"}
    return isinstance(statement, Function | ast.ClassDef | ast.Assign | ast.AnnAssign)


def _list_new_parts(
    written: ast.ClassDef, shown: ast.ClassDef, name: str, *, lifts: bool
) -> list[ast.stmt]:
    known = list_bound_names(shown.body) | {name}
    parts: list[ast.stmt] = []
    if members := _list_new_members(written.body, known):
        parts.append(ast.ClassDef(written.name, [], [], members, []))
    if lifts:
        methods = (node for node in ast.walk(written) if isinstance(node, Function))
        parts += [method for method in methods if method.name == name][-1:]
    return parts


def _list_new_members(body: Iterable[ast.stmt], known: set[str]) -> list[ast.stmt]:
    return [member for member in body if list_bound_names([member]) - known]
