"""Reads and writes Python literals."""

import ast

from driftloop_sandbox import Value, parsing
from driftloop_server.core.task import Test

_NOT_A_LITERAL = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError, OverflowError)


def read_literal(literal: str) -> Value | None:
    try:
        data = parsing.evaluate_literal(literal)
    except _NOT_A_LITERAL:
        return None
    return None if data is ... else Value(data)


def literal_for(value: Value) -> str | None:
    # This form is shortened, so a large value is never written out, and then does not read back.
    read_back = read_literal(literal := str(value))
    is_plain = value.complete and read_back and read_back.matches(value, None)
    return literal if is_plain else None


def read_arguments(test: Test) -> list[Value] | None:
    if test.script or test.expression:
        return None
    try:
        call = parsing.parse(f"_({test.input}\n)", "eval").body
        if not isinstance(call, ast.Call):
            return None
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        return [Value(parsing.evaluate_literal(argument)) for argument in given]
    except _NOT_A_LITERAL:
        return None
