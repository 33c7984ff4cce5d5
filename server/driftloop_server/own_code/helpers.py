"""Gives the definitions in `observing.py` as source for a task's `input_setup`."""

import ast
import inspect
from functools import cache
from typing import Any

from driftloop_server.languages.python.module import Module, is_import
from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import parse, remove_docstrings, unparse_statements
from driftloop_server.own_code import observing


class _WithoutHints(ast.NodeTransformer):
    """The hints would need imports, in a scope that holds a project's own names."""

    def generic_visit(self, node: Any) -> Any:
        super().generic_visit(node)
        if isinstance(node, ast.AnnAssign) and node.value:
            return ast.copy_location(ast.Assign([node.target], node.value), node)
        for field in {"annotation", "returns"} & vars(node).keys():
            setattr(node, field, None)
        return node


def _read_definitions() -> list[ast.stmt]:
    tree = _WithoutHints().visit(parse(inspect.getsource(observing)))
    remove_docstrings(tree)
    return [statement for statement in tree.body[1:] if not is_import(statement)]


_DEFINITIONS = _read_definitions()
HELPER_NAMES = frozenset(list_bound_names(_DEFINITIONS))


@cache
def write_helpers(names: frozenset[str]) -> str:
    return unparse_statements(Module(_DEFINITIONS).definitions_for(names))
