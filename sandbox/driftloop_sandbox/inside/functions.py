"""Carries a function that a script passes as an argument over to the program's process.

Functions go in that direction only. Nothing that a program returns is ever made into one.
"""

import marshal
import sys
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any


def packed(value: Any) -> list[Any] | None:
    """Describes a library's function by its name, and a self-contained one by its code."""
    if not callable(value) or not hasattr(value, "__qualname__"):
        return None
    if isinstance(value, FunctionType) and value.__module__ == "test":
        if value.__closure__ or _list_names(value.__code__) & value.__globals__.keys():
            return None
        return [marshal.dumps(value.__code__), value.__defaults__]
    module = getattr(getattr(value, "__objclass__", value), "__module__", None)
    if module == "test" or module not in sys.modules:
        return None
    place = [module, value.__qualname__]
    return place if _found(*place) is value else None


def unpacked(description: list[Any]) -> Any:
    first, second = description
    if isinstance(first, bytes):
        return FunctionType(marshal.loads(first), {}, argdefs=second)
    return _found(first, second)


def _found(module: str, name: str) -> Any:
    found: Any = import_module(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _list_names(code: CodeType) -> set[str]:
    inner = (_list_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
