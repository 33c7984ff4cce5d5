"""Removes what models add around a function to show it off: calls, prints, asserts, input()."""

import ast
import builtins
import sys
from collections.abc import Collection, Iterator

from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import (
    Function,
    Globals,
    globals_of,
    names_in,
    parse,
    reachable,
    reads_on_loading,
    source_of,
)

_IMPORTABLE = sys.stdlib_module_names | {"numpy"}
_CONSOLE_CALLS = frozenset({"print", "input", "open"})
_DATA = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict
_RUNNERS = frozenset({"doctest", "unittest", "pytest"})


def without_demonstrations(code: str, entry_point: str, keep: Collection[str] = ()) -> str:
    """Returns the code without the statements that only demonstrate it.

    It keeps all that the entry point or `keep` rely on, and every other effect, such as setting a
    limit.
    """
    body = parse(code).body
    if len(body) <= 1:
        return code
    live = [s for s in _without_shadowing(body, entry_point) if not _never_matters(s)]
    live = _loadable(live, entry_point, keep)
    filling = set(map(id, Module(live).definitions_for({entry_point, *keep}, entry_point)))
    live_globals = [globals_of(statement) for statement in live]
    needed = reachable(live_globals, {entry_point, *keep})
    # Reversed, the graph leads from the entry point to all that would call it.
    users = [Globals(g.reads, g.binds) for g in live_globals]
    trial_names = reachable(users, {entry_point, *_CONSOLE_CALLS, *_RUNNERS} - {"print"})
    demo_names = trial_names | reachable(users, {"print"})
    demo_names -= needed - {entry_point, *_CONSOLE_CALLS}

    kept = [
        (statement, names)
        for statement, names in zip(live, live_globals, strict=True)
        if names.binds & needed
        or _sets_attribute(statement, entry_point)
        or not names.reads & demo_names
        or (id(statement) in filling and not names.reads & trial_names)  # although it prints
    ]
    kept_for_effect = {id(s) for s, _ in kept if id(s) in filling or not _only_names(s)}
    effects = [names for statement, names in kept if id(statement) in kept_for_effect]
    used = reachable(live_globals, needed.union(*(names.reads for names in effects)))
    result = [s for s, names in kept if id(s) in kept_for_effect or names.binds & used]
    return code if len(result) == len(body) else _cut(code, body, result)


def _without_shadowing(body: list[ast.stmt], entry_point: str) -> Iterator[ast.stmt]:
    """Drops example data that takes the name of a function, as `sum = total([1, 2])` does."""
    functions = set[str]()
    for statement in body:
        match statement:
            case ast.FunctionDef(name):
                calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
                called = {function.id for function in calls if isinstance(function, ast.Name)}
                functions |= {name} | (called & globals_of(statement).reads)
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name(callee))) if callee == entry_point:
                if name in functions:
                    continue
            case ast.Assign([ast.Name(name)], value) if isinstance(value, _DATA):
                if name in functions:
                    continue
        yield statement


def _loadable(body: list[ast.stmt], entry_point: str, keep: Collection[str]) -> list[ast.stmt]:
    """Drops what the function does not need, and what would keep it from loading.

    That is mostly a test file which a base model ran on into, with its imports.
    """
    defined = {s.name for s in body if isinstance(s, Function | ast.ClassDef)}
    # `from solution import f` would replace the function that is under test.
    body = [
        s for s in body if not (_is_foreign(s) and entry_point in defined & globals_of(s).binds)
    ]
    needed = set(map(id, Module(body).definitions_for({entry_point, *keep}, entry_point)))
    known, kept = set(vars(builtins)), []
    for statement in body:
        reads = reads_on_loading(statement)
        binds = globals_of(statement).binds
        is_a_trial = (
            entry_point in known and not binds & defined and reads & defined - {entry_point}
        )
        lacks_a_name = "*" not in known and reads - known - binds
        if id(statement) in needed or not (_is_foreign(statement) or is_a_trial or lacks_a_name):
            kept.append(statement)
            known |= binds
    return kept


def _is_foreign(statement: ast.stmt) -> bool:
    """Says whether the statement imports a package that no sandbox has."""
    match statement:
        case ast.Import(aliases):
            return any(alias.name.partition(".")[0] not in _IMPORTABLE for alias in aliases)
        case ast.ImportFrom(module, level=level):
            return bool(level) or str(module).partition(".")[0] not in _IMPORTABLE
    return False


def _never_matters(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert() | ast.Expr(ast.Constant() | ast.Name()) | ast.AnnAssign(value=None):
            return True
        case ast.If(test):
            return "__name__" in names_in(test) or "sys.argv" in ast.unparse(test)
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
