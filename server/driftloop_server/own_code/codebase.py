"""Holds a project's linked statements, and what is worked out about them once for all functions."""

import ast
import copy
from collections.abc import Iterable
from functools import cache, lru_cache
from weakref import WeakKeyDictionary

from driftloop_server.core.limits import LIMITS
from driftloop_server.languages.python.doctests import cut_other_examples
from driftloop_server.languages.python.module import Module, is_import
from driftloop_server.languages.python.syntax import parse
from driftloop_server.own_code.naming import plain_name


class Codebase:
    """Asking it about one function costs as much as that function needs, and not the project.

    Attributes:
        whole: All the statements, but for repeated imports and those from `__future__`.
        futures: What each program must begin with.
    """

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self.futures: list[ast.stmt] = []
        distinct: dict[object, ast.stmt] = {}
        for statement in statements:
            if getattr(statement, "module", "") == "__future__":
                # Hints may name what is imported only for a type checker.
                self.futures = self.futures or parse("from __future__ import annotations").body
            elif is_import(statement):
                # All modules that import `math` share its symbol, and one of them is enough.
                distinct.setdefault(ast.dump(statement), statement)
            else:
                distinct[statement] = statement
        self.whole = Module(distinct.values())
        self._sizes = WeakKeyDictionary[ast.stmt, int]()
        self.without_examples = cache(_without_examples)
        # Functions that share a decorator are cut out of the same statements.
        self.as_module = lru_cache(maxsize=4)(Module)

    def is_too_large(self, statements: Iterable[ast.stmt]) -> bool:
        """Says whether no program could hold them. It reads no further than it must."""
        size = 0
        for statement in statements:
            if statement not in self._sizes:
                # An import becomes shorter when it gets its plain name.
                source = "" if is_import(statement) else plain_name(ast.unparse(statement))
                self._sizes[statement] = len(source)
            size += self._sizes[statement]
            if size > LIMITS["program_bytes"]:
                return True
        return False


def _without_examples(statement: ast.stmt) -> ast.stmt:
    texts = (node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
    if any(isinstance(text, str) and ">>>" in text for text in texts):
        statement = copy.deepcopy(statement)
        cut_other_examples(ast.Module([statement], []))
    return statement
