"""Removes what models add around a function to show it off: calls, prints, asserts, input()."""

import ast
from collections.abc import Iterable

from driftloop_server.languages.python.syntax import (
    Function,
    Globals,
    globals_of,
    names_in,
    parse,
    reachable,
    source_of,
)

_IMPORT = ast.Import | ast.ImportFrom
_CONSOLE_CALLS = frozenset({"print", "input"})
_RUNNERS = frozenset({"doctest", "unittest", "pytest"})


def without_demonstrations(code: str, entry_point: str, keep: Iterable[str] = ()) -> str:
    """Returns the code without the statements that only demonstrate it.

    It keeps all that the entry point or `keep` rely on, and every other effect, such as setting a
    limit.
    """
    body = parse(code).body
    if sum(not isinstance(statement, _IMPORT) for statement in body) <= 1:
        return code
    live = [s for s in body if not _never_matters(s)]
    live_globals = [globals_of(statement) for statement in live]
    needed = reachable(live_globals, {entry_point, *keep})
    # Reversed, the graph leads from the entry point to all that would call it.
    demo_names = reachable(
        [Globals(g.reads, g.binds) for g in live_globals], {entry_point, *_CONSOLE_CALLS, *_RUNNERS}
    )
    demo_names -= needed - {entry_point, *_CONSOLE_CALLS}

    kept = [
        (statement, names)
        for statement, names in zip(live, live_globals, strict=True)
        if names.binds & needed
        or _sets_attribute(statement, entry_point)
        or not names.reads & demo_names
    ]
    effects = [names for statement, names in kept if not _only_names(statement)]
    used = reachable(live_globals, needed.union(*(names.reads for names in effects)))
    result = [s for s, names in kept if not _only_names(s) or names.binds & used]
    return code if len(result) == len(body) else _cut(code, body, result)


def _never_matters(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert() | ast.Expr(ast.Constant() | ast.Name()) | ast.AnnAssign(value=None):
            return True
        case ast.If(test):
            return "__name__" in names_in(test)
    return False


def _sets_attribute(statement: ast.stmt, owner: str) -> bool:
    match statement:
        case ast.Assign([ast.Attribute(ast.Name(name))]):
            return name == owner
    return False


def _only_names(statement: ast.stmt) -> bool:
    """Says whether it is a plain assignment, which matters only if something reads it."""
    match statement:
        case ast.Assign(targets):
            return all(isinstance(target, ast.Name | ast.Tuple) for target in targets)
    return False


def _cut(code: str, body: list[ast.stmt], kept: list[ast.stmt]) -> str:
    """Returns the code with only the `kept` statements, cut by lines so their comments survive."""
    staying = {line for statement in kept for line in _lines(statement)}
    identities = set(map(id, kept))
    going = {line for s in body if id(s) not in identities for line in _lines(s)}
    if staying & going:
        return source_of(kept)
    last = max(staying)
    lines = enumerate(code.split("\n")[:last], start=1)
    return "\n".join(line for number, line in lines if number not in going)


def _lines(statement: ast.stmt) -> range:
    decorators = statement.decorator_list if isinstance(statement, Function | ast.ClassDef) else []
    first = decorators[0].lineno if decorators else statement.lineno
    return range(first, (statement.end_lineno or first) + 1)
