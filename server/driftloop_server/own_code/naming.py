"""Gives the symbols in one task's statements plain names again, which clash with nothing there."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import count

from driftloop_server.languages.python.syntax import (
    find_globals,
    list_identifiers,
    list_names,
    unparse_statements,
)
from driftloop_server.own_code.linking import SYMBOL_MARK

_SYMBOL = re.compile(rf"\b(\w+){SYMBOL_MARK}\d+\b")


def plain_name(symbol: str) -> str:
    return _SYMBOL.sub(r"\1", symbol)


def list_symbols(source: str) -> set[str]:
    return {found[0] for found in _SYMBOL.finditer(source)}


def with_names(source: str, names: Mapping[str, str]) -> str:
    return _SYMBOL.sub(lambda found: names.get(found[0], found[1]), source)


def names_for(
    statements: Collection[ast.stmt],
    first: str,
    respelled: Collection[str],
    reserved: Iterable[str],
    tests: Collection[ast.stmt] = (),
) -> dict[str, str]:
    """Names each symbol, `first` before all. One that was `respelled` avoids local names too."""
    taken = {name for each in statements for name in find_globals(each).reads} | set(reserved)
    # A test imports a standard module in a scope of its own, so the code's name for it may stay.
    taken |= {name for each in tests for name in list_names(each) if hasattr(builtins, name)}
    statements = [*statements, *tests]
    symbols = dict.fromkeys(
        [first, *(found[0] for found in _SYMBOL.finditer(unparse_statements(statements)))]
    )
    near = defaultdict[str, list[set[str]]](list)
    for identifiers in map(list_identifiers, statements):
        for identifier in identifiers:
            if identifier in respelled:
                near[identifier].append(identifiers)
    names = {}
    first_free = defaultdict[str, int](lambda: 1)  # many modules may have a helper of one name
    for symbol in symbols:
        plain = plain_name(symbol)
        while _numbered(plain, first_free[plain]) in taken:
            first_free[plain] += 1
        for number in count(first_free[plain]):
            name = _numbered(plain, number)
            if name not in taken and not any(name in each for each in near[symbol]):
                break
        names[symbol] = name
        taken.add(name)
    return names


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}_{number}"


def named(statements: Iterable[ast.stmt], names: Mapping[str, str]) -> str:
    """Returns the source with plain names, and with each import once."""
    parts = dict[object, str]()
    for statement in statements:
        source = with_names(ast.unparse(statement), names)
        source = re.sub(r"(?m)^( *(?:from \S+ )?import (\w+)(?:\.\S+)?) as \2$", r"\1", source)
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        parts[source if is_import else id(statement)] = source
    return "\n".join(parts.values())
