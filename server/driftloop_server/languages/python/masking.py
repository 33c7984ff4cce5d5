"""Hides comments, docstrings and function names, which would carry a program's meaning for it."""

import ast
import itertools
import re
from collections.abc import Collection, Mapping

from driftloop_server.languages.python.scopes import Renamer, in_scope
from driftloop_server.languages.python.syntax import Function, identifiers_in, is_string, parse

_MASKED = re.compile(r"helper_\d+")


def masks_for(code: str, entry_point: str, keep: Collection[str] = ()) -> dict[str, str]:
    """Returns a neutral name for each module-level function, clashing with no name in the code."""
    tree = parse(code)
    taken = identifiers_in(tree) - {entry_point}
    free = (name for n in itertools.count() if (name := "func" + "_" * n) not in taken)
    masks = {entry_point: next(free)} | {name: name for name in keep if name != entry_point}
    return _Masker(tree, masks).module_names


def masked_code(code: str, masks: Mapping[str, str]) -> str:
    """Returns the masked code in one canonical layout.

    Functions that `masks` does not name become helpers.
    """
    tree = parse(code)
    return ast.unparse(_Masker(tree, masks).visit(tree))


class _Masker(Renamer):
    def __init__(self, tree: ast.Module, masks: Mapping[str, str]) -> None:
        super().__init__(masks)
        taken = identifiers_in(tree) | set(masks.values())
        self._free = (name for n in itertools.count(1) if (name := f"helper_{n}") not in taken)
        # A decorator that fills a table may take its key from the function's name.
        reads_names = any(getattr(node, "attr", "") == "__name__" for node in ast.walk(tree))
        for node in in_scope(tree.body):
            if isinstance(node, Function) and node.name not in self.module_names:
                is_a_key = reads_names and node.decorator_list
                self.module_names[node.name] = node.name if is_a_key else self.inner_name(node.name)

    def inner_name(self, name: str) -> str:
        return name if _MASKED.fullmatch(name) else next(self._free)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if isinstance(statements, list) and statements:
                filler = [] if isinstance(node, ast.Module) else [ast.Pass()]
                setattr(node, field, [s for s in statements if not is_string(s)] or filler)
        return super().generic_visit(node)
