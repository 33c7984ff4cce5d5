"""Reads MBPP, original and sanitized, whose tests are assert lines."""

import ast

from pydantic import AliasChoices, Field

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.records import Fields
from driftloop_server.core.task import Task
from driftloop_server.languages.python.asserts import test_from_line
from driftloop_server.languages.python.syntax import Function, Module, names_in, parse, source_of


class MbppTask(Fields):
    task_id: str
    text: str = Field(validation_alias=AliasChoices("text", "prompt"))
    code: str
    test_list: list[str] = Field(min_length=1)
    test_imports: list[str] = Field(default_factory=list)
    test_setup_code: str = ""

    def task(self) -> Task:
        code = self.code.replace("\r\n", "\n")
        reference = parse(code)
        entry_point = _function_under_test(reference, self.test_list[0])
        tests = tuple(test_from_line(line, entry_point) for line in self.test_list)
        setup = "\n".join([*self.test_imports, self.test_setup_code.replace("\r\n", "\n")]).strip()
        # Some inputs are instances of a class in the reference, so every program needs it.
        inputs = "\n".join([setup, *(f"({test.input},)" for test in tests if test.input)])
        given = Module(reference.body).definitions_for(names_in(parse(inputs)) - {entry_point})
        return Task(
            id=self.task_id,
            text=self.text,
            code=code,
            entry_point=entry_point,
            tests=tests,
            context=source_of(given),
            script_setup=f"{code}\n{setup}" if any(test.script for test in tests) else "",
            input_setup=setup,
        )


def _function_under_test(reference: ast.Module, line: str) -> str:
    """Returns the name of the outermost function of the reference that the line calls."""
    defined = {statement.name for statement in reference.body if isinstance(statement, Function)}
    for node in ast.walk(parse(line.strip())):
        match node:
            case ast.Call(ast.Name(name)) if name in defined:
                return name
    raise BadTaskError("the first line of `test_list` calls no function that `code` defines")
