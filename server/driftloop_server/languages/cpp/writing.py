"""Implements the OperationWriter Protocol for C++."""

import math
import re
import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from driftloop_server.core.writing import Parameters, Type

_NAMES = {"float": "double", "str": "string", "list": "vector", "dict": "map"}
_HEADERS = {
    "algorithm": r"sort|reverse|rotate|transform|find|count|(count|copy)_if|(min|max)(_element)?"
    r"|remove|replace|unique",
    "cctype": "toupper",
    "cstdlib": "abs",
    "functional": "greater|plus",
    "iterator": "back_inserter|next",
    "map": "map",
    "numeric": "accumulate|partial_sum|gcd|lcm",
    "optional": "optional",
    "set": "set",
    "string": "string|to_string|stoi",
    "tuple": "tuple",
    "utility": "pair",
    "vector": "vector",
}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_ROOM_FOR_SUMS = 16


class Writer:
    indent = "    "

    @cached_property
    def operations(self) -> Mapping[str, Any]:
        return tomllib.loads(Path(__file__).with_name("operations.toml").read_text("utf-8"))

    def literal(self, data: Any) -> str:
        match data:
            case None:
                return "nullopt"
            case bool():
                return str(data).lower()
            case int() if abs(data) < 2**63:
                return str(data)
            case float() if math.isfinite(data):
                return repr(data)
            case str() if "\0" not in data:
                return f'"{"".join(map(_escaped, data))}"'
            case list() | tuple():
                return f"{{{', '.join(map(self.literal, data))}}}"
            case dict():
                return self.literal(list(data.items()))
            case set():
                return self.literal(sorted(data, key=repr))
        raise ValueError(f"there is no literal for this {type(data).__name__}")

    def function(self, name: str, parameters: Parameters, returns: Type, body: str) -> str:
        listed = ", ".join(f"{self.type_name(type_)} {name}" for name, type_ in parameters)
        header = f"{self.type_name(returns)} {name}({listed}) {{"
        return "\n".join(filter(None, [header, textwrap.indent(body, self.indent), "}"]))

    def program(self, functions: Sequence[str], *, largest: int = 0) -> str:
        code = "\n\n".join(functions)
        if largest * _ROOM_FOR_SUMS >= 2**31:
            code = re.sub(r"\bint\b", "long long", code)
        needed = (name for name, used in _HEADERS.items() if re.search(rf"\b({used})\b", code))
        includes = "".join(f"#include <{name}>\n" for name in needed)
        return f"{includes}using namespace std;\n\n{code}" if includes else code

    def declaration(self, name: str, type_: Type, *, is_constant: bool) -> str:
        return f"{self.type_name(type_)} {name}"

    def type_name(self, type_: Type) -> str:
        is_pair = type_.name == "tuple" and len(type_.parts) == 2
        name = "pair" if is_pair else _NAMES.get(type_.name, type_.name)
        return f"{name}<{', '.join(map(self.type_name, type_.parts))}>" if type_.parts else name


def _escaped(character: str) -> str:
    is_control = character < " " or character == "\x7f"
    return _ESCAPES.get(character, f"\\{ord(character):03o}" if is_control else character)
