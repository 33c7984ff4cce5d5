"""Adapts Python's `ast` to the policy's Parser, which documents each member."""

import ast
import builtins
from collections.abc import Collection, Sequence

from driftloop_server.core.language import Signature
from driftloop_server.core.task import Task, Test
from driftloop_server.languages.policy.parser import Code
from driftloop_server.languages.python import repair, shape
from driftloop_server.languages.python.masking import Functions
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.signature import (
    find_task_signature,
    join_reference,
    parse_parameters,
    with_context,
)
from driftloop_server.languages.python.statements import (
    Statement,
    read_statements,
    write_statements,
)
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    list_names,
    parse,
)
from driftloop_server.languages.python.variables import Variables, list_keywords

_DATA = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict


class PythonParser:
    line_comment = "#"
    long_quotes: Sequence[str] = ('"""', "'''")
    builtins: Collection[str] = frozenset(vars(builtins))
    printing_names: Collection[str] = ("print",)
    trial_names: Collection[str] = ("input", "open", "doctest", "unittest", "pytest")
    cannot_rewrite: tuple[type[Exception], ...] = CANNOT_REWRITE
    too_intricate = TOO_INTRICATE

    read = staticmethod(read_statements)
    write = write_runnable = staticmethod(write_statements)
    looks_like_code = staticmethod(repair.looks_like_code)
    read_whole = staticmethod(repair.read_whole)
    measure_shape = staticmethod(shape.measure_shape)

    def repair(
        self, text: str, signature: Signature, *, may_be_body: bool, is_cut: bool
    ) -> Code[Statement]:
        return repair.repair(text, signature, may_be_body=may_be_body, is_cut=is_cut)

    def is_in_library(self, name: str) -> bool:
        return name in self.builtins

    def count_parameters(self, signature: Signature) -> int:
        parameters = parse_parameters(signature)
        return len(parameters.posonlyargs) + len(parameters.args)

    def write_forwarder(self, signature: Signature, callee: str) -> str:
        parameters = parse_parameters(signature)
        arguments = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        if parameters.vararg:
            arguments.append(f"*{parameters.vararg.arg}")
        arguments += [f"{each.arg}={each.arg}" for each in parameters.kwonlyargs]
        if parameters.kwarg:
            arguments.append(f"**{parameters.kwarg.arg}")
        return f"{signature.header}\n    return {callee}({', '.join(arguments)})"

    def with_context(
        self, code: Sequence[Statement], context: Sequence[Statement]
    ) -> list[Statement]:
        if not context:
            return list(code)
        return read_statements(with_context(write_statements(code), write_statements(context)))

    def select_needed(
        self, statements: Sequence[Statement], names: Collection[str], under_test: str
    ) -> list[Statement]:
        module = Module(statement.node for statement in statements)
        needed = set(module.definitions_for(names, under_test))
        return [statement for statement in statements if statement.node in needed]

    def find_shadowing_data(
        self, statements: Sequence[Statement], entry_point: str
    ) -> set[Statement]:
        functions, shadowing = set[str](), set[Statement]()
        for statement in statements:
            match statement.node:
                case ast.FunctionDef(name):
                    functions |= {name} | (_list_called_names(statement.node) & statement.reads)
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name(callee))):
                    if name in functions and callee == entry_point:
                        shadowing.add(statement)
                case ast.Assign([ast.Name(name)], value):
                    if name in functions and isinstance(value, _DATA):
                        shadowing.add(statement)
        return shadowing

    def read_reference(self, task: Task) -> tuple[list[Statement], Signature | None]:
        code = join_reference(task)
        return read_statements(code), find_task_signature(task, code)

    def list_input_names(self, task: Task) -> set[str]:
        return list_names(_parse_inputs(task))

    def list_keyword_arguments(self, task: Task) -> set[str]:
        scripts = parse("\n".join([task.script_setup, *(test.script for test in task.tests)]))
        callers = _parse_inputs(task), scripts, parse(task.scaffold)
        return set().union(*map(list_keywords, callers))

    def find_functions(self, code: str) -> Functions:
        return Functions(code)

    def find_variables(self, code: str, entry_point: str) -> Variables:
        return Variables(code, entry_point)

    def with_function_named(self, code: str, old: str, new: str) -> str:
        """Adds an alias, since renaming through `ast` would lose the comments."""
        return f"{code}\n\n{new} = {old}"


def _list_called_names(root: ast.AST) -> set[str]:
    callees = (node.func for node in ast.walk(root) if isinstance(node, ast.Call))
    return {callee.id for callee in callees if isinstance(callee, ast.Name)}


def _parse_inputs(task: Task) -> ast.Module:
    return parse("\n".join([task.input_setup, *map(_input_source, task.tests)]))


def _input_source(test: Test) -> str:
    return test.expression.strip() or f"_({test.input}\n)"
