"""Recognises a generated task, even from a file, by making it again from its id."""

from dataclasses import dataclass

from driftloop_server.core.limits import LIMITS
from driftloop_server.core.task import Task
from driftloop_server.languages import language_named
from driftloop_server.tasks import composition
from driftloop_server.tasks.graded.composing import LEVELS, composed
from driftloop_server.tasks.graded.generator import ID
from driftloop_server.tasks.graded.other_languages import available_forms, write_code_and_tests
from driftloop_server.tasks.graded.text import Register, describe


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
    """A task whose text, code or inputs were edited counts as one of unknown origin."""
    if not (id_ := ID.fullmatch(task.id)):
        return Origin(composition.is_unedited(task))
    if not (found := composed(int(id_[1]), int(id_[2], 16))):
        return Origin()
    function, tests = found
    language = language_named(task.language)
    written = (
        (form, *write_code_and_tests(language, function, tests, form))
        for form in available_forms(language)
    )
    form, _, its_tests = next((each for each in written if each[1] == task.code), (None, "", ()))
    register = next((each for each in Register if describe(function, each) == task.text), None)
    if form and register and {test.input for test in task.tests} <= {t.input for t in its_tests}:
        return Origin(True, form.value, register.value, LEVELS[int(id_[1])].most_tasks)
    return Origin()


def task_operations(task_id: str, features: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the operations that a task shares with others, for intervals to allow for."""
    stages = composition.stages_named(task_id)
    return tuple(stage.operation.name for stage in stages) or features
