"""Finds the decorators that a statement applies, and the part of one that runs at that time."""

import ast
import copy
from collections.abc import Iterator

from driftloop_server.languages.python.scopes import in_scope
from driftloop_server.languages.python.syntax import Function, list_names


def applied_decorators(statement: ast.stmt) -> Iterator[ast.expr]:
    """Yields the decorators of a function, or of a class and its members."""
    if isinstance(statement, Function | ast.ClassDef):
        yield from statement.decorator_list
    if isinstance(statement, ast.ClassDef):
        for member in statement.body:
            yield from applied_decorators(member)


def decorator_name(decorator: ast.expr) -> str:
    """Returns `app.route` for both `@app.route` and `@app.route("/")`."""
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)


def without_decorators(statement: ast.stmt) -> ast.stmt:
    if not isinstance(statement, Function | ast.ClassDef):
        return statement
    bare = copy.copy(statement)
    bare.decorator_list = []
    if isinstance(bare, ast.ClassDef):
        bare.body = list(map(without_decorators, bare.body))
    return bare


def without_wrappers(decorator: Function, *, takes_arguments: bool) -> Function:
    """Returns a copy in which the functions that only run when they are called later are empty.

    A decorator that `takes_arguments` returns another, which runs at once too.
    """
    trimmed = copy.deepcopy(decorator)
    _empty_wrappers(trimmed, takes_arguments)
    return trimmed


def _empty_wrappers(function: Function, returns_a_decorator: bool) -> None:
    nodes = list(in_scope(function.body))
    returned = {name for node in nodes if isinstance(node, ast.Return) for name in list_names(node)}
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    for inner in nodes:
        if isinstance(inner, Function) and inner.name in returned - called:
            if returns_a_decorator and not inner.args.vararg:
                _empty_wrappers(inner, returns_a_decorator=False)
            else:
                inner.body = [ast.Pass()]
