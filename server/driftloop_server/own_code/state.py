"""Decides which of an object's attributes a test compares."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from driftloop_server.languages.python.members import Kind, classify_method
from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import Function, parse
from driftloop_server.own_code.trials import Bench, Trial

_SAMPLE = 40


def count_outside_reads(statements: Iterable[ast.stmt]) -> Counter[str]:
    """Counts the reads of each attribute of another object than `self`."""
    nodes = (node for each in statements for node in ast.walk(each))
    return Counter(
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if getattr(node.value, "id", None) != "self"
    )


def with_state_chosen(bench: Bench, seeds: Sequence[Trial], outside_reads: Counter[str]) -> Bench:
    """Returns the bench with the constants of `observing.py` set in its setup.

    A private attribute counts only if other code reads it. One that the function alone uses, such
    as a cache, is its own affair, and shows in the results of later calls. `outside_reads` are
    those of the whole project.
    """
    nodes = list(ast.walk(parse(f"{bench.scaffold}\n{bench.setup}")))
    if not any(isinstance(node, ast.ClassDef) for node in nodes):
        return bench
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    read = {each.attr for each in attributes if isinstance(each.ctx, ast.Load)}
    code = parse(bench.code)
    own_reads = count_outside_reads(code.body)
    named = (getattr(node, "attr", "") for node in (*attributes, *ast.walk(code)))
    read.update(name for name in named if outside_reads[name] > own_reads[name])
    read.update(
        name for node in nodes if isinstance(node, ast.ClassDef) for name in _list_fields(node)
    )
    lazy = {node.name for node in nodes if isinstance(node, Function) and _is_lazy(node)}
    bench = _with_constant(bench, "PRIVATE_STATE", {name for name in read if name.startswith("_")})
    bench = _with_constant(bench, "LAZY_PROPERTIES", lazy)
    return _with_constant(bench, "UNSTEADY_STATE", _find_unsteady(bench, seeds))


def _find_unsteady(bench: Bench, seeds: Sequence[Trial]) -> set[str]:
    """Finds the attributes that differ between two runs of the same calls, in opposite orders."""
    sample = seeds[:: max(1, len(seeds) // _SAMPLE)]
    watched = [Trial(each.call, is_watched=True) for each in sample if each.arguments is not None]
    pairs = zip(bench.run(watched), bench.run(watched[::-1])[::-1], strict=True)
    values = ((one.value, other.value) for one, other in pairs)
    return {name for a, b in values if a and b for name in _list_differences(a.data, b.data, "")}


def _list_differences(first: Any, second: Any, attribute: str) -> Iterator[str]:
    """Yields the innermost attribute around each part in which two snapshots differ."""
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        for key in first:
            yield from _list_differences(
                first[key], second[key], key if "class" in first else attribute
            )
    elif (
        isinstance(first, list | tuple)
        and type(first) is type(second)
        and len(first) == len(second)
    ):
        for parts in zip(first, second, strict=True):
            yield from _list_differences(parts[0], parts[1], attribute)
    elif attribute and repr(first) != repr(second):
        yield attribute


def _list_fields(owner: ast.ClassDef) -> set[str]:
    """Lists those of a dataclass, which its generated methods read."""
    if not any("dataclass" in ast.unparse(each) for each in owner.decorator_list):
        return set()
    fields = (each for each in owner.body if isinstance(each, ast.AnnAssign))
    return list_bound_names(each for each in fields if "compare=False" not in ast.unparse(each))


def _is_lazy(method: Function) -> bool:
    if classify_method(method) is not Kind.PROPERTY:
        return False
    is_cached = any(ast.unparse(each) != "property" for each in method.decorator_list)
    attributes = (node for node in ast.walk(method) if isinstance(node, ast.Attribute))
    return is_cached or any(isinstance(each.ctx, ast.Store) for each in attributes)


def _with_constant(bench: Bench, name: str, values: set[str]) -> Bench:
    return replace(bench, setup=f"{bench.setup}\n{name} = {sorted(values)}") if values else bench
