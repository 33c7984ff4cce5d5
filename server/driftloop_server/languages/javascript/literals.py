"""Reads JavaScript's literals, as the plain data in which values leave the sandbox."""

import math
import re
from itertools import pairwise
from typing import Any

from driftloop_sandbox import UNDEFINED
from driftloop_server.languages.trees.syntax import Node, unwrapped

_WORDS = {
    "true": True,
    "false": False,
    "null": None,
    "undefined": UNDEFINED,
    "NaN": math.nan,
    "Infinity": math.inf,
}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_SHOWN = re.compile(r"\s*(Set|Map) ?(?:\(\d+\))? ?\{(.*)\}\s*", re.DOTALL)
_STRING_OR_ARROW = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|=>""")


def read_data(node: Node) -> Any:
    node = unwrapped(node)
    match node.type:
        case "true" | "false" | "null" | "undefined" | "identifier" if node.text in _WORDS:
            return _WORDS[node.text]
        case "number":
            return _number(node.text.replace("_", ""))
        case "string" | "template_string":
            text = "".join(map(_characters, node.parts))
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        case "unary_expression" if (sign := node["operator"].text) in ("-", "+"):
            if type(number := read_data(node["argument"])) in (int, float):
                return -number if sign == "-" else number
        case "unary_expression" if node.text == "void 0":
            return UNDEFINED
        case "array" if not _has_holes(node):
            return list(map(read_data, node.parts))
        case "object" if all(part.type == "pair" for part in node.parts):
            return {_key(part["key"]): read_data(part["value"]) for part in node.parts}
        case "new_expression" if (name := node["constructor"].text) in ("Set", "Map"):
            arguments = node.get("arguments")
            [members] = map(read_data, arguments.parts) if arguments and arguments.parts else [[]]
            if name == "Set":
                return set(members)
            return dict(members)
        case "as_expression" | "satisfies_expression":
            return read_data(node.parts[0])
    raise ValueError("it is not a literal")


def from_console(source: str) -> str:
    """Rewrites a set or a map as Node's console shows it, such as `Set(2) { 1, 2 }`, as source."""
    if not (shown := _SHOWN.fullmatch(source)):
        return source
    if shown[1] == "Set":
        return f"new Set([{shown[2]}])"
    # A comma ends an entry only if a key and an arrow follow it.
    entries = _STRING_OR_ARROW.sub(lambda found: "\0" if found[0] == "=>" else found[0], shown[2])
    pairs = re.sub(r""",(?=\s*(?:-?[\w.]+|'[^']*'|"[^"]*")\s*\0)""", "], [", entries)
    return f"new Map([[{pairs.replace(chr(0), ',')}]])" if pairs.strip() else "new Map()"


def _number(text: str) -> int | float:
    if text.endswith("n"):
        return int(text[:-1], 0)
    if re.fullmatch(r"0[0-7]+", text):
        return int(text, 8)
    number = float(int(text, 0) if text[1:2].lower() in ("x", "o", "b") else text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _characters(part: Node) -> str:
    if part.type == "string_fragment":
        return part.text
    if part.type != "escape_sequence":
        raise ValueError("it is not a literal")
    escape = part.text[1:]
    if escape[0] in "xu":
        return chr(int(escape[1:].strip("{}"), 16))
    return chr(int(escape, 8)) if escape[0] in "01234567" else _ESCAPES.get(escape, escape)


def _key(node: Node) -> str:
    key = node.text if node.type == "property_identifier" else read_data(node)
    return str(key)


def _has_holes(array: Node) -> bool:
    return any(a.type in ("[", ",") and b.type == "," for a, b in pairwise(array.children))
