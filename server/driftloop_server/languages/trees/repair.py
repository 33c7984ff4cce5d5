"""Finds the statements in text that is not a program as it stands: a body, or code amid prose."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from driftloop_server.core.language import Signature
from driftloop_server.languages.trees.grammar import Function, Grammar
from driftloop_server.languages.trees.statements import Statement, function_named, statements_in

# Text that does not parse has no tree, so this guesses where statements end. The parser decides.
_TOKEN = re.compile(
    r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|`(?!`)(?:[^`\\]|\\[\s\S]){0,2000}+`"""
    r"|(?:(?<=[(,=:])|(?<=[(,=:] )|(?<=return ))/(?![/* ])"  # a regular expression
    r"(?:[^/\\\n\[]|\\.|\[[^\]\n]{0,99}\]){1,200}+/"
    r"""|"(?:[^"\\\n]|\\.){0,400}+"|(?<!\w)'(?:[^'\\\n]|\\.){0,400}+'|[][(){}\n]"""
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_GOES_ON = re.compile(r"\s{0,200}(?:[{?:]|\.\w|&&|\|\||(?:else|catch|finally)\b)")
_IS_UNFINISHED = re.compile(r"(?:=>|[=+*&|?]|^\s*template\b.*>)\s*$")
_RETURNS = re.compile(r"(?m)^[ \t]*+return\b")
_LONGEST_HEADER = 300


class Code(NamedTuple):
    """Code is what parses of a text. `broken` says why each function that does not parse fails."""

    statements: list[Statement]
    broken: dict[str, SyntaxError]
    is_body: bool = False


def repaired(
    grammar: Grammar, text: str, signature: Signature, *, may_be_body: bool, is_whole: bool
) -> Code:
    """Returns the text's code. If it `is_whole`, its function may lack the last brace."""
    code = _code_in(grammar, text)
    name, last_line = signature.name, text.rstrip().rpartition("\n")[2]
    if name in code.broken and is_whole and last_line[:1].isspace():
        with suppress(SyntaxError):
            return Code(statements_in(grammar, f"{text}\n}}"), {})
    if not may_be_body:
        return code
    ends_a_body = _Brackets(text).closes_more
    if not ends_a_body and (name in code.broken or function_named(code.statements, name)):
        return code
    whole = f"{signature.header}\n{text.lstrip(chr(10))}" + "\n}" * (is_whole and not ends_a_body)
    completed = _code_in(grammar, whole)._replace(is_body=True)
    first = next(iter(completed.statements), None)
    if first and first.function and first.function.name == name and name not in completed.broken:
        return completed if returns_a_value(grammar, first.function) else code
    has_function = code.broken or any(statement.function for statement in code.statements)
    return completed if _RETURNS.search(text) and not has_function else code


def returns_a_value(grammar: Grammar, function: Function) -> bool:
    if function.body.type not in grammar.blocks:
        return True
    nodes = function.body.walk(grammar.functions)
    return any(
        node.type in ("return_statement", "yield_expression") and node.parts for node in nodes
    )


def _code_in(grammar: Grammar, text: str) -> Code:
    with suppress(SyntaxError):
        return Code(statements_in(grammar, text), {})
    kept, broken = [], {}
    for part in _Brackets(text).parts():
        try:
            grammar.parse(part)
            kept.append(part)
        except SyntaxError as error:
            if name := _defined_by(grammar, part):
                broken[name] = error
    try:
        return Code(statements_in(grammar, "".join(kept)), broken)
    except SyntaxError:  # two parts ran into each other, as lines without semicolons can
        with suppress(SyntaxError):
            return Code(statements_in(grammar, ";".join(kept)), broken)
    return Code([], broken)


def _defined_by(grammar: Grammar, part: str) -> str | None:
    found = grammar.definition.match(part.lstrip()[:_LONGEST_HEADER])
    return found["name"] if found else None


class _Brackets:
    """These are the brackets of a text, each paired with its partner if it has one."""

    def __init__(self, text: str) -> None:
        self._text, self.closes_more = text, False
        self._partners: dict[int, int] = {}
        self._marks: list[int] = []  # where lines end and brackets open
        opened: list[int] = []
        braces = 0
        for token in _TOKEN.finditer(text):
            if (mark := token[0]) in ("\n", "(", "[", "{"):
                self._marks.append(token.start())
                opened += [token.start()] * (mark != "\n")
                braces += mark == "{"
            elif mark == "}" and not braces:
                self.closes_more = True
            elif mark in _OPENERS:
                while mark == "}" and text[opened[-1]] != "{":
                    opened.pop()
                if opened and text[opened[-1]] == _OPENERS[mark]:
                    self._partners[opened.pop()] = token.start()
                    braces -= mark == "}"

    def parts(self) -> Iterator[str]:
        """Yields runs of whole lines, each of which ends with its brackets closed."""
        text, marks, start, index = self._text, self._marks, 0, 0
        while index < len(marks):
            place, index = marks[index], index + 1
            if place in self._partners:
                index = bisect_left(marks, self._partners[place], index)
            elif text[place] == "\n":
                line = text[max(start, place - _LONGEST_HEADER) : place].rpartition("\n")[2]
                is_comment = line.lstrip().startswith(("//", "#", "*")) or line.endswith("**")
                if is_comment or not (_GOES_ON.match(text, place) or _IS_UNFINISHED.search(line)):
                    yield text[start : place + 1]
                    start = place + 1
        yield text[start:]
