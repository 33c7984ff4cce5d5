"""Recognises a generated task, even from a file, by making it again from its id."""

import re
from dataclasses import dataclass
from operator import itemgetter

from driftloop_server.core.limits import LIMITS
from driftloop_server.core.task import Task, Test
from driftloop_server.languages import language_named
from driftloop_server.tasks.generator import pipelines
from driftloop_server.tasks.generator.choosing_tests import choose_tests
from driftloop_server.tasks.generator.composing import LEVELS, compose
from driftloop_server.tasks.generator.drawing import GRADED_ID
from driftloop_server.tasks.generator.operations import BY_NAME
from driftloop_server.tasks.generator.other_languages import available_forms, write_code_and_tests
from driftloop_server.tasks.generator.text import Register, describe

# Stored files have ids such as "generated/above5-negate". Their features name families too.
_EARLIER_ID = re.compile(r"generated/[a-z_]+\d?(-[a-z_]+\d?)*")


@dataclass(frozen=True)
class Origin:
    """An origin says what is known of how a task was made. The default is that nothing is.

    `is_complete` says that its text is known to settle every test. `most_tasks` is how many tasks
    of its kind a study can have.
    """

    is_complete: bool = False
    form: str = ""
    register: str = ""
    most_tasks: int = LIMITS["tasks"]


def find_origin(task: Task) -> Origin:
    """A task that was edited, or made by an earlier version, counts as one of unknown origin."""
    if id_ := GRADED_ID.fullmatch(task.id):
        return _find_graded(task, int(id_[1]), id_[2], int(id_[3], 16))
    stages = pipelines.read_stages(task.id)
    if not (stages and (draft := pipelines.draft_pipeline(stages))):
        return Origin()
    made = pipelines.make_pipeline_task(draft, itemgetter(0), language_named(task.language))
    is_same = task.code == made.code and pipelines.is_description(task.text, stages)
    return Origin(is_same and _has_only(task, made.tests))


def task_operations(task_id: str, features: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the operations that a task shares with others, for intervals to allow for."""
    if not _EARLIER_ID.fullmatch(task_id):
        return features
    named = (name.rstrip("0123456789") for name in task_id.removeprefix("generated/").split("-"))
    return tuple(name for name in named if name in features) or features


def _find_graded(task: Task, difficulty: int, name: str, number: int) -> Origin:
    level, first = LEVELS[difficulty], BY_NAME.get(name)
    if not (first and first in level.firsts and (draft := compose(difficulty, first, number))):
        return Origin()
    function, tests = draft.function, choose_tests(draft)
    register = next((each for each in Register if describe(function, each) == task.text), None)
    language = language_named(task.language)
    for form in available_forms(language):
        code, its_tests = write_code_and_tests(language, function, tests, form)
        if register and code == task.code and _has_only(task, its_tests):
            return Origin(True, form.value, register.value, level.most_tasks)
    return Origin()


def _has_only(task: Task, tests: tuple[Test, ...]) -> bool:
    return {test.input for test in task.tests} <= {test.input for test in tests}
