"""Finds and renames the parameters and variables of a Python program."""

import ast
import builtins
import symtable
from collections.abc import Iterator, Mapping

from driftloop_server.languages.policy.masks import mask_variables
from driftloop_server.languages.python.syntax import (
    Function,
    find_function,
    list_identifiers,
    list_names,
    list_words,
    parse,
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


class Variables:
    """These are the policy's VariableNames, which documents them.

    A name that something else may reach, such as a keyword argument or a string given to `eval`,
    cannot be renamed.
    """

    def __init__(self, code: str, entry_point: str) -> None:
        self._code, tree = code, parse(code)
        function = find_function(tree, entry_point)
        parameters = list(_bound(function.args)) if function else []
        fixed = _reached_otherwise(tree, code)
        ordered = dict.fromkeys([*parameters, *_bound(tree)])
        self.variables = [name for name in ordered if name not in fixed]
        self.other_names = list_identifiers(tree).difference(self.variables)

    def rename_variables(self, masks: Mapping[str, str]) -> str:
        tree = parse(self._code)
        for node in ast.walk(tree):
            if isinstance(node, ast.Global | ast.Nonlocal):
                node.names = [masks.get(name, name) for name in node.names]
            elif (field := _FIELDS.get(type(node))) and getattr(node, field) in masks:
                setattr(node, field, masks[getattr(node, field)])
        return ast.unparse(tree)


def with_variables_masked(code: str, entry_point: str) -> str:
    """Masks Python that belongs to no task."""
    return mask_variables(Variables(code, entry_point))


def list_keywords(tree: ast.AST) -> set[str]:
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
    quoted = {word for string in strings for word in list_words(string)}
    unpacks = any(isinstance(node, ast.keyword) and not node.arg for node in nodes)
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = parameters & (list_keywords(tree) | (quoted if unpacks else set()))
    if list_names(tree) & _LOOKS_UP_NAMES:
        names |= quoted
    names |= {node.name for node in nodes if isinstance(node, Function | ast.ClassDef)}

    imports_all = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    scopes = [symtable.symtable(code, "program", "exec")]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            name = symbol.get_name()
            outside = symbol.is_global() and (imports_all or hasattr(builtins, name))
            attribute = scope.get_type() == "class" and symbol.is_local()
            if outside or attribute or symbol.is_imported():
                names.add(name)
    return names
