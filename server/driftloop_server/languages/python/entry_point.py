"""Finds the function to call in a program, even if the model renamed it or put it in a class."""

import ast
from collections.abc import Iterable

from driftloop_server.core.language import Signature
from driftloop_server.languages.python.syntax import (
    Function,
    functions_in,
    globals_of,
    parse,
    returns_a_value,
)


def entry_point_of(tree: ast.Module, signature: Signature) -> str | None:
    """Returns the name asked for or, failing that, the function that the others serve."""
    functions = functions_in(tree)
    if any(function.name == signature.name for function in functions):
        return signature.name
    assignments = (s for s in tree.body if not isinstance(s, ast.Import | ast.ImportFrom))
    if any(signature.name in globals_of(statement).binds for statement in assignments):
        return signature.name
    count = _argument_count(signature)
    fitting = [f for f in functions if f.name not in signature.given_names and _takes(f, count)]
    fitting = [f for f in fitting if not f.name.startswith("test_")] or fitting
    fitting = list(filter(returns_a_value, fitting)) or fitting
    helpers = _called_by_others(fitting)
    main = [f for f in fitting if f.name not in helpers]
    return (main or fitting)[-1].name if fitting else None


def with_method_exposed(code: str, signature: Signature) -> str:
    """Adds a function that calls the answer, if that is a method, as in `class Solution`."""
    tree = parse(code)
    classes = [
        s for s in tree.body if isinstance(s, ast.ClassDef) and s.name not in signature.given_names
    ]
    if not classes or (found := entry_point_of(tree, signature)) == signature.name:
        return code
    methods = [(owner, method) for owner in classes for method in functions_in(owner)]
    named = [(o, m) for o, m in methods if _plain(m.name) == _plain(signature.name)]
    count = _argument_count(signature) + 1
    solving = [
        (owner, method)
        for owner, method in methods
        if owner.name == "Solution"
        and not found
        and method.name[0] != "_"
        and _takes(method, count)
    ]
    if not (named or solving):
        return code
    owner, method = (named or solving)[0]
    on_instance = any(first.arg == "self" for first in method.args.args[:1])
    call = f"{owner.name}{'()' * on_instance}.{method.name}({_arguments(signature)})"
    return f"{code}\n\n{signature.header}\n    return {call}"


def parameters_of(signature: Signature) -> list[str]:
    try:
        header = _header(signature)
    except SyntaxError:
        return []
    return [parameter.arg for parameter in (*header.posonlyargs, *header.args)]


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _header(signature: Signature) -> ast.arguments:
    return functions_in(parse(signature.header + " pass"))[0].args


def _argument_count(signature: Signature) -> int:
    return len((header := _header(signature)).posonlyargs) + len(header.args)


def _arguments(signature: Signature) -> str:
    header = _header(signature)
    parts = [parameter.arg for parameter in (*header.posonlyargs, *header.args)]
    parts += [f"*{header.vararg.arg}"] if header.vararg else []
    parts += [f"{parameter.arg}={parameter.arg}" for parameter in header.kwonlyargs]
    return ", ".join(parts + ([f"**{header.kwarg.arg}"] if header.kwarg else []))


def _takes(function: Function, count: int) -> bool:
    positional = len(function.args.posonlyargs) + len(function.args.args)
    required = positional - len(function.args.defaults)
    return required <= count and (count <= positional or function.args.vararg is not None)


def _called_by_others(functions: Iterable[Function]) -> set[str]:
    return {name for f in functions for name in globals_of(f).reads if name != f.name}
