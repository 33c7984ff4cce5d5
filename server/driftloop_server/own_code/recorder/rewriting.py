"""Rewrites a module so that its functions announce their calls."""

from __future__ import annotations

import ast
from typing import Any

NOTE, RETURNED = "_driftloop_note_", "_driftloop_returned_"
# These are the roles of methods. A property is read, set or deleted with no call in sight.
_BY_DECORATOR = {
    "staticmethod": "function",
    "classmethod": "class",
    "setter": "set",
    "deleter": "delete",
}


def rewrite(body: list[ast.stmt], ids: dict[str, str], owner: ast.ClassDef | None = None) -> None:
    """Rewrites each method, and each function that has one of the `ids`, which are by line."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            rewrite(node.body, ids, node)
        elif isinstance(node, ast.FunctionDef) and (owner or str(node.lineno) in ids):
            id_, role = ids.get(str(node.lineno), ""), _find_role(node, owner)
            arguments = _write_arguments(node.args, owner)
            _add_note(node, f"{NOTE}({id_!r}, {role!r}, {node.name!r}, lambda: [{arguments}])")


def _find_role(function: ast.FunctionDef, owner: ast.ClassDef | None) -> str:
    if owner is None:
        return "function"
    for decorator in function.decorator_list:
        name = ast.unparse(decorator).rpartition(".")[2]
        if "property" in name.lower():
            return "get"
        if name in _BY_DECORATOR:
            return _BY_DECORATOR[name]
    return "class" if function.name in ("__new__", "__class_getitem__") else "method"


def _add_note(function: ast.FunctionDef, note: str) -> None:
    [block] = ast.parse(f"with {note}: pass").body  # noqa: TID251
    for part in ast.walk(block):
        ast.copy_location(part, function.body[0])
    start = 0 if ast.get_docstring(function) is None else 1
    own = _list_own_nodes(function)
    # A generator is suspended while other code runs, so only its start is noted.
    if any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in own):
        function.body.insert(start, block)
        return
    for node in own:
        if isinstance(node, ast.Return) and node.value:
            node.value = ast.Call(ast.Name(RETURNED, ast.Load()), [node.value], [])
            ast.fix_missing_locations(node)
    vars(block).update(body=function.body[start:] or [ast.copy_location(ast.Pass(), block)])
    function.body[start:] = [block]


def _list_own_nodes(function: ast.FunctionDef) -> list[Any]:
    nodes: list[Any] = list(function.body)
    for node in nodes:
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)):
            nodes += ast.iter_child_nodes(node)
    return nodes


def _write_arguments(given: ast.arguments, owner: ast.ClassDef | None) -> str:
    """Writes each argument's keyword and value, and if it is optional a list for its default."""
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = []
    for each, default in zip([*positional, *given.kwonlyargs], [*defaults, *given.kw_defaults]):  # noqa: B905
        by_name = each in given.kwonlyargs or (default and each in given.args and not given.vararg)
        prefix = each.arg + "=" if by_name else ""
        known = "None"
        if default and by_name:
            known = f"[{ast.unparse(default)}]" if _can_be_read_again(default, owner) else "[]"
        parts.append(f"({prefix!r}, {each.arg}, {known})")
    if given.vararg:
        parts.insert(len(positional), f"*[('', each, None) for each in {given.vararg.arg}]")
    if given.kwarg:
        parts.append(f"*[(name + '=', each, None) for name, each in {given.kwarg.arg}.items()]")
    return ", ".join(parts)


def _can_be_read_again(default: ast.expr, owner: ast.ClassDef | None) -> bool:
    """A call might give another value, and a method's body cannot see the names in its class."""
    nodes = list(ast.walk(default))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    members: set[str] = set()
    for member in owner.body if owner and names else ():
        targets = getattr(member, "targets", [getattr(member, "target", member)])
        members.update(getattr(each, "id", getattr(each, "name", "")) for each in targets)
    return not names & members and not any(isinstance(node, ast.Call) for node in nodes)
