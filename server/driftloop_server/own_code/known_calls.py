"""Gives the calls that a project's doctests and tests make, with its names as symbols."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from driftloop_server.languages.python.syntax import CANNOT_REWRITE, unparse_statements
from driftloop_server.own_code.examples import DocstringExample, find_examples
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.recording import Recorded, RecordedCall

T = TypeVar("T")


class KnownCalls:
    def __init__(self, linker: Linker, recorded: Recorded) -> None:
        self._linker, self._recorded = linker, recorded
        self._link_call = lru_cache(maxsize=4096)(self._link_recorded)

    def list_recorded(self, id_: str, most: int) -> list[str]:
        """Lists scripts whose last line calls the function as `candidate`."""
        return list(filter(None, map(self._link_call, spread(self._recorded.get(id_, ()), most))))

    def read_doctests(self, docstring: str, module: str) -> Iterator[DocstringExample]:
        for example in _read_examples(docstring):
            if source := self._link(example.source, module):
                yield example._replace(source=source)

    def _link_recorded(self, call: RecordedCall) -> str:
        return self._link(f"{call.before}\ncandidate({call.arguments})", "")

    def _link(self, source: str, module: str) -> str:
        with suppress(SyntaxError, *CANNOT_REWRITE):
            return unparse_statements(self._linker.linked_example(source, module))
        return ""


def find_last_call(body: Sequence[ast.stmt]) -> ast.Call | None:
    """Returns the last line, if that is a plain call of `candidate`."""
    match body[-1:]:
        case [ast.Expr(ast.Call(ast.Name("candidate")) as call)]:
            return call
    return None


def spread(items: Sequence[T], most: int) -> list[T]:
    """Picks evenly among them."""
    if len(items) <= most:
        return list(items)
    return [items[place * len(items) // most] for place in range(most)]


@lru_cache(maxsize=4096)
def _read_examples(docstring: str) -> list[DocstringExample]:
    try:
        return list(find_examples(docstring))
    except ValueError:
        return []
