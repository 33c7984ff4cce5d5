"""Implements the OperationWriter Protocol for TypeScript, as JavaScript with types."""

from driftloop_server.core.writing import Type
from driftloop_server.languages.javascript import writing

_NAMES = {"bool": "boolean", "int": "number", "float": "number", "str": "string"}


class Writer(writing.Writer):
    def type_name(self, type_: Type) -> str:
        parts = list(map(self.type_name, type_.parts))
        match type_.name:
            case "list":
                return f"({parts[0]})[]" if type_.parts[0].name == "optional" else f"{parts[0]}[]"
            case "tuple":
                return f"[{', '.join(parts)}]"
            case "dict":
                return f"Record<string, {parts[1]}>"
            case "optional":
                return f"{parts[0]} | null"
        return _NAMES[type_.name]
