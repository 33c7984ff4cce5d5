"""Hides the names of parameters and variables."""

import ast
import builtins
import itertools
import symtable
from collections.abc import Collection, Iterator

from driftloop_server.languages.python.syntax import (
    Function,
    find_function,
    identifiers_in,
    names_in,
    parse,
    words_in,
)

_LOOKS_UP_NAMES = frozenset({"eval", "exec", "locals", "vars", "globals"})
# Where each kind of node holds a variable's name.
_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.arg: "arg",
    ast.ExceptHandler: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
}


def variable_masks(code: str, entry_point: str, keep: Collection[str] = ()) -> dict[str, str]:
    """Maps variables to `v1`, `v2` and so on, starting with the entry point's parameters.

    One name has one mask everywhere, so scopes keep their meaning. A name that something else
    may reach, such as a keyword argument or a string given to `eval`, gets none.
    """
    tree = parse(code)
    function = find_function(tree, entry_point)
    ordered = dict.fromkeys([*(_bound(function.args) if function else ()), *_bound(tree)])
    fixed = {*keep, *_reached_otherwise(tree, code)}
    renamed = [name for name in ordered if name not in fixed]
    taken = identifiers_in(tree).difference(renamed) | set(keep)
    free = (name for n in itertools.count(1) if (name := f"v{n}") not in taken)
    return dict(zip(renamed, free, strict=False))


def with_variables_masked(code: str, entry_point: str, keep: Collection[str] = ()) -> str:
    masks, tree = variable_masks(code, entry_point, keep), parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [masks.get(name, name) for name in node.names]
        elif (field := _FIELDS.get(type(node))) and getattr(node, field) in masks:
            setattr(node, field, masks[getattr(node, field)])
    return ast.unparse(tree)


def keywords_in(tree: ast.AST) -> set[str]:
    return {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg}


def _bound(tree: ast.AST) -> Iterator[str]:
    """Yields the name of each variable that the tree binds, in the order of the source."""
    nodes = [node for node in ast.walk(tree) if type(node) in _FIELDS]
    for node in sorted(nodes, key=lambda n: (getattr(n, "lineno", 0), getattr(n, "col_offset", 0))):
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        if not is_read and (name := getattr(node, _FIELDS[type(node)])):
            yield name


def _reached_otherwise(tree: ast.Module, code: str) -> set[str]:
    nodes = list(ast.walk(tree))
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    quoted = {word for string in strings for word in words_in(string)}
    unpacks = any(isinstance(node, ast.keyword) and not node.arg for node in nodes)
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = parameters & (keywords_in(tree) | (quoted if unpacks else set()))
    if names_in(tree) & _LOOKS_UP_NAMES:
        names |= quoted
    names |= {node.name for node in nodes if isinstance(node, Function | ast.ClassDef)}

    imports_all = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    scopes = [symtable.symtable(code, "program", "exec")]
    while scopes:
        scopes += (scope := scopes.pop()).get_children()
        for symbol in scope.get_symbols():
            name = symbol.get_name()
            outside = symbol.is_global() and (imports_all or hasattr(builtins, name))
            attribute = scope.get_type() == "class" and symbol.is_local()
            if outside or attribute or symbol.is_imported():
                names.add(name)
    return names
