"""Finds the calls with literal arguments that code or a description shows, and what they claim."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.languages.python.syntax import parse
from driftloop_server.own_code.examples import find_examples


class ShownCall(NamedTuple):
    """`arguments` is source, and so is `value`, if the call is said to return one."""

    arguments: str
    value: str | None = None


def find_calls_in_code(tree: ast.AST, name: str) -> Iterator[ShownCall]:
    """Yields calls such as that in `assert total([1, 2]) == 3`."""
    values: dict[ast.AST, str] = {}
    for node in ast.walk(tree):  # which comes to an assertion before its call
        match node:
            case ast.Assert(ast.Compare(call, [ast.Eq()], [value])) if _is_literal(value):
                values[call] = ast.unparse(value)
            case ast.Call(function, positional, named) if ast.unparse(function) == name:
                if all(map(_is_literal, [*positional, *(each.value for each in named)])):
                    arguments = ", ".join(map(ast.unparse, [*positional, *named]))
                    yield ShownCall(arguments, values.get(node))


def find_calls_in_text(text: str, name: str) -> Iterator[ShownCall]:
    """Reads the doctests of a description, and each line of it that is code."""
    sources = [line.strip() for line in text.splitlines() if f"{name}(" in line]
    with suppress(ValueError):
        for example in find_examples(text):
            sources.append(example.source)
            if example.output and "\n" not in example.source:
                sources.append(f"assert {example.source} == {example.output}")
    for source in sources:
        with suppress(SyntaxError, ValueError):
            yield from find_calls_in_code(parse(source), name)


def _is_literal(node: ast.AST) -> bool:
    try:
        evaluate_literal(ast.unparse(node))
    except (ValueError, TypeError, SyntaxError):
        return False
    return True
