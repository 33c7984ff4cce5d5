"""Renames module-level names by scope, so that a variable which shares one is left alone."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from driftloop_server.languages.python.syntax import Function


def in_scope(body: list[Any]) -> Iterator[ast.AST]:
    """Yields the nodes that may bind names in this scope, leaving out the scopes nested in it."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            pending += reversed(list(ast.iter_child_nodes(node)))


def bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
    return getattr(node, "name", None)


def list_bound_names(body: Iterable[ast.stmt]) -> set[str]:
    return set(filter(None, map(bound_name, in_scope(list(body)))))


class Renamer(ast.NodeTransformer):
    def __init__(self, module_names: Mapping[str, str]) -> None:
        self.module_names = dict(module_names)
        self._names = self._outside_class = self.module_names

    def inner_name(self, name: str) -> str:
        """Returns the name for a function that is defined inside another."""
        return name

    @contextmanager
    def _scope(self, body: list[Any], parameters: ast.arguments | None) -> Iterator[None]:
        """Applies the names of a nested scope while the block runs.

        `parameters` is None for a class, whose methods keep their names.
        """
        nodes = list(in_scope(body))
        arguments = (
            {a.arg for a in ast.walk(parameters) if isinstance(a, ast.arg)} if parameters else set()
        )
        local = arguments | {name for node in nodes if (name := bound_name(node))}
        names = {name: mask for name, mask in self._outside_class.items() if name not in local}
        for node in nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                outer = self.module_names if isinstance(node, ast.Global) else self._outside_class
                names |= {name: outer.get(name, name) for name in node.names}
            elif (
                parameters and isinstance(node, Function) and node.name not in {*names, *arguments}
            ):
                names[node.name] = self.inner_name(node.name)
        saved = self._names, self._outside_class
        self._names = names
        if parameters:
            self._outside_class = names
        yield
        self._names, self._outside_class = saved

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            self._rename(node)
            return super().generic_visit(node)

        # Decorators, defaults and annotations belong to the scope outside.
        body = node.body if isinstance(node.body, list) else [node.body]
        inside = set(map(id, body))
        self._rename(node)
        for child in ast.iter_child_nodes(node):
            if id(child) not in inside:
                self.visit(child)
        with self._scope(body, None if isinstance(node, ast.ClassDef) else node.args):
            for child in body:
                self.visit(child)
        return node

    def _rename(self, node: Any) -> None:
        if isinstance(node, ast.Name):
            node.id = self._names.get(node.id, node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [self._names.get(name, name) for name in node.names]
        elif (name := bound_name(node)) and self._names.get(name, name) != name:
            setattr(node, "asname" if isinstance(node, ast.alias) else "name", self._names[name])
