"""Finds a program that passes a task's tests without doing its work."""

import ast
import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftloop_server.languages.python.syntax import Function, find_function, parse
from driftloop_server.own_code.trials import Bench, Trial

_CONSTANT = "always gives the same answer"
# The first call finds the value or the error that all later ones give.
_REPEATING = """
def _repeating(function):
    import copy, functools, itertools
    first, depth = [], 0

    @functools.wraps(function)
    def repeat(*given, **named):
        nonlocal depth
        if depth:
            return function(*given, **named)
        if not first:
            depth = 1
            try:
                value = function(*given, **named)
                first[:] = itertools.tee(value)[0] if hasattr(value, '__next__') else value, None
            except Exception as error:
                first[:] = None, error
            depth = 0
        value, error = first
        if error is not None:
            raise error
        return copy.copy(value) if hasattr(value, '__next__') else value

    return repeat
"""


def passing_shortcut(bench: Bench, trials: Sequence[Trial]) -> str:
    """Says what such a program does, or returns "" if none passes."""
    # With one result for all, a function that changes its arguments may still do some work.
    if len({trial.outcome for trial in trials}) == 1 and not any(t.is_watched for t in trials):
        return _CONSTANT
    for description, code in _shortcuts(bench.code, bench.entry_point):
        if replace(bench, code=code, prelude=_REPEATING).passes(trials):
            return description
    return ""


def _shortcuts(code: str, entry_point: str) -> Iterator[tuple[str, str]]:
    """Yields each one with the function's decorators and without, as a model may write either."""
    tree = parse(code)
    function = find_function(tree, entry_point)
    assert function is not None

    def program(**fields: object) -> str:
        changed = copy.copy(function)
        vars(changed).update(fields)
        return "\n".join(ast.unparse(changed if each is function else each) for each in tree.body)

    decorators = function.decorator_list
    repeating = ast.Name("_repeating")
    yield _CONSTANT, program(decorator_list=[repeating, *decorators])
    if decorators:
        yield _CONSTANT, program(decorator_list=[*decorators, repeating])
    yield "does nothing", program(body=[ast.Pass()])
    for argument in _arguments(function):
        description = f"only returns {argument}"
        body = parse(f"return {argument}").body
        yield description, program(body=body)
        if decorators:
            yield description, program(body=body, decorator_list=[])


def _arguments(function: Function) -> Iterator[str]:
    given = function.args
    yield from (each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs))
    if given.vararg:
        yield from (f"{given.vararg.arg}{part}" for part in ("", "[0]", "[-1]"))
