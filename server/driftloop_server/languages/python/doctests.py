"""Reads a Python file's documented functions with doctests as tasks. It never runs the file."""

import ast
import builtins
import doctest
import re
import textwrap
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import PurePath

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.errors import BadFileError, BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import located
from driftloop_server.core.task import Task, Test
from driftloop_server.languages.python.clock import ClockFinder
from driftloop_server.languages.python.module import SETTINGS, Module
from driftloop_server.languages.python.syntax import (
    Function,
    list_names,
    parse,
    reads_on_loading,
    unparse_statements,
)

_EXAMPLES_HEADING = re.compile(r"^ *(examples?|doctests?):? *(\n *-+ *)?$", re.I | re.MULTILINE)
# A task whose reference fails is set aside, and named with the reason.
_NO_TEST_WITHOUT_THE_CLOCK = Test(
    script="raise AssertionError('its examples depend on the clock. Give the time as an argument')"
)
_NOT_SHOWN = "Values leave the sandbox as plain data, and without what was printed"


def tasks_in_source(file: File) -> Iterator[tuple[str, Task]]:
    """Yields a task for each documented function with doctests, with the place where it starts."""
    require_within("program_bytes", len(content := file.content()), file.name)
    try:
        source = decode_source(content)
        tree = parse(source)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFileError(f"{file.name}, line {line}: not UTF-8. Save the file as UTF-8") from None
    except SyntaxError as error:
        raise BadFileError(f"{file.name}, line {error.lineno or 1}: {error.msg}") from None
    documented = {}
    for function in (statement for statement in tree.body if isinstance(statement, Function)):
        with located(place := f"{file.name}, line {function.lineno}"):
            documented[function.name] = place, *without_examples(function)
    with located(file.name):
        cut_other_examples(tree)
        body = [statement for top in tree.body for statement in run_on_import(top)]
        module = Module(body)
    headers = [s for s in body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]

    def needed_by(names: set[str], under_test: str) -> list[ast.stmt]:
        wanted = {*names, SETTINGS}
        if module.unbound(names):
            wanted.add("*")  # an `import *` may supply what nothing else defines
        return [*headers, *module.definitions_without_siblings(wanted, under_test)]

    for name, (place, text, examples) in documented.items():
        with located(place):
            examples = [_unqualified(example, PurePath(file.name).stem) for example in examples]
            if not any(_tests(examples, name)):
                continue
            if not text:
                raise BadTaskError(f"the docstring of {name} has examples but no description")
            clock = ClockFinder(needed_by({name, *_used_names(examples)}, name))
            examples = [e for e in examples if not clock.depends_on_the_clock(parse(e.source))]
            tests = list(_tests(examples, name)) or [_NO_TEST_WITHOUT_THE_CLOCK]
            code = needed_by({name}, name)
            task = Task(
                id=name,
                text=text,
                code=unparse_statements(code),
                entry_point=name,
                tests=tuple(tests),
                # A docstring may name the module's constants and helpers, so the model gets them.
                context=unparse_statements(s for s in code if not needs_or_is(s, name)),
                script_setup=unparse_statements(needed_by(_used_names(examples) - {name}, name)),
            )
        yield place, task


def _used_names(examples: list[doctest.Example]) -> set[str]:
    return {name for example in examples for name in list_names(parse(example.source))}


def run_on_import(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.If(test, body, orelse) if "__name__" in list_names(test):
            return body if ast.unparse(test) == "__name__ != '__main__'" else orelse
    return [statement]


def needs_or_is(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, Function | ast.ClassDef):
        return statement.name == name or name in reads_on_loading(statement)
    return name in list_names(statement)


def cut_other_examples(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Constant(str(text)) as docstring) if ">>>" in text:
                docstring.value = text.partition(">>>")[0].rstrip()


def _unqualified(example: doctest.Example, module: str) -> doctest.Example:
    """Rewrites `shop.price(1)` as `price(1)`, since the sandbox has no module `shop`."""
    escaped = re.escape(module)
    source = re.sub(
        rf"^(import {escaped}|from {escaped} import [\w, *]+)$", "pass", example.source, flags=re.M
    )
    example.source = re.sub(rf"(?<![\w.'\"]){escaped}\.(?=\w+\()", "", source)
    return example


def without_examples(function: Function) -> tuple[str, list[doctest.Example]]:
    """Returns the prose of the function's docstring, and its examples.

    It cuts the examples from the function's own docstring too, since no model may see a test.
    """
    try:
        parts = doctest.DocTestParser().parse(ast.get_docstring(function) or "", function.name)
    except ValueError as error:
        raise BadTaskError(str(error)) from None
    examples = [part for part in parts if isinstance(part, doctest.Example)]
    prose = "".join(part for part in parts if isinstance(part, str))
    text = _EXAMPLES_HEADING.sub("", prose).strip()
    if examples:
        function.body[0] = ast.Expr(ast.Constant(text))
    return text, [example for example in examples if not example.options.get(doctest.SKIP)]


def _tests(examples: list[doctest.Example], name: str) -> Iterator[Test]:
    """Yields a test for each example that checks the function.

    A script repeats the examples before it, unless they are plain calls that leave no state.
    """
    earlier: list[str] = []
    called = False
    for example in examples:
        statement = parse(example.source)
        if test := _call(example, statement, name):
            yield test
            continue
        is_check = bool(example.want) or any(isinstance(s, ast.Assert) for s in statement.body)
        if name in list_names(statement) and not _imports(statement):
            called = True
        check = _check(example, statement, name)
        if is_check and called:
            yield Test(script="\n".join([*earlier, check]))
        earlier.append(check if example.exc_msg else _unchecked(statement, name))


def _call(example: doctest.Example, statement: ast.Module, name: str) -> Test | None:
    match statement.body:
        case [ast.Expr(ast.Call(ast.Name(called)) as call)] if called == name:
            arguments = [*call.args, *call.keywords]
            plain = all(list_names(argument) <= vars(builtins).keys() for argument in arguments)
            if plain and (want := wanted_literal(example)):
                return Test(", ".join(map(ast.unparse, arguments)), want)
    return None


def _check(example: doctest.Example, statement: ast.Module, name: str) -> str:
    source = _unchecked(statement, name)
    if example.exc_msg:
        raised = example.exc_msg.partition(":")[0].strip()
        handler = f"except {raised}:\n    pass"
        if not isinstance(getattr(builtins, raised, None), type):
            # A program's error arrives as its built-in class, and `candidate` has its own name.
            handler = (
                "except Exception as _error:\n"
                "    _name = type(_error).__name__\n"
                "    if _error is candidate.raised:\n"
                "        _name = candidate.raised_detail.partition(':')[0]\n"
                f"    assert _name == {raised.rpartition('.')[2]!r}, 'it raises ' + _name"
            )
        return (
            f"try:\n{textwrap.indent(source, '    ')}\n{handler}\n"
            f"else:\n    raise AssertionError({f'expected {raised}'!r})"
        )
    match statement.body:
        case [ast.Expr(value)] if "print" not in list_names(value) and (
            want := wanted_literal(example)
        ):
            return f"assert ({ast.unparse(value)}) == ({want})"
    if not example.want:
        return source
    flags = sum(flag for flag, on in example.options.items() if on)
    return (
        "import contextlib, doctest, io\n"
        "with contextlib.redirect_stdout(io.StringIO()) as _shown:\n"
        f"    exec(compile({source + chr(10)!r}, 'example', 'single'))\n"
        f"assert doctest.OutputChecker().check_output({example.want!r}, _shown.getvalue(), {flags})"
        f", 'it shows %r, not %r. {_NOT_SHOWN}' % (_shown.getvalue(), {example.want!r})"
    )


def _unchecked(statement: ast.Module, name: str) -> str:
    """Returns an example's source without any import of the function itself.

    Such an import would replace the program under test.
    """
    return unparse_statements(s for s in statement.body if name not in _imports(s)) or "pass"


def _imports(node: ast.AST) -> set[str]:
    return {n.asname or n.name for n in ast.walk(node) if isinstance(n, ast.alias)}


def wanted_literal(example: doctest.Example) -> str | None:
    if example.exc_msg or example.options.get(doctest.ELLIPSIS):
        return None
    try:
        evaluate_literal(want := example.want.strip() or "None")
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return want
