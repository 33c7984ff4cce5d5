"""Replaces the valid C++ that tree-sitter's grammar lacks with C++ that it knows.

Only the parser sees a stand-in. Each has its original's length, and its names in the same places.
"""

import re
from collections.abc import Callable

_LITERAL = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_TEXT = rf"""//.*|/\*[\s\S]*?\*/|R"(?P<mark>\w*)\([\s\S]*?\)(?P=mark)"|(?<![0-9]){_LITERAL}"""
_AS_A_TEMPLATE = str.maketrans("()", "<>")
_CONSTANT = rf"[-+\d., ]|true|false|{_LITERAL}"
_CONSTANTS = rf"\{{(?:{_CONSTANT}|\{{(?:{_CONSTANT})*+\}})*+\}}"


def _blank(text: str) -> str:
    return " " * len(text)


def _default_as_a_number(text: str) -> str:
    return text.partition("{")[0].ljust(len(text), "0")


def _new_without_pointers(text: str) -> str:
    return re.sub(r"\*|\bconst\b", lambda found: _blank(found[0]), text)


def _operator_as_a_member(text: str) -> str:
    return text.partition("operator")[0].ljust(len(text), "_")


def _type_argument_as_a_number(text: str) -> str:
    before, _, type_ = text.partition(",")
    return f"{before}," + "0".ljust(len(type_))


_STAND_INS: dict[str, Callable[[str], str]] = {
    r"\btypeid\b": lambda _: "sizeof",
    r"\b(?:__)?typeof(?:__)?\(\w+\)(?= \w)": lambda text: text.translate(_AS_A_TEMPLATE),
    r"\bnew [\w:<>, ]{1,80}\*+(?= ?[\[;(])": _new_without_pointers,
    rf"(?<=[\w&]) ?= ?{_CONSTANTS}(?=\s*+[,)])": _default_as_a_number,
    r"(?:(?<=\w[*&] )|(?<=>[*&] ))= (?:nullptr|NULL|\d+)(?=[,)])": _blank,  # with no name
    r"\bcase [^\s:]{1,20} \.\.\.": lambda text: text.replace("...", " - "),
    r"->\*|(?<=[A-Za-z_)\]])\.\*": lambda text: "+".ljust(len(text)),
    r"\bva_arg\([^,()]+,[^()]+(?=\))": _type_argument_as_a_number,
    r"(?:\.|->)operator ?(?:\(\)|\[\]|[-+*/%<>=!&|^~]{1,3})": _operator_as_a_member,
    r"(?:(?<=[?:] )|(?<=[?:]))throw(?= \w)": lambda _: "    +",
    r"^(?:extern )?template(?= (?:class|struct) )": _blank,
    r"\brequires\b(?= ?[-+*/=;,)\[.])": lambda _: "required",
}
_PATTERN = re.compile(
    "|".join([_TEXT, *(f"(?P<_{at}>{pattern})" for at, pattern in enumerate(_STAND_INS))]),
    re.MULTILINE,
)
_REPLACEMENTS = {f"_{at}": replace for at, replace in enumerate(_STAND_INS.values())}


def with_stand_ins(source: str) -> str:
    return _PATTERN.sub(_replace_match, source)


def _replace_match(found: re.Match[str]) -> str:
    """Leaves a comment or a string as it is."""
    replace = _REPLACEMENTS.get(found.lastgroup or "")
    return replace(found[0]) if replace else found[0]
