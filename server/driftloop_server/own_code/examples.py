"""Turns the examples in docstrings into tests that stand alone."""

import ast
import doctest
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from driftloop_server.languages.python.doctests import wanted_literal
from driftloop_server.languages.python.module import is_import
from driftloop_server.languages.python.syntax import find_globals, parse, unparse_statements

_SHOWING = "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as shown:\n"


class DocstringExample(NamedTuple):
    """An example is source whose last line has the value to compare, and that value if known."""

    source: str
    output: str | None = None
    raises: bool = False


def find_examples(docstring: str) -> Iterator[DocstringExample]:
    """Yields each example that shows something, after the earlier ones that it depends on.

    It raises ValueError if doctest cannot read the docstring.
    """
    earlier: list[ast.stmt] = []
    for example in doctest.DocTestParser().get_examples(docstring):
        try:
            body = parse(example.source).body
        except SyntaxError:
            continue
        if not body:
            continue
        before = unparse_statements(_needed_by(body, earlier))
        is_skipped = example.options.get(doctest.SKIP)
        for found in _checks(example, body):
            yield found._replace(
                source=f"{before}\n{found.source}".strip(),
                output=None if is_skipped else found.output,
            )
        if not example.exc_msg:
            earlier += body


def _checks(example: doctest.Example, body: list[ast.stmt]) -> Iterator[DocstringExample]:
    source = unparse_statements(body)
    indented = textwrap.indent(unparse_statements(body), "    ")
    match body:
        case [ast.Expr()] if example.exc_msg:
            yield DocstringExample(source, raises=True)
        case _ if example.exc_msg:
            yield DocstringExample(f"def attempt():\n{indented}\nattempt()", raises=True)
        case [ast.Assert(test)]:
            yield DocstringExample(f"bool({ast.unparse(test)})", "True")
        case [ast.Expr(value)] if not re.search(r"\bp?print\(", ast.unparse(value)):
            yield DocstringExample(source, wanted_literal(example) if example.want else None)
        case _ if example.want:
            yield DocstringExample(f"{_SHOWING}{indented}\nshown.getvalue()")


def _needed_by(body: list[ast.stmt], earlier: list[ast.stmt]) -> list[ast.stmt]:
    """Keeps what binds a name in use, and what uses one of the variables, which may change it."""
    variables = {
        name for each in earlier if not is_import(each) for name in find_globals(each).binds
    }
    wanted = {name for each in body for name in find_globals(each).reads}
    kept = []
    # Values that came from one call may be tied to each other, as the two halves of a split are.
    bound_together = [find_globals(each).binds for each in earlier]
    wanted |= {name for binds in bound_together if binds & wanted for name in binds}
    for binds, reads in map(find_globals, earlier):
        if reads & wanted & variables:  # what is made from one of them may hold it, and change it
            wanted |= binds
    for statement in reversed(earlier):
        binds, reads = find_globals(statement)
        is_seeding = isinstance(statement, ast.Expr) and "seed(" in ast.unparse(statement)
        if binds & wanted or "*" in binds or reads & wanted & variables or is_seeding:
            kept.append(statement)
            if isinstance(statement, ast.Assign):  # so no earlier value of its names matters
                wanted -= binds
            wanted |= reads
    return kept[::-1]
