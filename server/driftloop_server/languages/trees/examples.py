"""Makes tests of the examples in a function's comment, and skips those that cannot be one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from driftloop_server.core.task import Test
from driftloop_server.languages.trees.assertions import Assertions
from driftloop_server.languages.trees.expressions import (
    parse_arguments,
    parse_body,
    parse_expression,
    read_literal,
)
from driftloop_server.languages.trees.grammar import Function, Grammar
from driftloop_server.languages.trees.scopes import resolve_names
from driftloop_server.languages.trees.syntax import Edit, Node, edited

_MARKS = re.compile(r"(?i)(@example|[@\\](end)?code|```\w*|(examples?|usage):?)(\s|$)")
_TAG = re.compile(r"[@\\]\w")
_BRIEF = re.compile(r"(?m)^[@\\](brief|description) +")
_PROMPT = re.compile(r"(>>>|>) +")
_ARROW = (
    r"===?>?|=>|->|\u2192|(?:returns?|gives|logs|prints|outputs?|expected(?: output)?)\b:?"
    r"|result(?::| is\b)|\w+ will be\b"
)
_GIVES = re.compile(rf"(?i)[ ;]*+(?://|#)? *+(?P<arrow>{_ARROW})? *+")
_ASSERTION = re.compile(r"(console\.)?assert[\w.]* ?\(")
_BRACKET = re.compile(r"""//.*|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[][(){}]""")
_AFTER_A_CALL = re.compile(r"[ ;]*($|//|#|[=\u2192]|->|returns?\b|gives\b)")
_REMARK = re.compile(r"\s+\([^()]*\)$|\.$|,? (since|because|as) .*")
_HAS_NO_ONE_VALUE = re.compile(r"(?i)throw|error|exception|random")
_GLOBALS = frozenset({"JSON", "Map", "Math", "Set", "undefined", "std"})
_CHANGES_WITH_TIME = re.compile(r"\bDate\.now\b|\bDate\(\)|\bnew Date\b(?!\()|\brandom\b|\brand\(")
_SENTENCE = re.compile(r"[A-Z][a-z]* [a-z]+ [a-z]")
_VALUE_COMMENT = re.compile(rf"(?i)\s*// *(?:{_ARROW})")
_MOST_LINES = 40  # of one statement or one value


class _Variable(NamedTuple):
    """An example declared this. `literal` is its value, if that is one."""

    statement: str
    literal: str


class _Example(NamedTuple):
    """`lines` counts those after the call that hold its value.

    It `is_vague` if it has no literal for a value that may well be no data, such as a function.
    """

    test: Test
    lines: int = 0
    is_vague: bool = False


def split_comment(grammar: Grammar, comment: str, function: Function) -> tuple[str, list[Test]]:
    """Returns the prose of a function's comment, and the tests that its examples make."""
    reader = _Examples(grammar, function)
    lines = _with_values_below(comment.split("\n"), function.name)
    prose, examples, at = [], [], 0
    in_examples = in_fence = is_under_a_heading = False
    while at < len(lines):
        line = lines[at].strip()
        if mark := _MARKS.match(line):
            is_fence = line.startswith("```")
            is_closing = bool(mark[2]) or (is_fence and in_fence)
            in_fence = is_fence and not in_fence
            is_under_a_heading = bool(mark[3])
            in_examples, line = not is_closing, line[mark.end() :].strip()
        elif _TAG.match(line):
            in_examples = False
        elif is_under_a_heading and not lines[at - 1].strip() and _SENTENCE.match(line):
            in_examples = False  # nothing marks the end of a plain "Example:"
        if prompt := _PROMPT.match(line):
            line = line[prompt.end() :]
        is_code = in_examples or bool(prompt and f"{function.name}(" in line)
        ahead = [line, *(each.strip() for each in lines[at + 1 : at + _MOST_LINES])]
        count = _count_lines(ahead) if is_code else 1
        statement = "\n".join(ahead[:count])
        if found := reader.read(statement, ahead[count:]):
            examples.append(found)
            count += found.lines
        elif is_code or prompt:
            reader.note(statement)
        if not (found or mark or is_code):
            prose.append(lines[at])
        elif not (found or in_examples) and prompt and _is_a_shown_value(ahead[count:]):
            count += 1
        at += count
    clear = [example for example in examples if not example.is_vague]
    tests = [example.test for example in clear or examples]
    return _BRIEF.sub("", "\n".join(prose)).strip(), tests


def _with_values_below(lines: list[str], name: str) -> list[str]:
    """Moves each value below its call, in a comment whose first value stands above the first."""
    calls = [at for at, line in enumerate(lines) if f"{name}(" in line and "//" not in line]
    values = [at for at, line in enumerate(lines) if _VALUE_COMMENT.match(line)]
    moved = list(lines)
    if calls and values and values[0] + 1 == calls[0]:
        for at in values:
            if at + 1 in calls:
                moved[at], moved[at + 1] = lines[at + 1], lines[at]
    return moved


class _Examples:
    """This reads one comment's statements in order, and remembers the variables that they set."""

    def __init__(self, grammar: Grammar, function: Function) -> None:
        self._grammar, self._function = grammar, function
        self._variables: dict[str, _Variable] = {}
        self._objects: set[str] = set()  # a method of one of these is never the function
        self._call = re.compile(
            r"(?:(?P<printed>console\.log\()|[\w:<>&, ]+ (?P<kept>[\w$]+)(?:: [^=]+)? = )?"
            rf"(?P<owner>(?:[\w$]+(?:\.|::))*){re.escape(function.name)}(?:<[^()]*>)?\("
        )

    def read(self, statement: str, following: Sequence[str]) -> _Example | None:
        if _ASSERTION.match(statement):
            test = self._read_assertion(statement)
            return _Example(test) if test else None
        if not (call := self._call.match(statement)) or self._is_a_method(call["owner"]):
            return None
        if (end := _closing_place(statement, call.end() - 1)) is None:
            return None
        test = self._make_test(statement[call.end() : end - 1])
        self._variables.pop(call["kept"], None)
        rest = statement[end:].removeprefix(")") if call["printed"] else statement[end:]
        if test is None or not _AFTER_A_CALL.match(rest):
            return None
        if call["kept"] and following and not rest.strip(" ;"):
            kept = re.escape(call["kept"])
            shown = re.match(rf"(?:console\.log\({kept}\)|{kept})(?=[ ;]*//)", following[0])
            if shown and (found := self._find_value([following[0][shown.end() :], *following[1:]])):
                return _Example(replace(test, output=found[0]), found[1])
        is_on_its_line = bool(rest.strip(" ;"))
        after = [rest, *following] if is_on_its_line else [*following, ""]
        if found := self._find_value(after):
            output, count = found
            return _Example(replace(test, output=output), count - 1 if is_on_its_line else count)
        gives = _GIVES.match(after[0])
        has_remark = is_on_its_line or bool(gives and gives["arrow"])
        if test.expression or (has_remark and _HAS_NO_ONE_VALUE.search(after[0])):
            return None
        is_vague = has_remark or bool(call["kept"]) or not self._are_literals(test.input)
        return _Example(test, is_vague=is_vague)

    def note(self, statement: str) -> None:
        """Remembers a variable that the statement sets, and forgets those that it may change."""
        if statement.startswith("//"):
            return
        before = dict(self._variables)
        for word in re.findall(r"[\w$]+", statement):
            self._variables.pop(word, None)
        with suppress(SyntaxError, ValueError):
            [node] = parse_body(self._grammar, f"{statement}\n;")[:1]
            declared = [
                declaration.name
                for part in node.walk(self._grammar.functions)
                for declaration in self._grammar.declarations(part)
                if declaration.scope.start < node.start
            ]
            if not re.search(r"\b(require|import)\b", statement):
                self._objects |= {name.text for name in declared}
            if len(declared) == 1 and not self._free_names(node) - {declared[0].text}:
                value = declared[0].parent.get("value")
                literal = value.text if value and read_literal(self._grammar, value) else ""
                text = node.text.removesuffix(";") + ";"
                self._variables = before | {declared[0].text: _Variable(text, literal)}

    def _read_assertion(self, statement: str) -> Test | None:
        # In an example, the loose comparisons mean no more than the strict one.
        strict = re.sub(r"^assert\.(deepE|e)qual\b", "assert.deepStrictEqual", statement)
        name = self._function.name
        strict = re.sub(rf"(?<=\()[\w$]+(?:\.|::)(?={re.escape(name)}\()", "", strict, count=1)
        with suppress(SyntaxError):
            reader = Assertions(self._grammar, name, self._function.header)
            if found := reader.asserted(parse_body(self._grammar, f"{strict}\n;")[0]):
                return Test(found.input, found.output)
        return None

    def _is_a_method(self, owner: str) -> bool:
        first = re.split(r"\.|::", owner)[0]
        is_built_in = first in _GLOBALS or (first.istitle() and self._is_in_the_library(first))
        return first in self._objects or is_built_in

    def _is_in_the_library(self, name: str) -> bool:
        return name in _GLOBALS or bool(self._grammar.library.fullmatch(name))

    def _make_test(self, source: str) -> Test | None:
        """Returns a test with no output, or None if the arguments need what no example has set."""
        try:
            arguments = parse_arguments(self._grammar, source)
        except SyntaxError:
            return None
        listed = ", ".join(argument.text for argument in arguments)
        names = [use for argument in arguments for use in self._free_uses(argument)]
        if any(name.text not in self._variables for name in names):
            return None
        used = {name.text: self._variables[name.text] for name in names}
        setup = [variable.statement for variable in used.values()]
        if _CHANGES_WITH_TIME.search("\n".join([*setup, listed])):
            return None
        # Two copies of a literal would be two objects, and `{ name }` needs its variable.
        are_distinct = len(used) == len(names) and all(n.type == "identifier" for n in names)
        if are_distinct and all(variable.literal for variable in used.values()):
            return Test(", ".join(_substituted(each, names, used) for each in arguments))
        expression = "\n".join([*setup, f"candidate({listed})"])
        return None if "\n" in listed else Test(expression=expression)

    def _free_uses(self, node: Node) -> list[Node]:
        """Returns the names in it that neither it nor the language defines."""
        if read_literal(self._grammar, node):
            return []
        uses = resolve_names(self._grammar, node.inside(()))
        return [
            use.node
            for use in uses
            if node.start <= use.node.start < node.end and use.node.type != "type_identifier"
            if not use.binding or not node.start <= use.binding.start < node.end
            if use.node.text in self._variables or not self._is_in_the_library(use.node.text)
        ]

    def _free_names(self, node: Node) -> set[str]:
        return {use.text for use in self._free_uses(node)}

    def _are_literals(self, source: str) -> bool:
        return all(
            read_literal(self._grammar, each) for each in parse_arguments(self._grammar, source)
        )

    def _find_value(self, lines: Sequence[str]) -> tuple[str, int] | None:
        """Returns the literal that the lines begin with, and how many of them it takes."""
        gives = _GIVES.match(lines[0])
        texts = [lines[0][gives.end() if gives else 0 :]]
        texts += (line.removeprefix("//").strip() for line in lines[1:])
        count = _count_lines(texts)
        text = "\n".join(texts[:count]).strip()
        for each in (text, _REMARK.sub("", text)):
            if read_literal(self._grammar, each):
                return parse_expression(self._grammar, each).text, count
        return None


def _substituted(argument: Node, names: Sequence[Node], variables: dict[str, _Variable]) -> str:
    edits = (
        Edit(name.start - argument.start, name.end - argument.start, variables[name.text].literal)
        for name in names
        if argument.start <= name.start < argument.end
    )
    return edited(argument.text, edits)


def _depths(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """Yields the place after each bracket, and how many are open there."""
    depth = 0
    for token in _BRACKET.finditer(text, start):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        yield token.end(), depth


def _closing_place(text: str, opening: int) -> int | None:
    return next((place for place, depth in _depths(text, opening) if not depth), None)


def _count_lines(lines: Sequence[str]) -> int:
    """Returns how many lines it takes to close the first one's brackets, or 1 if none do."""
    depth = 0
    for count, line in enumerate(lines, start=1):
        if count > 1 and _TAG.match(line):
            break
        if brackets := list(_depths(line)):
            _, left_open = brackets[-1]
            depth += left_open
        if depth <= 0:
            return count
    return 1


def _is_a_shown_value(following: Sequence[str]) -> bool:
    """Says whether the next line is what a console answered, which the text must not keep."""
    return bool(following and following[0] and not _PROMPT.match(following[0]))
