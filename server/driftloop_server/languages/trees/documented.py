"""Reads a source file's documented functions with examples as tasks. It never runs the file."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import located
from driftloop_server.core.task import Task, Test
from driftloop_server.languages.policy.statements import Role
from driftloop_server.languages.trees.examples import split_comment
from driftloop_server.languages.trees.grammar import Function, Grammar
from driftloop_server.languages.trees.statements import (
    Statement,
    needed_for,
    read_statements,
    write_statements,
)
from driftloop_server.languages.trees.syntax import Edit, Node, edited


def comment_text(comments: Sequence[Node]) -> str:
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
        statements = read_statements(grammar, file.text().replace("\r\n", "\n"))
        if edits := list(_unwrappings(grammar, statements)):
            statements = read_statements(grammar, edited(statements[0].node.source, edits))
    except SyntaxError as error:
        raise BadFileError(f"{file.name}, line {error.lineno or 1}: {error.msg}") from None
    functions = {each.function.name: each.function for each in statements if each.function}
    documented: dict[str, tuple[str, str, list[Test]]] = {}
    for index, statement in enumerate(statements):
        if function := statement.function or _declared_function(statement, functions):
            line = statement.node.source.count("\n", 0, statement.node.start) + 1
            with located(place := f"{file.name}, line {line}"):
                written = comment_text(_documentation(statement))
                text, tests = split_comment(grammar, written, function)
            if tests and text:
                documented.setdefault(function.name, (place, text, tests))
            if text != written:
                # No model may see a test, even in the comment of a helper.
                comment = "".join(f"// {line}".rstrip() + "\n" for line in text.split("\n"))
                statements[index] = replace(statement, text=comment + statement.node.text)
    for name, (place, text, tests) in documented.items():
        code = needed_for(statements, [name], name)
        # A comment may name the file's constants and helpers, so the model gets them.
        context = [s for s in code if name not in s.binds | s.reads]
        task = Task(
            id=name,
            text=text,
            code=write_statements(code),
            entry_point=name,
            tests=tuple(tests),
            context=write_statements(context),
            language=language,
        )
        yield place, task


def _declared_function(statement: Statement, functions: Mapping[str, Function]) -> Function | None:
    """Returns the function that a prototype or an overload declares, as its comment is there."""
    if statement.role is not Role.PROTOTYPE:
        return None
    return next((functions[name] for name in statement.binds if name in functions), None)


def _unwrappings(grammar: Grammar, statements: Sequence[Statement]) -> Iterator[Edit]:
    """Takes the function out of `var add = curry(function add(a, b) {...})`.

    Only a wrapper from another file goes, since that could never run here.
    """
    local_imports = (s for s in statements if grammar.imports_a_local_file(s.node))
    imported = {name for statement in local_imports for name in statement.binds}
    for declarator in (part for statement in statements for part in statement.node.parts):
        call = declarator.get("value")
        if call and call.type == "call_expression" and call["function"].text in imported:
            match call["arguments"].parts:
                case [inner] if (name := inner.get("name")) and inner.get("body"):
                    if name.text == declarator["name"].text:
                        yield Edit(call.start, inner.start)
                        yield Edit(inner.end, call.end)


def _documentation(statement: Statement) -> Sequence[Node]:
    """Returns the comments that stand right above the statement, with no empty line between."""
    start, found = statement.node.start, []
    for comment in reversed(statement.comments):
        if comment.source.count("\n", comment.end, start) > 1:
            break
        start = comment.start
        found.append(comment)
    return found[::-1]
