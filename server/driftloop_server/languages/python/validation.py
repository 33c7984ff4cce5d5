"""Checks that the source in a task's fields is Python, without running it."""

import ast

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.limits import past_the_limit
from driftloop_server.core.task import Test
from driftloop_server.languages.python.syntax import parse


def validate_source(source: str, field: str) -> None:
    _require_python(source, f"{field} is not Python")


def validate_test(test: Test, name: str) -> None:
    if test.script:
        validate_source(test.script, f"the `script` of {name}")
    elif test.expression:
        statements, _, last = test.expression.strip().rpartition("\n")
        validate_source(statements, f"the `expression` of {name}")
        _require_python(
            f"_ = {last}", f"the `expression` of {name} does not end in a line of value"
        )
    else:
        _require_arguments(test.input, f"the `input` of {name} is not an argument list")
    if test.output is not None:
        problem = f"the `output` of {name} is not a Python value"
        if not test.output.strip():
            raise BadTaskError(f"{problem}: it is empty. An empty string is written \"''\"")
        _require_python(f"({test.output}\n)", problem)


def _require_arguments(source: str, problem: str) -> None:
    match _require_python(f"f({source}\n)", problem).body:
        case [ast.Expr(ast.Call(ast.Name()))]:
            return
    raise BadTaskError(f"{problem}: {source[:80]!r}")


def _require_python(source: str, problem: str) -> ast.Module:
    try:
        return parse(source)
    except SyntaxError as error:
        if error.msg == "too many nested parentheses":  # the parser enforces our nesting limit
            raise past_the_limit("nesting", f"{problem}: it") from None
        raise BadTaskError(f"{problem}: {error.msg}") from None
