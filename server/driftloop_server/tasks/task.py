"""A Task, whatever file it came from."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass

from driftloop_server.errors import BadTaskError
from driftloop_server.limits import past_the_limit, require_within
from driftloop_server.programs.syntax import parse

DEFAULT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Test:
    """A call of the function or, if `script` is set, statements that call `candidate`."""

    __test__ = False  # not one for pytest to collect

    input: str = ""
    output: str | None = None
    facet: str = ""
    exact: bool = False
    script: str = ""


@dataclass(frozen=True, kw_only=True)
class Task:
    """The fields are those of Task in task.proto."""

    id: str
    text: str
    code: str
    entry_point: str
    tests: tuple[Test, ...]
    context: str = ""
    tolerance: float = DEFAULT_TOLERANCE
    script_setup: str = ""
    input_setup: str = ""
    features: tuple[str, ...] = ()


def validate_task(task: Task) -> None:
    """Raises for a malformed task. A reference that is merely wrong is found by running it."""
    for field in ("id", "text", "code"):
        if not getattr(task, field).strip():
            raise BadTaskError(f"`{field}` is empty")
    parts = [task.id, task.text, task.code, task.context, task.script_setup, task.input_setup]
    parts += [task.entry_point, *(f"{feature}, " for feature in task.features)]
    parts += (f"{t.input}{t.output}{t.facet}{t.script}" for t in task.tests)
    try:
        require_within("task_bytes", sum(len(part.encode()) for part in parts), "the task")
    except UnicodeEncodeError:
        raise BadTaskError("it holds half of a surrogate pair, which is not text") from None
    for name in {task.id, *(test.facet for test in task.tests)}:
        require_within("name_bytes", len(name.encode()), f"the name {name[:40]!r}")
    require_within("program_bytes", len(task.code.encode()), "`code`")
    require_within("text_bytes", len(task.text.encode()), "`text`")
    for field in ("context", "script_setup", "input_setup"):
        _require_python(getattr(task, field), f"`{field}` is not Python")
    validate_tests(task.entry_point, task.tests, task.tolerance)


def validate_tests(entry_point: str, tests: Sequence[Test], tolerance: float) -> None:
    if not entry_point.isidentifier():
        raise BadTaskError(f"`entry_point` must be a function's name, not {entry_point[:80]!r}")
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise BadTaskError(f"`tolerance` must be 0 or more, not {tolerance}")
    if not tests:
        raise BadTaskError("`tests` is empty")
    require_within("tests_per_task", len(tests), "the number of tests")
    for number, test in enumerate(tests, start=1):
        if test.script and (test.input or test.output is not None):
            raise BadTaskError(
                f"test {number} has a `script`, so it cannot have `input` or `output`"
            )
        if test.script:
            _require_python(test.script, f"the `script` of test {number} is not Python")
        else:
            _require_arguments(test.input, f"the `input` of test {number} is not an argument list")
        if test.output is not None:
            problem = f"the `output` of test {number} is not a Python value"
            if not test.output.strip():
                raise BadTaskError(f"{problem}: it is empty. An empty string is written \"''\"")
            _require_python(f"({test.output}\n)", problem)


def _require_arguments(source: str, problem: str) -> None:
    match _require_python(f"f({source}\n)", problem).body:
        case [ast.Expr(ast.Call(ast.Name()))]:
            return
    raise BadTaskError(f"{problem}: {source[:80]!r}")


def _require_python(source: str, problem: str) -> ast.Module:
    try:
        return parse(source)
    except SyntaxError as error:
        if error.msg == "too many nested parentheses":  # Python's own limit is ours
            raise past_the_limit("nesting", f"{problem}: it") from None
        raise BadTaskError(f"{problem}: {error.msg}") from None
