"""Turns assert lines and `check(candidate)` scripts into tests that keep their meaning.

`assert f(arguments) == literal` becomes a plain call, compared exactly. Anything else stays a
script, which costs a second process.
"""

import ast
from collections.abc import Callable

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.task import Test
from driftloop_server.languages.python.loops import tests_from_loop
from driftloop_server.languages.python.syntax import (
    Function,
    find_function,
    is_string,
    list_names,
    parse,
    unparse_statements,
)

_IMPORT = ast.Import | ast.ImportFrom


def test_from_line(line: str, entry_point: str) -> Test:
    """Turns an assert line into a test.

    The line's arguments may name what the program defines, such as a class.
    """
    match parse(line.strip()).body:
        case [only] if test := _call_test(only, entry_point, lambda name: name != entry_point):
            return test
    return Test(script=line.strip())


def tests_from_check(script: str) -> tuple[list[Test], str]:
    """Returns the tests of a `check` function, and the source that its scripts need first.

    An assert that uses no local variable is a test of its own. The other statements may depend
    on each other, so they stay together, in order, as one.
    """
    module = parse(script)
    check = find_function(module, "check")
    if check is None or len(check.args.args) != 1:
        raise BadTaskError("`test` does not define check(candidate)")
    candidate = check.args.args[0].arg
    setup = [s for s in module.body if s is not check and "check" not in list_names(s)]
    setup += [s for s in check.body if isinstance(s, _IMPORT)]
    body = [s for s in check.body if not isinstance(s, _IMPORT) and not _does_nothing(s)]
    if unrolled := tests_from_loop(body, candidate):
        return unrolled, unparse_statements(setup)

    others = [node for s in body if not isinstance(s, ast.Assert) for node in ast.walk(s)]
    local = {n.id for n in others if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    local |= {n.name for n in others if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    separable = candidate not in local and not any(isinstance(n, ast.Return) for n in others)

    tests, together = [], []
    for statement in body:
        if separable and (test := _call_test(statement, candidate, lambda _: False)):
            tests.append(test)
        elif separable and _stands_alone(statement, candidate, local):
            tests.append(_script_test([statement], candidate))
        else:
            together.append(statement)
    if any(isinstance(s, ast.Assert) or candidate in list_names(s) for s in together):
        tests.append(_script_test(together, candidate))
    return tests, unparse_statements(setup) if any(test.script for test in tests) else ""


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Assert(ast.Constant(True)):
            return True
    return is_string(statement)


def _stands_alone(statement: ast.stmt, candidate: str, local: set[str]) -> bool:
    if not isinstance(statement, ast.Assert):
        return False
    names = list_names(statement)
    return candidate in names and not names & local


def _call_test(statement: ast.stmt, function: str, allowed: Callable[[str], bool]) -> Test | None:
    """Turns `assert function(arguments) == literal` into a call test.

    Returns None for any other statement, or if a name in the arguments is not allowed.
    """
    match statement:
        case ast.Assert(ast.Compare(ast.Call(ast.Name(name)) as call, [ast.Eq()], [expected])):
            arguments = [*call.args, *call.keywords]
            names = (name for argument in arguments for name in list_names(argument))
            if name == function and all(map(allowed, names)) and _is_literal(expected):
                source = ", ".join(map(ast.unparse, arguments))
                return Test(source, ast.unparse(expected), exact=True)
    return None


def _is_literal(node: ast.expr) -> bool:
    try:
        evaluate_literal(node)
    except (ValueError, TypeError):
        return False
    return True


def _script_test(statements: list[ast.stmt], candidate: str) -> Test:
    if candidate == "candidate" and len(statements) == 1 and isinstance(statements[0], ast.Assert):
        return Test(script=unparse_statements(statements))
    wrapper = parse(f"def _check({candidate}): pass\n_check(candidate)")
    assert isinstance(wrapper.body[0], ast.FunctionDef)
    wrapper.body[0].body = statements
    return Test(script=ast.unparse(wrapper))


def tests_from_script(script: str, entry_point: str) -> tuple[list[Test], str]:
    """Returns the tests of a script that calls the function by name, and the source they need."""
    module = parse(script)
    check = find_function(module, "check")
    if check and entry_point != "check" and len(check.args.args) == 1:
        return tests_from_check(script)
    definitions = _IMPORT | Function | ast.ClassDef
    setup = unparse_statements(s for s in module.body if isinstance(s, definitions))
    body = [s for s in module.body if not isinstance(s, definitions) and not _does_nothing(s)]
    if entry_point not in list_names(module):
        raise BadTaskError(f"`test` never calls {entry_point[:80]}")
    if unrolled := tests_from_loop(body, entry_point):
        return unrolled, setup
    if all(isinstance(statement, ast.Assert) for statement in body):
        return [test_from_line(ast.unparse(line), entry_point) for line in body], setup
    return [Test(script=unparse_statements(body))], setup
