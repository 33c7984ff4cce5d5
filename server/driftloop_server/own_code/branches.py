"""Rewrites functions so that they note which of their branches a test takes."""

import ast
from collections.abc import Collection
from typing import Any

from driftloop_server.languages.python.syntax import Function, parse

TAKEN = "_branches_taken()"  # an expression that returns them, and forgets them
_NOTING = """
def _branch(number, value=True):
    _TAKEN.add((number, taken := bool(value)))
    return taken

def _branches_taken():
    taken = sorted(_TAKEN)
    _TAKEN.clear()
    return taken

_TAKEN = set()
"""


def noting_branches(code: str, names: Collection[str]) -> tuple[str, int]:
    """Returns the code with those functions rewritten, and the number of their branches."""
    tree, rewriter = parse(code), _Rewriter()
    for statement in tree.body:
        if isinstance(statement, Function) and statement.name in names:
            rewriter.visit(statement)
    futures = sum(getattr(each, "module", "") == "__future__" for each in tree.body)
    tree.body[futures:futures] = parse(_NOTING).body
    return ast.unparse(tree), rewriter.branches


class _Rewriter(ast.NodeTransformer):
    """A condition has two branches. A loop's body, a handler and a case have one each."""

    branches = 0

    def generic_visit(self, node: Any) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            node.test = node.test if isinstance(node.test, ast.Constant) else self._noted(node.test)
        elif isinstance(node, ast.comprehension):
            node.ifs = list(map(self._noted, node.ifs))
        elif isinstance(node, ast.For | ast.ExceptHandler | ast.match_case):
            node.body.insert(0, ast.Expr(self._noted()))
        return node  # type: ignore[no-any-return]

    def _noted(self, *condition: ast.expr) -> ast.expr:
        self.branches += 1 + len(condition)
        return ast.Call(ast.Name("_branch"), [ast.Constant(self.branches), *condition], [])
