"""Counts the fragments and branches of a masked Python program."""

import ast
from collections import Counter
from collections.abc import Collection

from driftloop_server.core.language import Shape
from driftloop_server.languages.python.syntax import Function, parse
from driftloop_server.languages.python.variables import Variables

_BRANCHES = (
    ast.If | ast.IfExp | ast.For | ast.AsyncFor | ast.While | ast.ExceptHandler | ast.match_case
)


def measure_shape(code: str, entry_point: str) -> Shape:
    variables = set(Variables(code, entry_point).variables)
    nodes = [node for statement in parse(code).body for node in ast.walk(statement)]
    fragments = Counter(
        tuple(_label(part, variables) for part in (node, *ast.iter_child_nodes(node)))
        for node in nodes
        if not isinstance(node, ast.expr_context)
    )
    branches = sum(isinstance(node, _BRANCHES) for node in nodes)
    branches += sum(1 + len(node.ifs) for node in nodes if isinstance(node, ast.comprehension))
    return Shape(code, fragments, branches)


def _label(node: ast.AST, variables: Collection[str]) -> str:
    match node:
        case ast.Name(name) if name not in variables:
            return name
        case ast.Constant(value):
            return repr(value)
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) | ast.alias(name):
            return f".{name}"
    return "def" if isinstance(node, Function) else type(node).__name__
