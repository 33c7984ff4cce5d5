"""Makes a test of each turn of a loop over listed inputs, as the hub's HumanEval+ and MBPP+ have.

    inputs = [...]
    results = [...]
    for i, (inp, exp) in enumerate(zip(inputs, results)):
        assertion(candidate(*inp), exp, 0)

Each test keeps the loop's own body, so the file's rule for what passes is the one that is used.
"""

import ast
from collections.abc import Mapping, Sequence

from driftloop_server.core.task import Test
from driftloop_server.languages.python.syntax import list_names, unparse_statements

_Lists = Mapping[str, Sequence[ast.expr]]
_Turn = dict[str, ast.expr]


def tests_from_loop(body: Sequence[ast.stmt], function: str) -> list[Test]:
    """Returns no tests unless the body is only lists and then one loop whose turns stand alone."""
    lists: dict[str, Sequence[ast.expr]] = {}
    for statement in body[:-1]:
        match statement:
            case ast.Assign([ast.Name(name)], ast.List(members)) if not any(
                isinstance(member, ast.Starred) for member in members
            ):
                lists[name] = members
            case _:
                return []
    match body[-1:]:
        case [ast.For(target, source, statements, [])] if lists:
            read = {name for statement in statements for name in list_names(statement)}
            checks = all(isinstance(s, ast.Assert | ast.Expr) for s in statements)
            if checks and function in read and not read & lists.keys():
                loop = unparse_statements(statements)
                return [_test(turn, read, loop) for turn in _turns(target, source, lists)]
    return []


def _turns(target: ast.expr, source: ast.expr, lists: _Lists) -> list[_Turn]:
    """Returns what the loop's variables hold in each turn, or nothing for another kind of loop."""
    match target, source:
        case ast.Name(variable), ast.Name(name) if name in lists:
            return [{variable: member} for member in lists[name]]
        case ast.Tuple([ast.Name(index), inner]), ast.Call(ast.Name("enumerate"), [counted], []):
            turns = enumerate(_turns(inner, counted, lists))
            return [{index: ast.Constant(number), **turn} for number, turn in turns]
        case ast.Tuple(parts), ast.Call(ast.Name("zip"), zipped, []) if len(parts) == len(zipped):
            columns = [_turns(*pair, lists) for pair in zip(parts, zipped, strict=True)]
            rows = zip(*columns, strict=False)
            return [{name: value for cell in row for name, value in cell.items()} for row in rows]
    return []


def _test(turn: _Turn, read: set[str], loop: str) -> Test:
    lines = (f"{name} = {ast.unparse(value)}" for name, value in turn.items() if name in read)
    return Test(script="\n".join([*lines, loop]))
