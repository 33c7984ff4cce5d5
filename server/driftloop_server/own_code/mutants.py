"""Makes mutants, which are copies of a function with one small fault each."""

import ast
import copy
from collections.abc import Collection, Iterator
from random import Random
from typing import Any

from driftloop_server.languages.python.syntax import Function, is_string, parse

_PAIRS: list[tuple[Any, Any]] = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.Div, ast.Mult),
    (ast.Mod, ast.FloorDiv),
    (ast.Pow, ast.Mult),
    (ast.LShift, ast.RShift),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Break, ast.Continue),
]
_SWAPS = {second: first for first, second in _PAIRS} | dict(_PAIRS)
_NAMES = {"min": "max", "any": "all", "lower": "upper", "startswith": "endswith"}
_NAMES |= {second: first for first, second in _NAMES.items()}
_ANY_ORDER = "min", "max"  # swapping their arguments is no fault


def make_mutants(code: str, names: Collection[str], most: int, seed: int) -> list[str]:
    """Returns up to `most` programs, in each of which one of those functions has one fault."""
    tree = parse(code)
    functions = [each for each in tree.body if isinstance(each, Function) and each.name in names]
    faults = [
        (each, *fault) for each in functions for fault in _find_faults(each, _find_messages(each))
    ]
    Random(seed).shuffle(faults)
    parts = {each: ast.unparse(each) for each in tree.body}
    mutants: dict[str, None] = {}
    for function, node, faulty in faults:
        if len(mutants) == most:
            break
        # Filling in the memo makes the copy take the faulty node for the sound one.
        changed = ast.unparse(copy.deepcopy(function, {id(node): faulty}))
        if changed != parts[function]:
            mutants["\n".join((parts | {function: changed}).values())] = None
    return list(mutants)


def _find_messages(function: Function) -> set[ast.AST]:
    """Finds the assignments whose value goes only into the message of an error or a warning."""
    in_words = (n for n in ast.walk(function) if isinstance(n, ast.Raise) or _is_only_words(n))
    harmless = {part for node in in_words for part in ast.walk(node)}
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    reads = [name for name in names if isinstance(name.ctx, ast.Load)]
    worded = {name.id for name in reads if name in harmless}
    worded -= {name.id for name in reads if name not in harmless}
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    return {each for each in assignments if ast.unparse(each.targets[0]) in worded}


def _find_faults(parent: ast.AST, messages: set[ast.AST]) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yields each node with a faulty one for its place. Messages and type hints are left alone."""
    for field, value in ast.iter_fields(parent):
        if field in ("annotation", "returns", "decorator_list", "msg", "pattern"):
            continue
        for node in value if isinstance(value, list) else [value]:
            if isinstance(node, ast.AST) and node not in messages and not _is_only_words(node):
                yield from ((node, faulty) for faulty in _faulty(node))
                if field in ("test", "ifs") and not isinstance(node, ast.Constant):
                    yield node, ast.UnaryOp(ast.Not(), node)  # type: ignore[arg-type]
                if not isinstance(node, ast.Raise):
                    yield from _find_faults(node, messages)


def _is_only_words(node: Any) -> bool:
    speaks = isinstance(node, ast.Expr) and ast.unparse(node).startswith(("warn", "log"))
    return speaks or is_string(node)


def _faulty(node: Any) -> Iterator[ast.AST]:
    def changed(**fields: object) -> ast.AST:
        other = copy.copy(node)
        vars(other).update(fields)
        return other  # type: ignore[no-any-return]

    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in _SWAPS:
            yield changed(op=_SWAPS[type(op)]())
        case ast.Compare(ops=[op, *others]):
            yield changed(ops=[_SWAPS[type(op)](), *others])
        case ast.Break() | ast.Continue():
            yield _SWAPS[type(node)]()
        case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
            yield operand
        case ast.Constant(bool(value)):
            yield changed(value=not value)
        case ast.Constant(int(number) | float(number)):
            yield changed(value=number + 1)
        case ast.Constant(str(text)):
            yield changed(value=f"{text}X")
        case ast.Name(name, ast.Load()) if name in _NAMES:
            yield changed(id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield changed(attr=_NAMES[name])
        case ast.Call(called, [first, second, *rest]) if ast.unparse(called) not in _ANY_ORDER:
            yield changed(args=[second, first, *rest])
        case ast.Return(value) if value and ast.unparse(value) != "None":
            yield changed(value=None)
        case (
            ast.Expr()
            | ast.Raise()
            | ast.Delete()
            | ast.Assign([ast.Attribute() | ast.Subscript()])
        ):
            yield ast.Pass()
        case ast.AnnAssign(ast.Attribute(), _, ast.expr()):
            yield ast.Pass()
