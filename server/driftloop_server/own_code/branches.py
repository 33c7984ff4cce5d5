"""Rewrites functions so that they note which of their branches a test takes."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from driftloop_server.languages.python.syntax import Function, parse
from driftloop_server.own_code.trials import Bench, Trial

Branch = tuple[int, int]  # a place in the code, and the way that was taken there
BranchPath = frozenset[Branch]

_TIE = -1  # the values that `<`, `min` or the like compared were equal, which is no branch
_NOTING = f"""
def _branch(place, value=True):
    _TAKEN.add((place, int(bool(value))))
    return value

def _branch_by_sign(place, function, value):
    if hasattr(value, '__float__') and not hasattr(value, '__len__') and value == value:
        _branch(place, value.real < 0)
    return function(value)

def _branch_by_winner(place, function, *values):
    best = function(*values)
    ways = [way for way, value in enumerate(values) if value is best or (value == best) is True]
    _TAKEN.add((place, ways[0] if len(ways) == 1 else {_TIE}))
    return best

def _tie_or_not(place, first, second, comparison):
    if (first == second) is True:
        _TAKEN.add((place, {_TIE}))
    return comparison

def _branches_taken():
    taken = sorted(_TAKEN)
    _TAKEN.clear()
    return taken

_TAKEN = set()
"""


class Tracer:
    """A tracer finds the paths that trials take through some functions, which have `branches`."""

    def __init__(self, bench: Bench, names: Collection[str]) -> None:
        tree = parse(bench.code)
        rewriter = _Rewriter()
        for statement in tree.body:
            if isinstance(statement, Function) and statement.name in names:
                rewriter.visit(statement)
        self.branches = rewriter.branches
        self._bench = replace(bench, code=ast.unparse(tree), prelude=_NOTING)
        self._paths: dict[str, BranchPath] = {}

    def paths(self, trials: Sequence[Trial]) -> list[BranchPath]:
        new = [trial for trial in trials if trial.source not in self._paths]
        asking = Trial("_branches_taken()")
        results = self._bench.run(
            each for trial in new for each in (_starting_afresh(trial), asking)
        )
        for trial, result in zip(new, results[1::2], strict=True):
            self._paths[trial.source] = frozenset(result.value.data if result.value else ())
        return [self._paths[trial.source] for trial in trials]

    def coverage(self, trials: Sequence[Trial]) -> float:
        taken = {branch for path in self.paths(trials) for branch in without_ties(path)}
        return len(taken) / self.branches if self.branches else 1.0


def without_ties(path: BranchPath) -> BranchPath:
    return frozenset((place, way) for place, way in path if way != _TIE)


def _starting_afresh(trial: Trial) -> Trial:
    """Forgets the branches that loading took, and those of the calls that lead up to the last."""
    before, _, last = trial.source.rpartition("\n")
    if trial.arguments is None:
        return Trial(f"_TAKEN.clear()\n{trial.source}")
    return Trial(f"{before}\n_TAKEN.clear()\n{last}")


class _Rewriter(ast.NodeTransformer):
    """Counts and notes the branches.

    A condition has two, as have `abs` and the left side of `and` or `or`. A loop's body, a handler,
    a case and an argument of `min` or `max` have one each.
    """

    branches = _places = 0

    def generic_visit(self, node: Any) -> ast.AST:
        super().generic_visit(node)
        match node:
            case ast.Compare(first, [lower, upper], [ast.Name() as middle, last]):
                # `a < x < b` has two ways to fail, as `a < x and x < b` has.
                halves = ast.Compare(first, [lower], [middle]), ast.Compare(middle, [upper], [last])
                left, right = map(self._noting_ties, halves)
                return ast.BoolOp(ast.And(), [self._condition(left), right])
            case ast.Compare():
                return self._noting_ties(node)
            case ast.If(test) | ast.IfExp(test) | ast.While(test):
                node.test = test if isinstance(test, ast.Constant) else self._condition(test)
            case ast.comprehension():
                node.ifs = list(map(self._condition, node.ifs))
            case ast.BoolOp():
                node.values[:-1] = map(self._condition, node.values[:-1])
            case ast.For() | ast.ExceptHandler() | ast.match_case():
                node.body.insert(0, ast.Expr(self._noted("_branch", 1)))
            case ast.Call(ast.Name(name) as function, given, []) if not any(
                isinstance(each, ast.Starred) for each in given
            ):
                if name in ("min", "max") and len(given) > 1:
                    return self._noted("_branch_by_winner", len(given), function, *given)
                if name == "abs" and len(given) == 1:
                    return self._noted("_branch_by_sign", 2, function, *given)
        return node  # type: ignore[no-any-return]

    def _condition(self, condition: ast.expr) -> ast.expr:
        return self._noted("_branch", 2, condition)

    def _noting_ties(self, comparison: ast.Compare) -> ast.expr:
        operands = comparison.left, *comparison.comparators
        is_simple = all(isinstance(each, ast.Name | ast.Constant) for each in operands)
        match comparison.ops:
            case [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()] if is_simple:
                return self._noted("_tie_or_not", 0, *operands, comparison)
        return comparison

    def _noted(self, noting: str, ways: int, *arguments: ast.expr) -> ast.expr:
        self.branches += ways
        self._places += 1
        return ast.Call(ast.Name(noting), [ast.Constant(self._places), *arguments], [])
