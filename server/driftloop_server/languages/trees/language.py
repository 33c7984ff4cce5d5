"""Implements the Language Protocol for any language that has a Grammar."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from driftloop_sandbox import Value
from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.language import Program, Signature
from driftloop_server.core.limits import past_the_limit
from driftloop_server.core.task import Task, Test
from driftloop_server.core.writing import Writer
from driftloop_server.languages.policy.language import ParsedLanguage
from driftloop_server.languages.policy.statements import Role
from driftloop_server.languages.trees import documented, expressions
from driftloop_server.languages.trees.grammar import Grammar
from driftloop_server.languages.trees.parser import TreeParser
from driftloop_server.languages.trees.statements import read_statements, write_statements
from driftloop_server.languages.trees.syntax import TOO_DEEP, Edit, dump, edited


class TreeLanguage(ParsedLanguage):
    """This is a Language, and that Protocol documents each member. A subclass sets these."""

    title: str
    suffix: str
    runtime: str
    answer_prefill: str
    writer: Writer
    grammar: Grammar

    @property
    def parser(self) -> TreeParser:
        return TreeParser(self.grammar)

    def tasks_in_source(self, file: File) -> Iterator[tuple[str, Task]]:
        return documented.tasks_in_source(self.grammar, file, self.name)

    def validate_source(self, source: str, field: str) -> None:
        with _refusing(f"{field} is not {self.title}"):
            self.grammar.parse(source)

    def validate_test(self, test: Test, name: str) -> None:
        grammar = self.grammar
        if test.script:
            with _refusing(f"the `script` of {name} is not statements in {self.title}"):
                expressions.parse_body(grammar, test.script)
        elif test.expression:
            statements, _, last = test.expression.strip().rpartition("\n")
            with _refusing(f"the `expression` of {name} is not {self.title} that ends in a value"):
                expressions.parse_body(grammar, statements)
                expressions.parse_expression(grammar, last)
        else:
            with _refusing(f"the `input` of {name} is not an argument list in {self.title}"):
                expressions.parse_arguments(grammar, test.input)
        if test.output is not None:
            with _refusing(f"the `output` of {name} is not a {self.title} value"):
                expressions.parse_expression(grammar, test.output)

    def reference_program(self, task: Task) -> Program:
        with suppress(SyntaxError):  # the sandbox reports it
            code, _ = self.parser.read_reference(task)
            return Program(write_statements(code), task.entry_point)
        return Program(task.code, task.entry_point)

    def read_signature(self, task: Task) -> Signature:
        stand_in = self.grammar.any_header(task.entry_point) + "\n}"
        for code in (task.code or (task.official_prompt or "") + "\n}", stand_in):
            with suppress(SyntaxError):
                _, signature = self.parser.read_reference(replace(task, code=code))
                if signature:
                    return signature
        return Signature(task.entry_point, self.grammar.any_header("_"))  # its name is a keyword

    def list_parameters(self, signature: Signature) -> list[str]:
        try:
            return self.parser.list_parameters(signature)
        except SyntaxError:
            return []

    def program_as_written(self, source: str, task: Task, *, continues: bool) -> Program:
        prompt = task.official_prompt if continues else ""
        if prompt is None:
            prompt = f"{self.read_signature(task)}\n"
        return Program(prompt + source, task.entry_point)

    def is_same_program(self, first: str, second: str) -> bool:
        try:
            return dump([self.grammar.parse(first)]) == dump([self.grammar.parse(second)])
        except SyntaxError:
            return False

    def without_headers(self, code: str) -> str:
        try:
            statements = read_statements(self.grammar, code)
        except SyntaxError:
            return code
        edits = []
        for statement in statements:
            node, function = statement.node, statement.function
            if statement.role in (Role.DIRECTIVE, Role.PROTOTYPE):
                edits.append(Edit(node.start, node.end))
            elif function:
                start, end = function.body.start, function.body.end
                if function.body.type in self.grammar.blocks:  # the braces go with the header
                    start, end = start + 1, end - 1
                edits += [Edit(node.start, start), Edit(end, node.end)]
        return edited(statements[0].node.source, edits) if statements else code

    def read_literal(self, literal: str) -> Value | None:
        # In a reply these are Markdown's backticks, and not those of a template string.
        return (
            None if literal.lstrip()[:1] == "`" else expressions.read_literal(self.grammar, literal)
        )

    def literal_for(self, value: Value) -> str | None:
        if not (value.complete and expressions.is_small(value.data)):
            return None
        try:
            read_back = self.read_literal(literal := self.writer.literal(value.data))
        except (ValueError, RecursionError):
            return None
        return literal if read_back and read_back.matches(value, None) else None

    def read_arguments(self, test: Test) -> list[Value] | None:
        if test.script or test.expression:
            return None
        try:
            arguments = expressions.parse_arguments(self.grammar, test.input)
        except SyntaxError:
            return None
        values = [
            value for each in arguments if (value := expressions.read_literal(self.grammar, each))
        ]
        return values if len(values) == len(arguments) else None

    def runnable(self, source: str) -> str:
        with suppress(SyntaxError):  # the sandbox reports it
            return self.grammar.as_script(source)
        return source

    def runnable_values(self, source: str) -> str:
        return self.grammar.as_expressions(source)


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        if error.msg == TOO_DEEP:
            raise past_the_limit("nesting", f"{problem}: it") from None
        raise BadTaskError(f"{problem}: {error.msg}") from None
