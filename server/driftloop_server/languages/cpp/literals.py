"""Reads C++'s literals, as the plain data in which values leave the sandbox."""

import math
import re
import struct
from typing import Any

from driftloop_sandbox import Braces
from driftloop_server.languages.trees.syntax import Node, unwrapped

_WORDS = {
    "true": True,
    "false": False,
    "nullptr": None,
    "nullopt": None,
    "NAN": math.nan,
    "INFINITY": math.inf,
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_CONTAINERS = re.compile(r"vector|array|list|deque|pair|tuple|(unordered_)?(set|map)")
_OF_THEIR_ARGUMENTS = ("pair", "tuple", "make_pair", "make_tuple")
_TOKEN = re.compile(
    r"""R"(\w{0,16})\([\s\S]*?(?:\)\1"|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
    r"|[\w.][\w.']*|::|\S"
)
_BEFORE_A_VALUE = ("", ",", "[", "{", "(", ":")


def read_data(node: Node) -> Any:
    node = unwrapped(node)
    match node.type:
        case "true" | "false" | "null" | "identifier" | "qualified_identifier":
            if (word := node.text.removeprefix("std::")) in _WORDS:
                return _WORDS[word]
        case "number_literal":
            return _number(node.text.replace("'", "").lower())
        case "string_literal" | "char_literal" | "raw_string_literal":
            return b"".join(map(_bytes, node.parts)).decode()
        case "concatenated_string":
            return "".join(map(read_data, node.parts))
        case "user_defined_literal" if node.parts[-1].text in ("s", "sv"):
            if isinstance(text := read_data(node.parts[0]), str):
                return text
        case "unary_expression" if (sign := node["operator"].text) in ("-", "+"):
            if type(number := read_data(node["argument"])) in (int, float):
                return -number if sign == "-" else number
        case "initializer_list":
            return Braces(map(read_data, node.parts))
        case "compound_statement" if not node.parts:
            return Braces()
        case "compound_literal_expression":
            return _constructed(_type_name(node["type"]), [read_data(node["value"])], braced=True)
        case "call_expression":
            arguments = list(map(read_data, node["arguments"].parts))
            return _constructed(_type_name(node["function"]), arguments, braced=False)
    raise ValueError("it is not a literal")


def with_braces(source: str) -> str:
    """Rewrites JSON's lists and objects as C++, so `[3, 1]` is `{3, 1}`. C++ is left as it is."""
    if "[" not in source and ":" not in source:
        return source
    tokens = list(_TOKEN.finditer(source))
    words = ["", *(token[0] for token in tokens), ""]
    new: dict[int, str] = {}
    opened: list[int] = []
    in_entry: set[int] = set()
    for at, word in enumerate(words[1:-1], start=1):
        if word in ("[", "{", "("):
            opened.append(at)
        elif not opened:
            continue
        elif word == ":" and words[opened[-1]] == "{" and words[at - 2] in ("{", ","):
            in_entry.add(opened[-1])
            new[at - 1], new[at] = "{" + words[at - 1], ","
        elif word in (",", "}") and opened[-1] in in_entry:
            in_entry.remove(opened[-1])
            new[at] = "}" + word
        if word in ("]", "}", ")"):
            start = opened.pop()
            # An index follows a value, and the captures of a lambda are followed by more.
            is_list = words[start - 1] in _BEFORE_A_VALUE and words[at + 1] not in ("(", "{")
            if word == "]" and words[start] == "[" and is_list:
                new[start], new[at] = "{", "}"
    parts, done = list[str](), 0
    for at, text in sorted(new.items()):
        parts += [source[done : tokens[at - 1].start()], text]
        done = tokens[at - 1].end()
    return "".join([*parts, source[done:]])


def _type_name(node: Node) -> str:
    return node.text.strip("()").removeprefix("std::").partition("<")[0].strip()


def _constructed(name: str, arguments: list[Any], *, braced: bool) -> Any:
    """Reads `vector<int>({1, 2})` and the like, but not `vector<int>(3, 0)`, which computes."""
    match arguments:
        case [Braces() as members] if name in ("string", "optional") and braced:
            return _constructed(name, list(members), braced=False)
        case [Braces() as members] if _CONTAINERS.fullmatch(name):
            return members
        case [] if _CONTAINERS.fullmatch(name):
            return Braces()
        case [] if name in ("string", "optional"):
            return "" if name == "string" else None
        case [str(text)] if name == "string":
            return text
        case [value] if name in ("optional", "make_optional"):
            return value
        case [_, *_] if name in _OF_THEIR_ARGUMENTS:
            return Braces(arguments)
    raise ValueError("it is not a literal")


def _number(text: str) -> int | float:
    digits = text.lstrip("+-")
    if digits.startswith(("0x", "0b")) or not re.search(r"[.e]", digits):
        is_octal = re.match(r"0\d", digits)
        return int(text.rstrip("ulz"), 8 if is_octal else 0)
    number = float(text.rstrip("fl"))
    return float(struct.unpack("f", struct.pack("f", number))[0]) if text[-1] == "f" else number


def _bytes(part: Node) -> bytes:
    if part.type == "raw_string_delimiter":
        return b""
    if part.type != "escape_sequence":
        return part.text.encode()
    escape = part.text[1:]
    if escape[0] in "uU":
        return chr(int(escape[1:], 16)).encode()
    if escape[0] in "x01234567":
        return bytes([int(escape[1:], 16) if escape[0] == "x" else int(escape, 8)])
    return _ESCAPES.get(escape, escape).encode()
