"""Writes source that makes a value again. It never uses a value up, and raises if it cannot."""

from __future__ import annotations

import ast
import builtins
import copy
import dataclasses
import enum
import functools
import inspect
import itertools
import linecache
import math
import os
import re
import sys
import textwrap
import types
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .histories import History, find_history, gather

_MOST_ITEMS = 40
_ITERATORS = tuple(type(iter(each)) for each in ([0], (0,), range(0), "", "é"))
_SCALARS = type(None), bool, int, float, complex, str, bytes, bytearray, range, slice
_CONTAINERS = list, tuple, set, frozenset, dict
# The repr of a value from one of these is source for it.
_SELF_DESCRIBING = {"decimal", "fractions", "operator", "uuid", "ipaddress", "collections"}

project_files: set[str] = set()


class Writer:
    """A writer notes in `needs` the objects that its source names."""

    def __init__(self) -> None:
        self.needs: list[History] = []
        self._depth = 0

    def write_arguments(self, arguments: Iterable[tuple[str, Any, list[Any] | None]]) -> list[str]:
        """Leaves out an optional argument that has its default, or that cannot be written."""
        written = []
        for prefix, value, default in arguments:
            if default and _is_same(value, default[0]):
                continue
            try:
                written.append(prefix + self.write(value))
            except Exception:
                if default is None:
                    raise
        return written

    def write(self, value: Any) -> str:
        self._depth += 1
        try:
            if self._depth > 12:
                raise ValueError("it nests too deeply")
            return self._write(value)
        finally:
            self._depth -= 1

    def _write(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if kind in _SCALARS:
            return repr(value)
        if kind in _CONTAINERS:
            return self._write_container(value, kind)
        if isinstance(value, enum.Enum) and value.name in kind.__members__:
            return f"{self.write(kind)}.{value.name}"
        if history := find_history(value):
            self.needs.append(history)
            return history.variable
        if isinstance(value, type):
            return self._define(value) if _is_of_the_tests(value) else _name(value)
        if is_of_the_project(kind) or _is_of_the_tests(kind):
            return self._write_instance(value)
        return self._write_library_value(value)

    def _write_container(self, value: Any, kind: Any) -> str:
        if kind.__len__(value) > _MOST_ITEMS:
            raise ValueError("it is too long")
        if kind is dict:
            pairs = (f"{self.write(k)}: {self.write(v)}" for k, v in dict.items(value))
            return "{" + ", ".join(pairs) + "}"
        items = [self.write(item) for item in kind.__iter__(value)]
        if kind is tuple:
            return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
        if kind is list:
            return f"[{', '.join(items)}]"
        return f"{kind.__name__}([{', '.join(sorted(items))}])"

    def _write_library_value(self, value: Any) -> str:
        kind = type(value)
        if kind in _ITERATORS:
            return f"iter({self.write(list(itertools.islice(copy.copy(value), _MOST_ITEMS + 1)))})"
        is_counter = kind in (itertools.count, itertools.repeat)
        if (is_counter or kind.__module__ in _SELF_DESCRIBING) and "<" not in repr(value):
            return f"{kind.__module__}.{value!r}".replace("operator.operator", "operator")
        if is_of_the_project(type(getattr(value, "tzinfo", None))):
            naive = self.write(value.replace(tzinfo=None))
            return f"{naive}.replace(tzinfo={self.write(value.tzinfo)})"
        for base in kind.__mro__:  # a frozen clock gives subclasses
            if base.__module__ == "datetime":
                return "datetime." + base.__name__ + "(" + base.__repr__(value).partition("(")[2]  # type: ignore[call-arg]
        if kind is re.Pattern:
            return f"re.compile({value.pattern!r}, re.RegexFlag({value.flags}))"
        if kind is re.Match:
            return f"{self.write(value.re)}.search({value.string[value.start() :]!r})"
        if kind.__name__ in ("Namespace", "SimpleNamespace"):
            fields: list[Any] = [(f"{name}=", each, []) for name, each in vars(value).items()]
            return f"{_name(kind)}({', '.join(self.write_arguments(fields))})"
        return self._write_function(value)

    def _write_function(self, function: Any) -> str:
        if not isinstance(function, types.FunctionType) or not _is_of_the_tests(function):
            if not isinstance(getattr(function, "__self__", None), (type(None), types.ModuleType)):
                raise ValueError("it is a bound method")
            return _name(function)
        code = function.__code__
        uses_a_global = any(each in function.__globals__ for each in code.co_names)
        found = _find_lambdas(code.co_filename)[code.co_firstlineno]
        if len(found) == 1 and not (function.__closure__ or uses_a_global or vars(function)):
            return found[0]
        return self._define(function)

    def _write_instance(self, value: Any) -> str:
        """Writes an object whose making was not seen, since no code of the project's made it."""
        kind, inner = type(value), Writer()
        inner._depth = self._depth
        history = History(value, name_variable(kind.__name__))
        if (fields := _list_fields(value)) is not None:
            given = inner.write_arguments((f"{n}=", getattr(value, n), None) for n in fields)
            making = f"{inner.write(kind)}({', '.join(given)})"
            history.attributes = history.read_attributes()
        elif any("__init__" in vars(base) for base in kind.__mro__ if is_of_the_project(base)):
            raise ValueError("its arguments are unknown")
        elif base := next((each for each in _CONTAINERS if isinstance(value, each)), None):
            making = f"{inner.write(kind)}({inner._write_container(value, base)})"
        else:
            history.is_plain = not is_of_the_project(kind)
            making = f"object.__new__({inner.write(kind)})"
            if kind.__init__ is object.__init__:
                making = f"{inner.write(kind)}()"
        history.add(f"{history.variable} = {making}", inner.needs)
        history.keep()
        self.needs.append(history)
        return history.variable

    def _define(self, thing: Any) -> str:
        """Copies the definition of a test's own class or function."""
        node: Any = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]  # noqa: TID251
        if node.name != thing.__name__:
            raise ValueError("a decorator has replaced it")
        history, inner = (
            History(thing, thing.__name__.lstrip("_") or "made", is_plain=True),
            Writer(),
        )
        inner._depth = self._depth
        scope = dict(vars(sys.modules[thing.__module__]))
        if isinstance(thing, type):
            node.bases, node.keywords = [], []
        else:
            node.decorator_list = []  # what they did shows in its attributes
            scope.update(inspect.getclosurevars(thing).nonlocals)
        inner._resolve_names(node, scope, history.variable)
        if isinstance(thing, type):
            node.bases = [ast.Name(inner.write(b)) for b in thing.__bases__ if b is not object]
        node.name = history.variable
        history.add(ast.unparse(node), inner.needs)
        history.keep()
        self.needs.append(history)
        return history.variable

    def _resolve_names(self, definition: Any, scope: dict[str, Any], own: str) -> None:
        """Replaces each name that the definition takes from outside with source for its value."""
        for node in ast.walk(definition):
            if isinstance(node, (ast.arg, ast.FunctionDef)):
                vars(node).update(annotation=None, returns=None)
        nodes = list(ast.walk(definition))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
        bound.update(getattr(node, field, "") for node in nodes[1:] for field in ("arg", "name"))
        for name in names:
            if name.id == definition.name:
                name.id = own
            elif name.id in bound or (name.id not in scope and hasattr(builtins, name.id)):
                continue
            elif isinstance(scope[name.id], types.ModuleType):
                name.id = scope[name.id].__name__
            else:
                name.id = f"({self.write(scope[name.id])})"


def note_attributes(histories: Iterable[History]) -> None:
    """Adds a step for each attribute that a test has set by itself."""
    for history in gather(histories):
        if history.calls or history.is_full:
            continue
        before, history.attributes = history.attributes, history.read_attributes()
        for name, value in history.attributes.items():
            if name not in before or before[name] is not value:
                writer = Writer()
                for source in writer.write_arguments([("", value, [])]):
                    history.add(f"{history.variable}.{name} = {source}", writer.needs)


def name_variable(class_name: str) -> str:
    return re.sub(r"(?<=[^_])(?=[A-Z][a-z])", "_", class_name).strip("_").lower() or "value"


def is_of_the_project(thing: Any) -> bool:
    return _find_file(thing.__module__) in project_files


def _is_of_the_tests(thing: Any) -> bool:
    module = thing.__module__ or ""
    if is_of_the_project(thing) or module.startswith(("unittest", "pytest", "_pytest")):
        return False
    return "test" in module or _find_file(module).startswith(os.path.realpath("tests"))


@functools.lru_cache(maxsize=4096)
def _find_file(module: str) -> str:
    path = getattr(sys.modules.get(module), "__file__", None)
    return os.path.realpath(path) if path else ""


def _name(thing: Any) -> str:
    """Names a class or a function of the project or of the standard library."""
    module = getattr(thing, "__objclass__", thing).__module__
    library = os.path.dirname(os.path.realpath(os.__file__))
    path = _find_file(module)
    is_standard = not path or (path.startswith(library) and "site-packages" not in path)
    if "<" in thing.__qualname__ or not (is_standard or path in project_files):
        raise ValueError("the sandbox could not import it")
    if module == "builtins":
        return str(thing.__qualname__)
    return f"{module.lstrip('_') if is_standard else module}.{thing.__qualname__}"


def _list_fields(value: Any) -> list[str] | None:
    """Lists the arguments of a dataclass or a named tuple, whose constructors have no source."""
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return list(type(value)._fields) if hasattr(type(value), "_fields") else None


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)


@functools.lru_cache(maxsize=8)
def _find_lambdas(path: str) -> dict[int, list[str]]:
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
