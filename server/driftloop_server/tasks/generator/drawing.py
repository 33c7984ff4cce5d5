"""Draws a set of tasks, no two of which behave alike, with its operations in turn."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, product
from random import Random

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Language
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.languages import language_named
from driftloop_server.tasks.generator import pipelines
from driftloop_server.tasks.generator.choosing_tests import choose_tests
from driftloop_server.tasks.generator.code import ENTRY_POINT, Form
from driftloop_server.tasks.generator.composing import DIFFICULTIES, LEVELS, compose
from driftloop_server.tasks.generator.draft import Draft
from driftloop_server.tasks.generator.operation import Operation
from driftloop_server.tasks.generator.other_languages import available_forms, write_code_and_tests
from driftloop_server.tasks.generator.splits import Split, assign_split, name_behaviour
from driftloop_server.tasks.generator.text import Register, describe

# It holds the difficulty, the first operation and the function's number.
GRADED_ID = re.compile(r"generated/d([1-9]|10)/([a-z_]+)-(0|[1-9a-f][0-9a-f]{0,5})")
_TRIES_A_TURN = 150  # an operation that fails so often in a row has few functions left, or none
_DRAWS = 2000  # of a pipeline, to find one that has not been tried

_Candidates = Iterator[tuple[str, Draft | None]]  # each with its id


def graded_tasks(
    count: int,
    seed: int,
    difficulty: int,
    *,
    split: Split | None = None,
    form: Form | None = None,
    register: Register | None = None,
    language: str = DEFAULT_LANGUAGE,
) -> list[Task]:
    """Returns `count` tasks. A smaller count gives the start of the same sequence.

    Each operation takes the forms and the registers in turn, unless one is given. Every language
    gets the same functions and texts.
    """
    _require_count(count)
    if difficulty not in DIFFICULTIES:
        raise BadRequestError(f"`difficulty` must be from 1 to {DIFFICULTIES[-1]}")
    target = language_named(language)
    forms = available_forms(target)
    if form and form not in forms:
        raise BadRequestError(f"the forms of {target.title} are {', '.join(forms)}")
    level, random = LEVELS[difficulty], Random(seed)

    def candidates(first: Operation) -> _Candidates:
        for number in _shuffled_numbers(random, level.count_numbers(first)):
            id_ = f"generated/d{difficulty}/{first.name}-{number:x}"
            yield id_, compose(difficulty, first, number)

    splits = {split} if split else set(Split) - {Split.PILOT}
    styles = _Styles()
    tasks = []
    for id_, draft in islice(_in_turn(random, level.firsts, candidates, splits), count):
        its_form, its_register = styles.take(draft.function.operations[0])
        if its_form not in forms:
            its_form = Form.FUNCTIONAL
        tasks.append(_make_task(id_, draft, form or its_form, register or its_register, target))
    if len(tasks) < count:
        raise BadRequestError(
            f"only {len(tasks)} different tasks were found at difficulty {difficulty}. Ask for "
            "fewer, or for a higher difficulty"
        )
    return tasks


def pipeline_tasks(
    count: int,
    seed: int,
    operations: int,
    *,
    split: Split | None = None,
    language: str = DEFAULT_LANGUAGE,
) -> list[Task]:
    """Returns `count` pipelines of at most so many operations, in a sequence as above."""
    _require_count(count)
    pipelines.require_length(operations)
    target, random = language_named(language), Random(seed)
    tried = set[tuple[pipelines.Stage, ...]]()

    def candidates(having: Operation) -> _Candidates:
        while True:
            draws = (pipelines.random_stages(random, operations, having) for _ in range(_DRAWS))
            stages = next((each for each in draws if tuple(each) not in tried), None)
            if not stages:
                return
            tried.add(tuple(stages))
            yield pipelines.name_pipeline(stages), pipelines.draft_pipeline(stages)

    splits = {split} if split else set(Split)  # no pilot runs on pipelines
    found = islice(_in_turn(random, pipelines.PIPELINE_OPERATIONS, candidates, splits), count)
    tasks = [pipelines.make_pipeline_task(draft, random.choice, target) for _, draft in found]
    if len(tasks) < count:
        raise BadRequestError(
            f"only {len(tasks)} different tasks were found. Allow more operations"
        )
    return tasks


def _require_count(count: int) -> None:
    require_within("tasks", count, "the number of tasks")
    if count < 1:
        raise BadRequestError("the generator needs a `count` of at least 1")


def _in_turn(
    random: Random,
    operations: Sequence[Operation],
    candidates: Callable[[Operation], _Candidates],
    splits: Collection[Split],
) -> Iterator[tuple[str, Draft]]:
    """Yields new functions, each from the candidates of the operation that is least used so far."""
    left = {each.name: candidates(each) for each in random.sample(operations, len(operations))}
    uses = Counter[str]()
    seen = set[str]()
    while left:
        name = min(left, key=uses.__getitem__)
        for id_, draft in islice(left[name], _TRIES_A_TURN):
            checkpoint()
            if not draft:
                continue
            behaviour = name_behaviour(draft.function)
            if behaviour not in seen and assign_split(behaviour) in splits:
                seen.add(behaviour)
                uses.update(draft.function.operations)
                yield id_, draft
                break
        else:
            del left[name]


def _shuffled_numbers(random: Random, count: int) -> Iterator[int]:
    """Yields the numbers below `count`. If they are many, it never ends and one may repeat."""
    if count <= _TRIES_A_TURN:
        yield from random.sample(range(count), count)
        return
    while True:
        yield random.randrange(count)


class _Styles:
    """This deals out forms and registers, evenly within each operation and over all tasks."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, ...]]()

    def take(self, operation: str) -> tuple[Form, Register]:
        counts = self._counts

        def overuse(style: tuple[Form, Register]) -> tuple[int, ...]:
            form, register = style
            within = counts[operation, form] + counts[operation, register]
            return within, counts[style], counts[form,] + counts[register,]

        form, register = min(product(Form, Register), key=overuse)
        counts.update([(operation, form), (operation, register), (form, register)])
        counts.update([(form,), (register,)])
        return form, register


def _make_task(id_: str, draft: Draft, form: Form, register: Register, language: Language) -> Task:
    code, tests = write_code_and_tests(language, draft.function, choose_tests(draft), form)
    return Task(
        id=id_,
        text=describe(draft.function, register),
        code=code,
        entry_point=ENTRY_POINT,
        tests=tests,
        features=draft.function.operations,
        language=language.name,
    )
