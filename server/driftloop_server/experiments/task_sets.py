"""Gives the tasks that a request names: its own, those of a file or a suite, or generated ones."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.experiments import requests
from driftloop_server.languages import language_named
from driftloop_server.runs.conversion import from_message
from driftloop_server.tasks.generator.code import Form
from driftloop_server.tasks.generator.drawing import graded_tasks, pipeline_tasks
from driftloop_server.tasks.generator.pipelines import DEFAULT_OPERATIONS
from driftloop_server.tasks.generator.splits import Split
from driftloop_server.tasks.generator.text import Register
from driftloop_server.tasks.reader import read_tasks, validated
from driftloop_server.tasks.suite import suite_tasks

E = TypeVar("E", bound=StrEnum)
_SOURCES = "tasks", "file", "suite", "generate"
_BULKY = {"tasks", "file", "more_files"}


def read_task_set(message: messages.TaskSet, piloted_difficulty: int | None = None) -> list[Task]:
    """Only a study can give `piloted_difficulty`, so any other call refuses a pilot."""
    tasks = tasks_to_check(message, piloted_difficulty)
    if lacking := [task.id for task in tasks if not task.code]:
        raise BadRequestError(
            f"a study needs a reference for each task, and `canonical_solution` is empty in "
            f"{len(lacking)} of {len(tasks)}, such as {lacking[0][:80]}. Add it or remove those "
            "tasks. `driftloop check --solutions` scores samples without one"
        )
    return tasks


def tasks_to_check(message: messages.TaskSet, piloted_difficulty: int | None = None) -> list[Task]:
    """Gives those without a reference too."""
    if message.more_files and not message.HasField("file"):
        raise BadRequestError("`more_files` goes with `file`")
    if sum(field.name in _SOURCES for field, _ in message.ListFields()) > 1:
        raise BadRequestError("give only one of `tasks`, `file`, `suite` and `generate`")
    named = message.language and requests.language(message.language, "`language`")
    limit = None if message.skip_weak else message.limit or None
    every = _every_task(
        message, limit, piloted_difficulty, named or language_named(DEFAULT_LANGUAGE)
    )
    if named and (other := next((task for task in every if task.language != named.name), None)):
        raise BadRequestError(
            f"task {other.id[:80]} is in {language_named(other.language).title}. Only generated "
            f"tasks can be written in {named.title}, so add --generate N"
        )
    if not message.skip_weak:
        return every
    if strong := [task for task in every if not (task.test_strength and task.test_strength.weak)]:
        return strong[: message.limit or None]
    raise BadRequestError("every task is weak, so --skip-weak leaves none")


def resolved(message: messages.TaskSet, piloted_difficulty: int | None) -> messages.TaskSet:
    """Returns what a run file keeps of the task set, which is all but the tasks themselves."""
    given = {field.name: value for field, value in message.ListFields()}
    kept = messages.TaskSet(**{name: given[name] for name in given.keys() - _BULKY})
    if message.HasField("file"):
        kept.file.name = message.file.name[:200]
        kept.more_files.extend(messages.File(name=each.name[:200]) for each in message.more_files)
    if piloted_difficulty:
        kept.generate.pilot, kept.generate.difficulty = False, piloted_difficulty
    return kept


def _every_task(
    message: messages.TaskSet, limit: int | None, piloted_difficulty: int | None, language: Language
) -> list[Task]:
    if message.tasks:
        given = enumerate(message.tasks[:limit], start=1)
        return validated((f"task {n}", from_message(Task, task)) for n, task in given)
    if message.HasField("file"):
        return read_tasks(*map(requests.file, [message.file, *message.more_files]), limit=limit)
    if message.HasField("generate"):
        count = message.generate.count
        return _generated(
            message.generate, min(count, limit or count), piloted_difficulty, language
        )
    return suite_tasks(message.suite or "easy")[:limit]


def _generated(
    wanted: messages.Generate, count: int, piloted: int | None, language: Language
) -> list[Task]:
    split = _named((Split.TRAINING, Split.HELD_OUT), wanted.split, "split")
    form = _named(Form, wanted.form, "form")
    register = _named(Register, wanted.register, "register")
    if wanted.pilot + wanted.HasField("difficulty") + wanted.HasField("operations") > 1:
        raise BadRequestError("give only one of `difficulty`, `pilot` and `operations`")
    if wanted.pilot and piloted is None:
        raise BadRequestError("only a study has a model for a pilot. Give a `difficulty`")
    if wanted.pilot or wanted.HasField("difficulty"):
        level = piloted if wanted.pilot and piloted else wanted.difficulty
        return graded_tasks(
            count,
            wanted.seed,
            level,
            split=split,
            form=form,
            register=register,
            language=language.name,
        )
    if form or register:
        raise BadRequestError("`form` and `register` go with a `difficulty`")
    operations = requests.given(wanted, "operations", DEFAULT_OPERATIONS)
    return pipeline_tasks(count, wanted.seed, operations, split=split, language=language.name)


def _named(choices: Iterable[E], name: str, field: str) -> E | None:
    by_name = {choice.value: choice for choice in choices}
    if name and name not in by_name:
        raise BadRequestError(f"`{field}` must be one of {', '.join(by_name)}, not {name[:80]!r}")
    return by_name.get(name)
