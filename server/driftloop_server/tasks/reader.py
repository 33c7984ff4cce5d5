"""Reads a task file of any known format. Each record is recognised by its fields."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from driftloop_server.core.errors import BadFileError, BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.language import Language
from driftloop_server.core.limits import LIMITS, require_within
from driftloop_server.core.records import located, read_records
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.languages import LANGUAGES
from driftloop_server.tasks.formats.recognition import FIELD_NAMES, read_task
from driftloop_server.tasks.validation import validate_task

_FIRST_EVENTS = {"started"}, {"pilot_started"}


def read_tasks(*files: File, limit: int | None = None) -> list[Task]:
    """Reads the tasks of a file, or of a data set's shards in turn.

    It raises a BadRequestError that names the first bad line.
    """
    tasks = validated(islice(chain.from_iterable(map(_sources, files)), limit))
    if not tasks:
        raise BadFileError(f"{files[0].name} holds no {_describe_wanted(files[0])}")
    return tasks


def _describe_wanted(file: File) -> str:
    language = _source_language(file)
    if language is None:
        return "tasks"
    if language.name == DEFAULT_LANGUAGE:
        return "top-level function whose doctests call it"
    return (
        "top-level function whose comment's examples call it "
        "with values that they spell out, under a description"
    )


def _source_language(file: File) -> Language | None:
    _, dot, ending = file.name.lower().rpartition(".")
    for language in LANGUAGES:
        if dot and (dot + ending == language.suffix or ending in language.aliases):
            return language
    return None


def _sources(file: File) -> Iterator[tuple[str, Task | dict[str, Any]]]:
    return (
        language.tasks_in_source(file) if (language := _source_language(file)) else _records(file)
    )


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
            task = source if isinstance(source, Task) else read_task(source)
            validate_task(task)
            if task.id in places:
                raise BadTaskError(f"the id {task.id[:80]!r} is already used at {places[task.id]}")
        places[task.id] = place
        tasks.append(task)
    return tasks


def _records(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each task record with its place. A run file gives the tasks that it ran or probed."""
    is_run = False
    for place, record in read_records(file, known=FIELD_NAMES):
        is_run = is_run or record.keys() - {"id", "number"} in _FIRST_EVENTS
        if not is_run:
            yield place, record
            continue
        match record:
            case {"task": {"task": dict(task)}} | {"probed": {"task": dict(task)}}:
                yield place, task
