"""Finds the statements in text that is not a program as it stands: a body, or code amid prose."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from driftloop_server.core.language import Signature
from driftloop_server.languages.policy.parser import Code
from driftloop_server.languages.policy.statements import function_named
from driftloop_server.languages.trees.grammar import Grammar
from driftloop_server.languages.trees.statements import Statement, read_statements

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
# JavaScript would take a first line such as `Code:` for the label of the function after it.
HEADING = re.compile(r"\A\s*+[A-Z]\w*+:[ \t]*+(?=\n)")
_LONGEST_HEADER = 300


def repair(
    grammar: Grammar, text: str, signature: Signature, *, may_be_body: bool, is_cut: bool
) -> Code[Statement]:
    """Returns the text's code. Unless it `is_cut`, its function may lack the last brace."""
    text = HEADING.sub("", text)
    code = _parse_what_parses(grammar, text)
    last_line = text.rstrip().rpartition("\n")[2]
    if signature.name in code.broken and not is_cut and last_line[:1].isspace():
        with suppress(SyntaxError):
            return Code(read_statements(grammar, f"{text}\n}}"))
    if may_be_body:
        code = _read_as_body(grammar, text, signature, code, is_cut) or code
    if is_cut:
        code = _without_unfinished(grammar, code)
    # A program's own `main` is only a demonstration, so it does not matter if that is broken.
    broken = {n: error for n, error in code.broken.items() if n != "main" or n == signature.name}
    return replace(code, broken=broken)


def _read_as_body(
    grammar: Grammar, text: str, signature: Signature, plain: Code[Statement], is_cut: bool
) -> Code[Statement] | None:
    """Returns the text's code after the header, or None if its `plain` reading is the likelier."""
    name, ends_a_body = signature.name, _Brackets(text).closes_more
    if not ends_a_body and (name in plain.broken or function_named(plain.statements, name)):
        return None
    whole = signature.header + "\n" + text.lstrip("\n")
    if not (is_cut or ends_a_body):
        whole += "\n}"
    code = replace(_parse_what_parses(grammar, whole), is_body=True)
    has_function = plain.broken or any(statement.function for statement in plain.statements)
    if function_named(code.statements[:1], name) and name not in code.broken:
        is_a_body = code.statements[0].returns_a_value or (ends_a_body and not has_function)
    else:
        is_a_body = bool(_RETURNS.search(text)) and not has_function
    return code if is_a_body else None


def _without_unfinished(grammar: Grammar, code: Code[Statement]) -> Code[Statement]:
    """Drops the last statement of a text that was cut, unless it has visibly ended."""
    if not code.statements:
        return code
    *finished, last = code.statements
    has_block = last.function and last.function.body.type in grammar.blocks
    if has_block or last.node.text.endswith(";"):
        return code
    broken = dict(code.broken)
    if last.function:
        broken[last.function.name] = SyntaxError("the reply ends inside a function")
    return replace(code, statements=finished, broken=broken)


def _parse_what_parses(grammar: Grammar, text: str) -> Code[Statement]:
    with suppress(SyntaxError):
        return Code(read_statements(grammar, text))
    kept, broken = [], {}
    for part in _Brackets(text).parts():
        try:
            grammar.parse(part)
            kept.append(part)
        except SyntaxError as error:
            if name := _defined_by(grammar, part):
                broken[name] = error
    try:
        return Code(read_statements(grammar, "".join(kept)), broken)
    except SyntaxError:  # two parts ran into each other, as lines without semicolons can
        with suppress(SyntaxError):
            return Code(read_statements(grammar, ";".join(kept)), broken)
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
                if mark != "\n":
                    opened.append(token.start())
                if mark == "{":
                    braces += 1
            elif mark == "}" and not braces:
                self.closes_more = True
            elif mark in _OPENERS:
                while mark == "}" and text[opened[-1]] != "{":
                    opened.pop()
                if opened and text[opened[-1]] == _OPENERS[mark]:
                    self._partners[opened.pop()] = token.start()
                    if mark == "}":
                        braces -= 1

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
