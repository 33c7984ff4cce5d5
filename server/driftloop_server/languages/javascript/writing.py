"""Implements the OperationWriter Protocol for JavaScript."""

import json
import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from driftloop_sandbox import UNDEFINED
from driftloop_server.core.writing import Parameters, Type


class Writer:
    indent = "  "

    @cached_property
    def operations(self) -> Mapping[str, Any]:
        return tomllib.loads(Path(__file__).with_name("operations.toml").read_text("utf-8"))

    def literal(self, data: Any) -> str:
        if data is UNDEFINED:
            return "undefined"
        match data:
            case list() | tuple():
                return f"[{', '.join(map(self.literal, data))}]"
            case dict() if all(isinstance(key, str) and key != "__proto__" for key in data):
                entries = (f"{self.literal(key)}: {self.literal(v)}" for key, v in data.items())
                return f"{{{', '.join(entries)}}}"
            case int() if abs(data) >= 2**53:
                raise ValueError("a number there cannot hold so large an integer")
            case None | int() | float() | str():
                return json.dumps(data, ensure_ascii=False)
        raise ValueError(f"there is no literal for this {type(data).__name__}")

    def function(self, name: str, parameters: Parameters, returns: Type, body: str) -> str:
        listed = ", ".join(name + self._annotation(type_) for name, type_ in parameters)
        header = f"function {name}({listed}){self._annotation(returns)} {{"
        return "\n".join(filter(None, [header, textwrap.indent(body, self.indent), "}"]))

    def program(self, functions: Sequence[str], *, largest: int = 0) -> str:
        return "\n\n".join(functions)

    def declaration(self, name: str, type_: Type, *, is_constant: bool) -> str:
        return f"{'const' if is_constant else 'let'} {name}{self._annotation(type_)}"

    def type_name(self, type_: Type) -> str:
        return ""

    def _annotation(self, type_: Type) -> str:
        return f": {name}" if (name := self.type_name(type_)) else ""
