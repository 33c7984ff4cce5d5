"""Builds a program's syntax tree with its names normalised, to compare and measure programs."""

import ast
from collections import Counter
from collections.abc import Collection

from driftloop_server.core.language import Shape
from driftloop_server.languages.python.masking import masked_code, masks_for
from driftloop_server.languages.python.syntax import CANNOT_REWRITE, Function, globals_of, parse
from driftloop_server.languages.python.variables import variable_masks, with_variables_masked

_BRANCHES = (
    ast.If | ast.IfExp | ast.For | ast.AsyncFor | ast.While | ast.ExceptHandler | ast.match_case
)


def shape_of(code: str, entry_point: str, given: Collection[str] = ()) -> Shape | None:
    """Returns the program's shape, or None if it is not valid Python.

    Statements that only define `given` names are left out, but never the function itself.
    """
    try:
        masks = masks_for(code, entry_point, given)
        name = masks[entry_point]
        tree = parse(masked_code(code, masks))
        tree.body = [s for s in tree.body if not _only_defines(s, set(given) - {name})]
        source = with_variables_masked(ast.unparse(tree), name)
        variables = variable_masks(source, name).keys()
    except (SyntaxError, *CANNOT_REWRITE):
        return None
    nodes = [node for statement in parse(source).body for node in ast.walk(statement)]
    fragments = Counter(
        tuple(_label(part, variables) for part in (node, *ast.iter_child_nodes(node)))
        for node in nodes
        if not isinstance(node, ast.expr_context)
    )
    branches = sum(isinstance(node, _BRANCHES) for node in nodes)
    branches += sum(1 + len(node.ifs) for node in nodes if isinstance(node, ast.comprehension))
    return Shape(source, fragments, branches)


def _only_defines(statement: ast.stmt, names: Collection[str]) -> bool:
    bound = globals_of(statement).binds if names else frozenset()
    return bool(bound) and bound.issubset(names)


def _label(node: ast.AST, variables: Collection[str]) -> str:
    match node:
        case ast.Name(name) if name not in variables:
            return name
        case ast.Constant(value):
            return repr(value)
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) | ast.alias(name):
            return f".{name}"
    return "def" if isinstance(node, Function) else type(node).__name__
