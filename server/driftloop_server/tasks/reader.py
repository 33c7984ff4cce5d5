"""Reads a task file of any known format. Each record is recognised by its fields."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from driftloop_server.core.errors import BadFileError, BadTaskError
from driftloop_server.core.limits import LIMITS, require_within
from driftloop_server.core.records import File, located, records_in
from driftloop_server.core.task import Task
from driftloop_server.languages import LANGUAGES
from driftloop_server.tasks.formats.evalplus import EvalPlusTask
from driftloop_server.tasks.formats.humaneval import HumanEvalTask, IdentityChainTask
from driftloop_server.tasks.formats.mbpp import MbppTask
from driftloop_server.tasks.formats.native import NativeTask
from driftloop_server.tasks.validation import validate_task

_Format = EvalPlusTask | HumanEvalTask | IdentityChainTask | MbppTask | NativeTask

# The first format with one of its telling fields in the record reads it.
_FORMATS: tuple[tuple[set[str], type[_Format]], ...] = (
    ({"base_input", "plus_input"}, EvalPlusTask),
    ({"test_list"}, MbppTask),
    ({"problem", "function_name"}, IdentityChainTask),
    ({"test", "canonical_solution"}, HumanEvalTask),
)


def read_tasks(file: File, limit: int | None = None) -> list[Task]:
    """Returns the file's tasks, or raises a BadRequestError that names a bad line."""
    language = next((each for each in LANGUAGES if file.name.lower().endswith(each.suffix)), None)
    tasks = validated(islice(language.tasks_in_source(file) if language else _records(file), limit))
    if not tasks:
        wanted = "top-level function whose doctests call it" if language else "tasks"
        raise BadFileError(f"{file.name} holds no {wanted}")
    return tasks


def validated(sources: Iterable[tuple[str, Task | dict[str, Any]]]) -> list[Task]:
    """Returns the tasks, after checking each one and that no id comes twice.

    Each source is a task or a record of one, with the place to name if it is bad.
    """
    sources = list(islice(sources, LIMITS["tasks"] + 1))  # counting is quicker than checking
    require_within("tasks", len(sources), "the number of tasks")
    places: dict[str, str] = {}
    tasks = []
    for place, source in sources:
        with located(place):
            task = source if isinstance(source, Task) else _task_in(source)
            validate_task(task)
            if task.id in places:
                raise BadTaskError(f"the id {task.id[:80]!r} is already used at {places[task.id]}")
        places[task.id] = place
        tasks.append(task)
    return tasks


def _records(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each task record with its place. A run file gives the tasks that it ran or probed."""
    is_run = False
    for line, record in records_in(file):
        is_run = is_run or record.keys() - {"id"} == {"started"}
        match record if is_run else {"task": {"task": record}}:
            case {"task": {"task": dict(task)}} | {"probed": {"task": dict(task)}}:
                yield f"{file.name}, line {line}", task


def _task_in(record: dict[str, Any]) -> Task:
    ours = record.keys() >= {"text", "code", "tests"}
    if not ours and record.keys() & {"completion", "solution"} and "prompt" not in record:
        raise BadFileError("this is a sample, not a task. Samples go with --solutions")
    theirs = (fields for telling, fields in _FORMATS if telling & record.keys())
    return (NativeTask if ours else next(theirs, NativeTask)).model_validate(record).task()
