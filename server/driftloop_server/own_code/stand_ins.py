"""Lets code load in the sandbox although it imports packages that are not there."""

import ast
from collections.abc import Iterable, Sequence

from driftloop_server.languages.python.module import is_import
from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import parse
from driftloop_server.own_code.sources import IN_THE_SANDBOX

_HINTS = "typing_extensions"
# A class may use a package in one method only. No handler for errors catches this one.
_ABSENT = """
class _Absent:
    def __init__(self, package):
        self._package = package

    def __getattr__(self, *given, **named):
        raise SystemExit(f'the sandbox lacks the package {self._package}')

    __call__ = __getitem__ = __instancecheck__ = __iter__ = __bool__ = __getattr__
"""
# Hints change no result, so whatever `typing` lacks can be something that does nothing.
_BORROWED_HINTS = f"""
def _borrow_hints():
    import sys, types, typing

    class Hint:
        def __getitem__(self, _):
            return typing.Any

        def __call__(self, given=None, *_, **__):
            return given if callable(given) or hasattr(given, '__get__') else self

    module = sys.modules[{_HINTS!r}] = types.ModuleType({_HINTS!r})
    module.__getattr__ = lambda name: getattr(typing, name, Hint())
    module.__path__ = []
    module.TypeVar = lambda *given, default=None, **named: typing.TypeVar(*given, **named)
_borrow_hints()
"""


def with_stand_ins(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Returns the statements so changed that only the use of an absent package fails."""
    imports = [node for each in statements for node in ast.walk(each) if is_import(node)]
    named = _list_packages(imports) - IN_THE_SANDBOX
    if not named:
        return list(statements)
    lines = ["from __future__ import annotations"]  # a hint may name what is absent
    if _HINTS in named:
        lines.append(_BORROWED_HINTS)
    if others := sorted(named - {_HINTS}):
        # The sandbox would refuse one that driftloop has installed, and not with an ImportError.
        lines.append(f"__import__('sys').modules.update(dict.fromkeys({others}))")
    if list_missing_packages(statements):
        lines.append(_ABSENT)
    body = (each for each in statements if getattr(each, "module", "") != "__future__")
    return [*parse("\n".join(lines)).body, *map(_replace_import, body)]


def list_missing_packages(statements: Iterable[ast.stmt]) -> list[str]:
    """Lists the packages that the statements import as they load, and that cannot be had."""
    return sorted(_list_packages(filter(is_import, statements)) - IN_THE_SANDBOX - {_HINTS})


def _list_packages(imports: Iterable[ast.Import | ast.ImportFrom]) -> set[str]:
    modules = (getattr(each, "module", None) or each.names[0].name for each in imports)
    return {module.partition(".")[0] for module in modules}


def _replace_import(statement: ast.stmt) -> ast.stmt:
    packages, names = list_missing_packages([statement]), list_bound_names([statement]) - {"*"}
    if not (packages and names):
        return statement
    return parse(f"{names.pop()} = _Absent({packages[0]!r})").body[0]
