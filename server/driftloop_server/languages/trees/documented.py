"""Reads a source file's documented functions with examples as tasks. It never runs the file."""

import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from driftloop_server.core.errors import BadFileError, BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import located
from driftloop_server.core.task import Task, Test
from driftloop_server.languages.trees.assertions import Assertions
from driftloop_server.languages.trees.expressions import arguments_of, body_of, expression_of
from driftloop_server.languages.trees.grammar import Function, Grammar
from driftloop_server.languages.trees.statements import (
    Statement,
    needed_for,
    source_of,
    statements_in,
)
from driftloop_server.languages.trees.syntax import Node

_MARKS = re.compile(r"(?i)(@example|[@\\](end)?code|```\w*|(examples?|usage):?)(\s|$)")
_TAG = re.compile(r"[@\\]\w")
_BRIEF = re.compile(r"(?m)^[@\\](brief|description) +")
_PROMPT = re.compile(r"(>>>|>) +")
_GIVES = re.compile(r"[ ;]*+(?://|#)? *+(?:===?>?|=>|->|\u2192|(?:returns?|gives)\b:?)? *+")
_ASSERTION = re.compile(r"(console\.)?assert[\w.]* ?\(")
_PRINTED = "console.log("
_MOST_TRIED = 50  # places at which a call may end


def text_of(comments: Sequence[Node]) -> str:
    """Returns what the comments say, without their marks."""
    lines = []
    for comment in (node.text.replace("\r", "") for node in comments):
        if comment.startswith("//"):
            lines.append(comment.lstrip("/!").removeprefix(" "))
            continue
        first, *rest = comment[2:-2].lstrip("*!").rstrip("*").split("\n")
        if all(line.lstrip().startswith("*") for line in rest if line.strip()):
            rest = [line.lstrip()[1:] for line in rest]
        lines.append(inspect.cleandoc("\n".join([first, *rest])))
    return "\n".join(line.rstrip() for line in "\n".join(lines).split("\n")).strip()


def tasks_in_source(grammar: Grammar, file: File, language: str) -> Iterator[tuple[str, Task]]:
    """Yields a task for each documented function with examples, with the place where it starts."""
    require_within("program_bytes", len(file.content()), file.name)
    try:
        statements = statements_in(grammar, file.text().replace("\r\n", "\n"))
    except SyntaxError as error:
        raise BadFileError(f"{file.name}, line {error.lineno or 1}: {error.msg}") from None
    documented = []
    for index, statement in enumerate(statements):
        if function := statement.function:
            line = statement.node.source.count("\n", 0, statement.node.start) + 1
            with located(place := f"{file.name}, line {line}"):
                text, tests = _split(grammar, text_of(_documentation(statement)), function)
                if tests and not text:
                    raise BadTaskError(f"{function.name} has examples but no description")
            if tests:
                documented.append((place, function.name, text, tests))
                # No model may see a test, even in the comment of a helper.
                comment = "".join(f"// {line}".rstrip() + "\n" for line in text.split("\n"))
                statements[index] = replace(statement, text=comment + statement.node.text)
    for place, name, text, tests in documented:
        code = needed_for(statements, [name], name)
        # A comment may name the file's constants and helpers, so the model gets them.
        context = [s for s in code if name not in s.binds | s.reads]
        task = Task(
            id=name,
            text=text,
            code=source_of(code),
            entry_point=name,
            tests=tuple(tests),
            context=source_of(context),
            language=language,
        )
        yield place, task


def _documentation(statement: Statement) -> Sequence[Node]:
    """Returns the comments that stand right above the statement, with no empty line between."""
    start, found = statement.node.start, []
    for comment in reversed(statement.comments):
        if comment.source.count("\n", comment.end, start) > 1:
            break
        start = comment.start
        found.append(comment)
    return found[::-1]


def _split(grammar: Grammar, comment: str, function: Function) -> tuple[str, list[Test]]:
    """Returns the prose of a function's comment, and the tests that its examples make."""
    prose, tests, in_examples = [], [], False
    pending = comment.split("\n")[::-1]
    while pending:
        line = (written := pending.pop()).strip()
        if mark := _MARKS.match(line):
            is_closing = bool(mark[2]) or (in_examples and line.startswith("```"))
            in_examples, line = not is_closing, line[mark.end() :].strip()
        elif _TAG.match(line):
            in_examples = False
        prompt = _PROMPT.match(line)
        example = line[prompt.end() :] if prompt else line
        following = pending[-1].strip() if pending else ""
        if found := _example(grammar, example, following, function):
            tests.append(found[0])
            pending = pending[:-1] if found[1] else pending
        elif (prompt or in_examples) and re.search(rf"\b{re.escape(function.name)}\(", example):
            raise BadTaskError(
                f"the example {example[:80]!r} is not one line that calls {function.name} with "
                "literals"
            )
        elif not (mark or in_examples):
            prose.append(written)
    return _BRIEF.sub("", "\n".join(prose)).strip(), tests


def _example(
    grammar: Grammar, line: str, following: str, function: Function
) -> tuple[Test, bool] | None:
    """Returns the line's test, and whether the following line held its value."""
    reader = Assertions(grammar, function.name, function.header)
    if _ASSERTION.match(line):
        # In an example, the loose comparisons mean no more than the strict one.
        strict = re.sub(r"^assert\.(deepE|e)qual\b", "assert.deepStrictEqual", line)
        with suppress(SyntaxError):
            if found := reader.asserted(body_of(grammar, strict + ";")[0]):
                return Test(found.input, found.output), False
    is_printed = line.startswith(_PRINTED)
    line = line.removeprefix(_PRINTED)
    if not line.startswith(f"{function.name}("):
        return None
    for end in [found.end() for found in re.finditer(r"\)", line)][:_MOST_TRIED]:
        with suppress(SyntaxError):
            [call] = arguments_of(grammar, f"{function.name}({_inside(grammar, line, end)})")
            if (given := reader.input_of(call)) is None:
                return None
            rest = _after_arrow(line[end + is_printed :])
            if output := _literal(grammar, rest or _after_arrow(following)):
                return Test(given, output), not rest
            return None if rest else (Test(given), False)
    return None


def _inside(grammar: Grammar, line: str, end: int) -> str:
    source = line[line.index("(") + 1 : end - 1]
    return ", ".join(argument.text for argument in arguments_of(grammar, source))


def _after_arrow(text: str) -> str:
    arrow = _GIVES.match(text)
    return text[arrow.end() if arrow else 0 :].strip()


def _literal(grammar: Grammar, text: str) -> str | None:
    with suppress(SyntaxError, ValueError, TypeError):
        grammar.data_of(node := expression_of(grammar, text))
        return node.text
    return None
