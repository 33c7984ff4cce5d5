"""Hides comments, docstrings and function names, which would carry a program's meaning for it."""

import ast
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from driftloop_server.languages.python.syntax import Function, identifiers_in, is_string, parse

_MASKED = re.compile(r"helper_\d+")


def masks_for(code: str, entry_point: str, keep: Collection[str] = ()) -> dict[str, str]:
    """Returns a neutral name for each module-level function, clashing with no name in the code."""
    tree = parse(code)
    taken = identifiers_in(tree) - {entry_point}
    free = (name for n in itertools.count() if (name := "func" + "_" * n) not in taken)
    masks = {entry_point: next(free)} | {name: name for name in keep if name != entry_point}
    return _Masker(tree, masks).module_names


def masked_code(code: str, masks: Mapping[str, str]) -> str:
    """Returns the masked code in one canonical layout.

    Functions that `masks` does not name become helpers.
    """
    tree = parse(code)
    return ast.unparse(_Masker(tree, masks).visit(tree))


def masked_text(text: str, masks: Mapping[str, str]) -> str:
    """A drifted task is one that was both probed and run through the cycle."""
    for name, mask in masks.items():
        is_word = re.fullmatch(r"[A-Za-z][a-z]*", name)
        as_name = rf"{name}(?=\()|(?<=[`'\"]){name}(?=[`'\"])|(?<=function ){name}\b"
        text = re.sub(rf"(?<![\w.])(?:{as_name if is_word else name})(?!\w)", mask, text)
    return text


def _in_scope(body: list[Any]) -> Iterator[ast.AST]:
    """Yields the nodes that may bind names in this scope, leaving out the scopes nested in it."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
    return getattr(node, "name", None)


class _Masker(ast.NodeTransformer):
    """A masker renames by scope, so a variable that shares a function's name is left alone."""

    def __init__(self, tree: ast.Module, masks: Mapping[str, str]) -> None:
        taken = identifiers_in(tree) | set(masks.values())
        self._free = (name for n in itertools.count(1) if (name := f"helper_{n}") not in taken)
        self.module_names = dict(masks)
        # A decorator that fills a table may take its key from the function's name.
        reads_names = any(getattr(node, "attr", "") == "__name__" for node in ast.walk(tree))
        for node in _in_scope(tree.body):
            if isinstance(node, Function) and node.name not in self.module_names:
                is_a_key = reads_names and node.decorator_list
                self.module_names[node.name] = node.name if is_a_key else self._mask(node.name)
        self._names = self._outside_class = self.module_names

    def _mask(self, name: str) -> str:
        return name if _MASKED.fullmatch(name) else next(self._free)

    @contextmanager
    def _scope(self, body: list[Any], parameters: ast.arguments | None) -> Iterator[None]:
        """Applies the masks of a nested scope while the block runs.

        `parameters` is None for a class, whose methods keep their names.
        """
        nodes = list(_in_scope(body))
        arguments = (
            {a.arg for a in ast.walk(parameters) if isinstance(a, ast.arg)} if parameters else set()
        )
        local = arguments | {name for node in nodes if (name := _bound_name(node))}
        names = {name: mask for name, mask in self._outside_class.items() if name not in local}
        for node in nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                outer = self.module_names if isinstance(node, ast.Global) else self._outside_class
                names |= {name: outer.get(name, name) for name in node.names}
            elif (
                parameters and isinstance(node, Function) and node.name not in {*names, *arguments}
            ):
                names[node.name] = self._mask(node.name)
        saved = self._names, self._outside_class
        self._names = names
        if parameters:
            self._outside_class = names
        yield
        self._names, self._outside_class = saved

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if isinstance(statements, list) and statements:
                filler = [] if isinstance(node, ast.Module) else [ast.Pass()]
                setattr(node, field, [s for s in statements if not is_string(s)] or filler)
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
        elif (name := _bound_name(node)) and self._names.get(name, name) != name:
            setattr(node, "asname" if isinstance(node, ast.alias) else "name", self._names[name])
