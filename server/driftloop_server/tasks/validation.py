"""Refuses a malformed task. A reference that is merely wrong is found later, by running it."""

import math
from collections.abc import Sequence

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.language import Language, Program
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task, Test
from driftloop_server.languages import language_named


def validate_task(task: Task) -> None:
    """Raises a BadRequestError that names the field at fault."""
    language = language_named(task.language)
    optional = {"id": False, "text": task.is_own_code, "code": task.official_test is not None}
    for field, is_optional in optional.items():
        if not (is_optional or getattr(task, field).strip()):
            raise BadTaskError(f"`{field}` is empty")
    parts = [task.id, task.text, task.code, task.context, task.script_setup, task.input_setup]
    parts += [task.scaffold, task.entry_point]
    parts += (f"{word}, " for word in (*task.features, *task.marks))
    parts += (f"{t.input}{t.output}{t.facet}{t.script}{t.expression}" for t in task.tests)
    if task.defined_at:
        parts.append(task.defined_at.file)
    try:
        require_within("task_bytes", sum(len(part.encode()) for part in parts), "the task")
    except UnicodeEncodeError:
        raise BadTaskError("it holds half of a surrogate pair, which is not text") from None
    for name in {task.id, *(test.facet for test in task.tests)}:
        require_within("name_bytes", len(name.encode()), f"the name {name[:40]!r}")
    require_within("program_bytes", len(task.code.encode()), "`code`")
    require_within("text_bytes", len(task.text.encode()), "`text`")
    for field in ("context", "script_setup", "input_setup"):
        language.validate_source(getattr(task, field), f"`{field}`")
    if task.scaffold:
        require_within("program_bytes", len(task.scaffold.encode()), "`scaffold`")
        language.fill_scaffold(task.scaffold, "", Program("", task.entry_point))
    _validate_suite(task.entry_point, task.tests, task.tolerance)
    if not task.tests_are_well_formed:
        _validate_each(language, task.tests)


def validate_tests(
    language: Language, entry_point: str, tests: Sequence[Test], tolerance: float
) -> None:
    """Raises a BadRequestError that names the test at fault."""
    _validate_suite(entry_point, tests, tolerance)
    _validate_each(language, tests)


def _validate_suite(entry_point: str, tests: Sequence[Test], tolerance: float) -> None:
    if not entry_point.isidentifier():
        raise BadTaskError(f"`entry_point` must be a function's name, not {entry_point[:80]!r}")
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise BadTaskError(f"`tolerance` must be 0 or more, not {tolerance}")
    if not tests:
        raise BadTaskError("`tests` is empty")
    require_within("tests_per_task", len(tests), "the number of tests")


def _validate_each(language: Language, tests: Sequence[Test]) -> None:
    for number, test in enumerate(tests, start=1):
        if test.script and (test.input or test.output is not None):
            raise BadTaskError(
                f"test {number} has a `script`, so it cannot have `input` or `output`"
            )
        if test.expression and (test.input or test.script):
            raise BadTaskError(
                f"test {number} has an `expression`, so it cannot have `input` or `script`"
            )
        language.validate_test(test, f"test {number}")
