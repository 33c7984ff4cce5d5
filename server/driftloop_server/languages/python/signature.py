"""Builds the signature that a model is given, beside the description, to write a function."""

import ast
import copy
from dataclasses import replace
from itertools import takewhile

from driftloop_server.core.language import Signature
from driftloop_server.core.task import Task
from driftloop_server.languages.policy.statements import reachable
from driftloop_server.languages.python.decorators import without_decorators
from driftloop_server.languages.python.module import Module, is_import
from driftloop_server.languages.python.syntax import (
    Function,
    find_function,
    find_globals,
    list_functions,
    parse,
    reads_on_loading,
    unparse_statements,
)

_ALL_OF_TYPING = ast.dump(parse("from typing import *").body[0])


def signature_from(name: str, header: str, context: str = "") -> Signature:
    """Makes a signature, and finds the names that its context defines."""
    return Signature(name, header, context, _defined_names(context))


def parse_parameters(signature: Signature) -> ast.arguments:
    [function] = list_functions(parse(signature.header + " pass"))
    return function.args


def _defined_names(context: str) -> frozenset[str]:
    return frozenset(name for s in parse(context).body for name in find_globals(s).binds)


def find_signature(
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
    stub.body = [ast.Pass()]
    if not decorated:
        stub.decorator_list = []
    # What a decorator needs was chosen with the context, which leaves its other users out.
    in_decorators = find_globals(stub).reads - find_globals(without_decorators(stub)).reads
    wanted = find_globals(stub).reads - (in_decorators & _defined_names(context)) - {entry_point}
    others = Module(s for s in tree.body if not _gives_away(s, entry_point))
    needed = others.definitions_for(wanted, entry_point)
    is_annotated = any(isinstance(node, ast.arg) and node.annotation for node in ast.walk(stub))
    if is_annotated or stub.returns:
        needed += [s for s in tree.body if ast.dump(s) == _ALL_OF_TYPING]
    header = ast.unparse(stub).removesuffix("pass").rstrip()
    return signature_from(
        entry_point, header, with_context(context, unparse_statements(needed)).strip()
    )


def find_task_signature(task: Task, code: str) -> Signature | None:
    """Returns the signature in `code`, which is the task's reference or its prompt."""
    if not task.scaffold:
        return find_signature(code, task.entry_point, task.context, decorated=task.is_own_code)
    signature = find_signature(code, task.entry_point, "", decorated=True)
    if signature is None:
        return None
    given = signature.given_names | _defined_names(task.context)
    return replace(signature, given_names=given, outline=task.context)


def join_reference(task: Task) -> str:
    return task.code if task.scaffold else with_context(task.code, task.context)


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
    bound = {name for statement in supplied for name in find_globals(statement).binds}
    present = set(map(ast.dump, supplied))

    def is_supplied(statement: ast.stmt) -> bool:
        names = find_globals(statement).binds - {"*"}
        return ast.dump(statement) in present or (bool(names) and names <= bound)

    missing = [statement for statement in given if not is_supplied(statement)]
    if not missing:
        return code
    futures = [s for s in body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    needed_at_once = {name for statement in missing for name in reads_on_loading(statement)}
    if reachable(list(map(find_globals, given)), needed_at_once) & bound:
        # Those could not run before the code's copies of what they read, so the copies go.
        copies = set(map(ast.dump, [*given, *futures]))
        return unparse_statements(
            [*futures, *given, *(s for s in body if ast.dump(s) not in copies)]
        )
    lines = code.split("\n")
    after_futures = max((each.end_lineno or 0 for each in futures), default=0)
    lines.insert(after_futures, unparse_statements(missing) + "\n")
    return "\n".join(lines)
