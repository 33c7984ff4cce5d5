"""Reads MBPP, original and sanitized, whose tests are assert lines."""

import ast

from pydantic import AliasChoices, Field

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.records import Fields
from driftloop_server.core.task import Task
from driftloop_server.languages.python.asserts import test_from_line, tests_from_script
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import Function, list_names, parse, unparse_statements


class MbppTask(Fields):
    task_id: str
    text: str = Field(validation_alias=AliasChoices("text", "prompt"))
    code: str
    test_list: list[str] = Field(min_length=1)
    test_imports: list[str] = Field(default_factory=list)
    test_setup_code: str = ""
    entry_point: str = ""
    test: str = ""  # the hub's MBPP+ has all its tests here, and only MBPP's in `test_list`

    def task(self) -> Task:
        code = self.code.replace("\r\n", "\n")
        reference = parse(code)
        entry_point = self.entry_point or _function_under_test(reference, self.test_list[0])
        tests = tuple(test_from_line(line, entry_point) for line in self.test_list)
        setup = "\n".join([*self.test_imports, self.test_setup_code.replace("\r\n", "\n")]).strip()
        # Some inputs are instances of a class in the reference, so every program needs it.
        inputs = "\n".join([setup, *(f"({test.input},)" for test in tests if test.input)])
        given = Module(reference.body).definitions_for(
            list_names(parse(inputs)) - {entry_point}, entry_point
        )
        script_setup = f"{code}\n{setup}"
        if self.test.strip():
            added, definitions = tests_from_script(self.test, entry_point)
            tests, script_setup = tuple(added), f"{script_setup}\n{definitions}"
        return Task(
            id=self.task_id,
            text=self.text,
            code=code,
            entry_point=entry_point,
            tests=tests,
            context=unparse_statements(given),
            official_prompt="" if self.test.strip() else None,
            script_setup=script_setup if any(test.script for test in tests) else "",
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
