"""Finds the answer in a reply, and reads it as data. A number with a point is read as a Decimal."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.reasoning import ends_in_reasoning
from driftloop_server.languages.python.syntax import parse

_TAG = re.compile(r"\[(/?)ANSWER\]", re.IGNORECASE)
# A string may be left open, so that no text is scanned twice.
_STRING_OR_BRACE = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[{}]""", re.DOTALL)
_OUTPUT_KEY = re.compile(r"""["']output["']\s*:""", re.IGNORECASE)
_PLAIN_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_UNREADABLE = (ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError)
_json = json.JSONDecoder(parse_float=Decimal, strict=False)


def strict_answer(reply: str) -> Any:
    """Returns the `output` of the last object in the last answer block, or None."""
    objects = (literal(source) for source in reversed(list(_braced(_last_block(reply)))))
    return next(
        (value["output"] for value in objects if type(value) is dict and "output" in value), None
    )


def published_answer(reply: str) -> Any:
    """Returns the answer as the release's checker reads it, or None.

    That checker also looks outside the answer block, and takes a bare value.
    """
    places = _last_block(reply), reply
    for place in places:
        for source in reversed(list(_braced(place))):
            doubled = source.startswith("{{") and source.endswith("}}")
            if type(value := _mended(source[1:-1] if doubled else source)) is dict:
                for key in ("output", *value):
                    if key in value and str(key).lower() == "output":
                        return value[key]
    tails = [parts[-1] for place in places if len(parts := _OUTPUT_KEY.split(place)) > 1]
    return next((value for value in map(_mended, [*places, *tails]) if value is not None), None)


def is_left_open(reply: str) -> bool:
    return _TAG.findall(reply)[-1:] == [""] or ends_in_reasoning(reply)


def literal(source: str) -> Any:
    """Reads the source as JSON or as a Python literal, and returns None if it is neither."""
    source = source.strip()
    with suppress(*_UNREADABLE):
        return _json.decode(source)
    with suppress(*_UNREADABLE):
        match parse(source).body:
            case [ast.Expr(value)]:
                return evaluate_literal(_with_decimals(value, source.encode().splitlines()))
    return None


def _mended(source: str) -> Any:
    value = literal(source)
    return literal(source.translate(_PLAIN_QUOTES)) if value is None else value


def _with_decimals(tree: ast.expr, lines: list[bytes]) -> ast.expr:
    """Replaces each float in the tree with a Decimal of the digits as written.

    Rounded to a float, an exact arithmetic code would no longer decode.
    """
    node: Any
    for node in ast.walk(tree):
        if isinstance(getattr(node, "value", None), float):
            digits = lines[node.lineno - 1][node.col_offset : node.end_col_offset]
            node.value = Decimal(digits.decode())
    return tree


def _last_block(reply: str) -> str:
    block, start = (0, 0), None
    for tag in _TAG.finditer(reply):
        if not tag[1]:
            start = tag.end()
        elif start is not None:
            block, start = (start, tag.start()), None
    return reply[slice(*block)]


def _braced(text: str) -> Iterator[str]:
    """Yields each outermost pair of braces, with what it holds."""
    position = 0
    while (start := text.find("{", position)) >= 0:
        depth = 0
        for token in _STRING_OR_BRACE.finditer(text, start):
            depth += (token[0] == "{") - (token[0] == "}")
            if not depth:
                break
        else:
            return
        position = token.end()
        yield text[start:position]
