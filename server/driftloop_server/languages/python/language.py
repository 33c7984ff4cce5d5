"""Implements the Language Protocol for Python."""

import contextlib
import re

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.language import Program, Signature
from driftloop_server.core.task import Task
from driftloop_server.languages.policy.language import ParsedLanguage
from driftloop_server.languages.python import doctests, literals, validation, writing
from driftloop_server.languages.python.parser import PythonParser
from driftloop_server.languages.python.scaffold import read_scaffold
from driftloop_server.languages.python.signature import (
    find_task_signature,
    join_reference,
    parse_parameters,
    signature_from,
)
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    without_docstrings,
)

_HEADER = re.compile(r"^\s*(async +)?def .*:$", re.MULTILINE)


class Python(ParsedLanguage):
    """Python is a Language, and that Protocol documents each method."""

    name, title, suffix, runtime = "python", "Python", ".py", "python"
    aliases = ("py", "python3")
    related_tags = ("py3", "ipython")
    parser = PythonParser()
    # Without an earlier exchange, a base model takes the call for the end of the example.
    answer_prefill = ">>> $name.__name__\n'$name'\n>>> $call\n"
    writer = writing.Writer()

    tasks_in_source = staticmethod(doctests.tasks_in_source)
    validate_source = staticmethod(validation.validate_source)
    validate_test = staticmethod(validation.validate_test)
    read_literal = staticmethod(literals.read_literal)
    literal_for = staticmethod(literals.literal_for)
    read_arguments = staticmethod(literals.read_arguments)

    def reference_program(self, task: Task) -> Program:
        with contextlib.suppress(SyntaxError, *CANNOT_REWRITE):  # the sandbox reports it
            return Program(join_reference(task), task.entry_point)
        return Program(task.code, task.entry_point)

    def read_signature(self, task: Task) -> Signature:
        code = task.code or task.official_prompt or ""
        with contextlib.suppress(SyntaxError, *CANNOT_REWRITE):
            if signature := find_task_signature(task, code):
                return signature
        header = f"def {task.entry_point}(*arguments):"
        return signature_from(task.entry_point, header, task.context)

    def list_parameters(self, signature: Signature) -> list[str]:
        try:
            parameters = parse_parameters(signature)
        except SyntaxError:
            return []
        return [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]

    def program_as_written(self, source: str, task: Task, *, continues: bool) -> Program:
        prompt = task.official_prompt if continues else ""
        if prompt is None:
            # A prompt ends in a docstring, which is what lets a completion be a whole new function.
            prompt = f'{self.read_signature(task)}\n    """"""\n'
        return Program(prompt + source, task.entry_point)

    def fill_scaffold(self, scaffold: str, outline: str, program: Program) -> Program:
        try:
            return read_scaffold(scaffold).fill(program, outline)
        except SyntaxError as error:
            raise BadTaskError(f"`scaffold` cannot be used: {error.msg}") from None
        except CANNOT_REWRITE:
            raise BadTaskError(f"`scaffold` cannot be used: {TOO_INTRICATE}") from None

    def is_same_program(self, first: str, second: str) -> bool:
        try:
            return without_docstrings(first) == without_docstrings(second)
        except (SyntaxError, *CANNOT_REWRITE):
            return False

    def without_headers(self, code: str) -> str:
        return _HEADER.sub("", code)

    def runnable(self, source: str) -> str:
        return source

    def runnable_values(self, source: str) -> str:
        return source
