"""Reads the source in a test's fields: argument lists, values and statements."""

import re
from typing import Any

from driftloop_sandbox import Value
from driftloop_server.languages.trees.grammar import Grammar
from driftloop_server.languages.trees.syntax import Node

_NOT_A_LITERAL = (SyntaxError, ValueError, TypeError, OverflowError, RecursionError)
_END_OF_A_STATEMENT = re.compile(r";[ \t]*+(//.*)?$")


def parse_arguments(grammar: Grammar, source: str) -> list[Node]:
    """Returns the arguments, or raises SyntaxError if the source is not a list of them."""
    body = parse_body(grammar, f"return _({grammar.as_expressions(source)}\n);")
    match [part for statement in body for part in statement.parts]:
        case [call] if call.type == "call_expression" and call["function"].text == "_":
            return call["arguments"].parts
    raise SyntaxError(f"cannot read {source[:40]!r}")


def parse_expression(grammar: Grammar, source: str) -> Node:
    """Returns the expression, which may end as a statement does, or raises SyntaxError."""
    try:
        found = parse_arguments(grammar, source)
    except SyntaxError:
        if not (end := _END_OF_A_STATEMENT.search(source.rstrip())):
            raise
        found = parse_arguments(grammar, source[: end.start()])
    if len(found) != 1:
        raise SyntaxError("it is empty" if not found else "it is several values")
    return found[0]


def parse_body(grammar: Grammar, statements: str) -> list[Node]:
    """Returns the statements of a function's body, or raises SyntaxError."""
    match grammar.parse(f"{grammar.any_header('_')}\n{statements}\n}}").parts:
        case [definition] if function := grammar.read_function(definition):
            return function.body.parts
    raise SyntaxError("it closes a brace that it did not open")


def read_literal(grammar: Grammar, literal: str | Node) -> Value | None:
    try:
        node = parse_expression(grammar, literal) if isinstance(literal, str) else literal
        return Value(grammar.read_data(node), strict_booleans=True)
    except _NOT_A_LITERAL:
        return None


def is_small(data: Any, most_parts: int = 1000) -> bool:
    """Says whether the data is small enough to write out, in a time that does not depend on it."""
    pending = [data]
    while pending:
        part = pending.pop()
        most_parts -= 1 + (len(part) if isinstance(part, str | list | tuple | set | dict) else 0)
        if most_parts < 0:
            return False
        if isinstance(part, list | tuple | set | dict):
            pending += part.items() if isinstance(part, dict) else part
    return True
