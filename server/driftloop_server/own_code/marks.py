"""Recognises thin wrappers and deprecated names, which say little about a project's logic."""

import ast
import re

from driftloop_server.languages.python.syntax import Function, is_string
from driftloop_server.own_code.naming import plain_name

WRAPPER, DEPRECATED = "wrapper", "deprecated"
_SAYS_DEPRECATED = re.compile(r"(?i)\A\W*deprecated\b|^\.\. deprecated::", re.MULTILINE)


def find_marks(function: Function) -> tuple[str, ...]:
    marks = []
    if _is_a_wrapper(function):
        marks.append(WRAPPER)
    if _is_deprecated(function):
        marks.append(DEPRECATED)
    return tuple(marks)


def name_delegate(function: Function) -> str:
    """Names the helper in `def f(a): return _f(a)`, which is the function by another name."""
    match [s for s in function.body if not is_string(s)]:
        case [
            ast.Return(ast.Call(ast.Name(name)) as call)
            | ast.Expr(ast.YieldFrom(ast.Call(ast.Name(name)) as call))
        ]:
            parameters = _list_parameters(function)
            if all(getattr(each, "id", None) in parameters for each in _list_arguments(call)):
                return name
    return ""


def _is_a_wrapper(function: Function) -> bool:
    """Says whether it only hands its arguments on, as `return str(parse(text).bump())` does."""
    match [s for s in function.body if not (is_string(s) or _warns_of_deprecation(s))]:
        case [ast.Return(ast.Call() as call) | ast.Expr(ast.Call() as call)]:
            parameters = _list_parameters(function)
            calls = [node for node in ast.walk(call) if isinstance(node, ast.Call)]
            is_passed_on = all(
                isinstance(each, ast.Call)
                or _is_a_setting(each)
                or getattr(each, "id", None) in parameters
                for inner in calls
                for each in _list_arguments(inner)
            )
            # A private helper that does the work is measured with the function.
            has_own_helper = plain_name(name_delegate(function)).startswith("_")
            return is_passed_on and not has_own_helper and any(map(_calls_a_definition, calls))
    return False


def _is_a_setting(argument: ast.expr) -> bool:
    """Says whether it is a constant other than a pattern or a format, which would be logic."""
    if not isinstance(argument, ast.Constant):
        return False
    return not isinstance(argument.value, str) or argument.value.isidentifier()


def _calls_a_definition(call: ast.Call) -> bool:
    """Says whether the callee is defined or imported by the project, and so is not built in."""
    callee = ast.unparse(call.func)
    is_a_sibling = re.fullmatch(r"(self|cls|super\(\))\.\w+", callee)
    is_global = re.fullmatch(r"[\w.]+", callee) and plain_name(callee) != callee
    return bool(is_a_sibling or is_global)


def _is_deprecated(function: Function) -> bool:
    return (
        any("deprecat" in ast.unparse(each).lower() for each in function.decorator_list)
        or any(map(_warns_of_deprecation, function.body))
        or bool(_SAYS_DEPRECATED.search(ast.get_docstring(function) or ""))
    )


def _warns_of_deprecation(statement: ast.stmt) -> bool:
    is_a_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_a_call and "DeprecationWarning" in ast.unparse(statement)


def _list_parameters(function: Function) -> set[str]:
    return {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}


def _list_arguments(call: ast.Call) -> list[ast.expr]:
    positional = (each.value if isinstance(each, ast.Starred) else each for each in call.args)
    return [*positional, *(each.value for each in call.keywords)]
