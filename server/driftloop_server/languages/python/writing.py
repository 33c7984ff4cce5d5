"""Implements the Writer Protocol for Python."""

import textwrap
from collections.abc import Sequence
from typing import Any

from driftloop_server.core.writing import Parameters, Type


class Writer:
    def literal(self, data: Any) -> str:
        return repr(data)

    def function(self, name: str, parameters: Parameters, returns: Type, body: str) -> str:
        header = f"def {name}({', '.join(name for name, _ in parameters)}):"
        return f"{header}\n{textwrap.indent(body or 'pass', '    ')}"

    def program(self, functions: Sequence[str], *, largest: int = 0) -> str:
        return "\n\n".join(functions)
