"""Reads the signatures that a program reports for its function.

They become part of the test scripts' source, and the program may be hostile. So a type may hold
only the names listed here, none of which can end a declaration or change what `==` means.
"""

import json
import re
from typing import NamedTuple

_MAX_BYTES = 20_000
_KEYWORDS = "void bool char short int long signed unsigned float double const boost::any"
_IN_STD = (
    "string basic_string basic_string_view char_traits allocator vector deque list array pair "
    "tuple optional any set multiset unordered_set unordered_multiset map multimap unordered_map "
    "less greater hash equal_to"
)
_NAMES = {*_KEYWORDS.split(), *(f"std::{name}" for name in _IN_STD.split())}


class Signature(NamedTuple):
    """Each parameter is a type, and whether a call can change the argument."""

    number: int
    returned: str
    parameters: tuple[tuple[str, bool], ...]


def read_signatures(described: bytes) -> list[Signature]:
    """Returns the overloads whose types can all cross as data, without repeats."""
    found: dict[tuple[str, ...], Signature] = {}
    try:
        for number, (returned, *rest) in enumerate(json.loads(described[:_MAX_BYTES])):
            parameters = tuple((kind, bool(is_changeable)) for kind, is_changeable in rest)
            kinds = tuple(kind for kind, _ in parameters)
            if all(map(_is_data, (returned, *kinds))):
                found[kinds] = Signature(number, returned, parameters)
    except (ValueError, TypeError, RecursionError):
        return []
    return list(found.values())


def _is_data(kind: str) -> bool:
    if not re.fullmatch(r"[\w:<>,* ]+", kind, re.ASCII):
        return False
    names = re.findall(r"[\w:]+", kind.replace("::__cxx11::", "::"))
    return _is_one_type(kind) and all(n in _NAMES or re.fullmatch(r"\d+ul", n) for n in names)


def _is_one_type(kind: str) -> bool:
    depth = 0
    for character in kind:
        if character == "<":
            depth += 1
        elif character == ">":
            depth -= 1
        if depth < 0 or (character == "," and not depth):
            return False
    return not depth
