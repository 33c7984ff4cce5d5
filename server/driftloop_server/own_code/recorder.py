"""Notes the arguments with which a project's tests call its functions.

This is a pytest plugin. It runs in the user's interpreter, so it needs only the standard library.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import importlib.machinery
import itertools
import json
import linecache
import math
import os
import sys
import types
from collections import defaultdict
from typing import Any

_MOST_CALLS = 300
_MOST_TRIES = 40
_MOST_ITEMS = 40
_LONGEST = 400
_usual_get_code = importlib.machinery.SourceFileLoader.get_code
_ITERATORS: tuple[type, ...] = (
    type(iter([])),
    type(iter(())),
    type(iter(range(0))),
    type(iter("")),
    type(iter("é")),
)

_wanted: dict[str, dict[str, str]] = {}  # the functions' ids, by file and line
_calls: defaultdict[str, set[str]] = defaultdict(set)
_tries: defaultdict[str, int] = defaultdict(int)


def pytest_runtest_setup() -> None:
    """Gives each test its own tries, so that one long loop does not use up all."""
    _tries.clear()


def _get_code(loader: Any, name: str) -> Any:
    """Compiles a wanted file with a note at the start of each function, and caches nothing."""
    ids = _wanted.get(os.path.realpath(loader.path))
    if not ids:
        return _usual_get_code(loader, name)
    tree = ast.parse(loader.get_data(loader.path), loader.path)  # noqa: TID251
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and str(node.lineno) in ids:
            [note] = ast.parse(_note_for(node.args, ids[str(node.lineno)])).body  # noqa: TID251
            for part in ast.walk(note):
                ast.copy_location(part, node.body[0])
            place = 0 if ast.get_docstring(node) is None else 1
            node.body.insert(place, note)
    return compile(tree, loader.path, "exec", dont_inherit=True)


def _note_for(given: ast.arguments, id_: str) -> str:
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = []
    for each, default in zip([*positional, *given.kwonlyargs], [*defaults, *given.kw_defaults]):  # noqa: B905
        is_simple = default and not any(isinstance(node, ast.Call) for node in ast.walk(default))
        by_name = each in given.kwonlyargs or (default and each in given.args and not given.vararg)
        known = ast.unparse(default) if default and is_simple and by_name else ""
        prefix = each.arg + "=" if by_name else ""
        parts.append(f"({prefix!r}, {each.arg}, [{known}])")
    if given.vararg:
        parts.insert(len(positional), f"*[('', each, []) for each in {given.vararg.arg}]")
    if given.kwarg:
        parts.append(f"*[(name + '=', each, []) for name, each in {given.kwarg.arg}.items()]")
    return f"_driftloop_note_({id_!r}, lambda: [{', '.join(parts)}])"


def _note(id_: str, arguments: Any) -> None:
    _tries[id_] += 1
    if _tries[id_] > _MOST_TRIES or len(_calls[id_]) >= _MOST_CALLS:
        return
    try:
        call = ", ".join(
            prefix + _write_source(value)
            for prefix, value, default in arguments()
            if not (default and _is_same(value, default[0]))
        )
        if len(call) <= _LONGEST and call not in _calls[id_]:
            _calls[id_].add(call)
            path = os.path.join(os.environ["DRIFTLOOP_RECORDING"], f"{os.getpid()}.jsonl")
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # tests patch `open`
            os.write(descriptor, json.dumps([id_, call]).encode() + b"\n")
            os.close(descriptor)
    except Exception:  # a value cannot be written as source, which must not fail the user's test
        return


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)


def _write_source(value: Any) -> str:
    """Writes source that makes an equal value, or raises. It never uses the value up."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in (type(None), bool, int, float, complex, str, bytes, bytearray, range, slice):
        return repr(value)
    if kind in (list, tuple, set, frozenset, dict) and len(value) <= _MOST_ITEMS:
        if kind is dict:
            pairs = (f"{_write_source(k)}: {_write_source(v)}" for k, v in value.items())
            return "{" + ", ".join(pairs) + "}"
        items = [_write_source(item) for item in value]
        if kind is tuple:
            return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
        if kind is list:
            return f"[{', '.join(items)}]"
        return f"{kind.__name__}([{', '.join(sorted(items))}])"
    if kind in _ITERATORS:
        return f"iter({_write_source(list(itertools.islice(copy.copy(value), _MOST_ITEMS + 1)))})"
    if kind in (itertools.count, itertools.repeat) or kind.__name__ in (
        "Decimal",
        "Fraction",
        "itemgetter",
    ):
        return f"{kind.__module__}.{value!r}".replace("operator.operator", "operator")
    for base in kind.__mro__:  # a frozen clock gives subclasses
        if base.__module__ == "datetime":
            return "datetime." + base.__name__ + "(" + base.__repr__(value).partition("(")[2]  # type: ignore[call-arg]
    if kind.__module__ == "collections" and "<" not in repr(value):
        return f"collections.{value!r}"
    return _write_function(value)


def _write_function(function: Any) -> str:
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    name = function.__qualname__
    is_ours = (
        os.path.realpath(getattr(sys.modules.get(module or ""), "__file__", None) or "") in _wanted
    )
    if "<" not in name and (is_ours or not isinstance(function, types.FunctionType)):
        if not isinstance(getattr(function, "__self__", None), (type(None), types.ModuleType)):
            raise ValueError("a bound method")
        return name if module == "builtins" else f"{(module or '').lstrip('_')}.{name}"
    code = function.__code__
    if function.__closure__ or any(each in function.__globals__ for each in code.co_names):
        raise ValueError("it needs more than its arguments")
    [found] = _lambdas_by_line(code.co_filename)[code.co_firstlineno]
    return found


@functools.lru_cache(maxsize=8)
def _lambdas_by_line(path: str) -> dict[int, list[str]]:
    """Returns by line each lambda, and each function that could be written as one."""
    found = defaultdict(list)
    for node in ast.walk(ast.parse("".join(linecache.getlines(path)))):  # noqa: TID251
        if (
            isinstance(node, ast.FunctionDef)
            and isinstance(node.body[0], ast.Return)
            and node.body[0].value
        ):
            for each in ast.walk(node.args):
                vars(each).update(annotation=None)
            found[node.lineno].append(ast.unparse(ast.Lambda(node.args, node.body[0].value)))
        elif isinstance(node, ast.Lambda):
            found[node.lineno].append(ast.unparse(node))
    return found


if "DRIFTLOOP_RECORDING" in os.environ:
    with open(os.path.join(os.environ["DRIFTLOOP_RECORDING"], "wanted.json")) as _file:
        _wanted.update(json.load(_file))
    vars(builtins)["_driftloop_note_"] = _note
    importlib.machinery.SourceFileLoader.get_code = _get_code  # type: ignore[assignment,method-assign]
