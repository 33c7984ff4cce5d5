"""Builds the signature that a model is given, beside the description, to write a function."""

import ast
import copy
from itertools import takewhile

from driftloop_server.core.language import Signature
from driftloop_server.languages.python.decorators import without_decorators
from driftloop_server.languages.python.module import Module, is_import
from driftloop_server.languages.python.syntax import (
    Function,
    find_function,
    globals_of,
    parse,
    reachable,
    reads_on_loading,
    source_of,
)


def signature_from(name: str, header: str, context: str = "") -> Signature:
    """Makes a signature, and finds the names that its context defines."""
    return Signature(name, header, context, _defined_names(context))


def _defined_names(context: str) -> frozenset[str]:
    return frozenset(name for s in parse(context).body for name in globals_of(s).binds)


def signature_of(
    code: str, entry_point: str, context: str, *, decorated: bool = False
) -> Signature | None:
    """Returns the function's signature, or None if `code` has no such function.

    The context gains what the `def` line itself needs. A `decorated` header keeps the decorators,
    which a reply that is begun with it could not add.
    """
    tree = parse(code)
    function = find_function(tree, entry_point)
    if function is None:
        return None
    stub = copy.copy(function)
    stub.body, stub.decorator_list = [ast.Pass()], function.decorator_list * decorated
    # What a decorator needs was chosen with the context, which leaves its other users out.
    in_decorators = globals_of(stub).reads - globals_of(without_decorators(stub)).reads
    wanted = globals_of(stub).reads - (in_decorators & _defined_names(context)) - {entry_point}
    others = Module(s for s in tree.body if not _gives_away(s, entry_point))
    needed = others.definitions_for(wanted, entry_point)
    if (
        any(isinstance(node, ast.arg) and node.annotation for node in ast.walk(stub))
        or stub.returns
    ):
        needed += [s for s in tree.body if ast.dump(s) == _ALL_OF_TYPING]
    header = ast.unparse(stub).removesuffix("pass").rstrip()
    return signature_from(entry_point, header, with_context(context, source_of(needed)).strip())


def _gives_away(statement: ast.stmt, entry_point: str) -> bool:
    """Says whether the statement is the function, or cannot be loaded without it."""
    if isinstance(statement, ast.ClassDef):
        return False
    is_the_function = isinstance(statement, Function) and statement.name == entry_point
    return is_the_function or entry_point in reads_on_loading(statement)


def with_context(code: str, context: str) -> str:
    """Returns `code`, after those statements of `context` that it does not supply itself."""
    if not context.strip() or code.startswith(context):
        return code
    body, given = parse(code).body, parse(context).body
    # An import comes too late once a definition has needed it, as for its annotations.
    early = len(list(takewhile(lambda s: not isinstance(s, Function | ast.ClassDef), body)))
    supplied = [s for place, s in enumerate(body) if place < early or not is_import(s)]
    bound = {name for statement in supplied for name in globals_of(statement).binds}
    present = set(map(ast.dump, supplied))
    missing = [
        statement
        for statement in given
        if ast.dump(statement) not in present
        and not set() < globals_of(statement).binds - {"*"} <= bound
    ]
    if not missing:
        return code
    futures = [s for s in body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    needed_at_once = {name for statement in missing for name in reads_on_loading(statement)}
    if reachable(list(map(globals_of, given)), needed_at_once) & bound:
        # Those could not run before the code's copies of what they read, so the copies go.
        copies = set(map(ast.dump, [*given, *futures]))
        return source_of([*futures, *given, *(s for s in body if ast.dump(s) not in copies)])
    lines = code.split("\n")
    lines.insert(futures[-1].end_lineno or 0 if futures else 0, source_of(missing) + "\n")
    return "\n".join(lines)


_ALL_OF_TYPING = ast.dump(parse("from typing import *").body[0])
