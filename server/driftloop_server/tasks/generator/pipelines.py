"""Defines pipelines, which pass one list of integers through a few operations.

They have a small vocabulary and short texts, which a model that is trained from scratch can learn.
An operation reads the same wherever it stands, so two orders of the same steps have the same words.
"""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import resources
from random import Random
from typing import NamedTuple

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.tasks.generator.choosing_tests import choose_tests
from driftloop_server.tasks.generator.code import ENTRY_POINT, Form
from driftloop_server.tasks.generator.composing import random_parameter
from driftloop_server.tasks.generator.draft import Draft, start_draft
from driftloop_server.tasks.generator.function import FunctionStep, GeneratedFunction, OperationUse
from driftloop_server.tasks.generator.operation import LIST, Operation, Parameter
from driftloop_server.tasks.generator.operations import BY_NAME
from driftloop_server.tasks.generator.other_languages import write_code_and_tests

DEFAULT_OPERATIONS = 3
MAX_OPERATIONS = 8
LONGEST_LIST = 8
ID_PREFIX = "generated/list/"
_AGGREGATE_CHANCE = 0.35
_OPENINGS = ("Given a list of integers, ", "Take a list of integers and ", "From the input list, ")
_LINKS = (" Then ", " Next, ", " After that, ")
_CLOSINGS = (" Return the resulting list.", " Return the result as a list.")
_TABLE = tomllib.loads((resources.files(__package__) / "pipelines.toml").read_text("utf-8"))

Choose = Callable[[Sequence[str]], str]  # picks one of several ways to say the same


class Stage(NamedTuple):
    operation: Operation
    k: Parameter | None = None

    def __str__(self) -> str:
        return self.operation.name if self.k is None else f"{self.operation.name}{self.k}"


def _narrow(name: str) -> Operation:
    first, last = _TABLE[name].get("range", (1, 0))
    return replace(BY_NAME[name], parameters=range(first, last + 1))


PIPELINE_OPERATIONS = tuple(map(_narrow, _TABLE))
TRANSFORMS = tuple(each for each in PIPELINE_OPERATIONS if each.gives is LIST)
AGGREGATES = tuple(each for each in PIPELINE_OPERATIONS if each.gives is not LIST)


def find_family(operation: Operation) -> str:
    """Says what sort of thing the operation does, such as "filters"."""
    return str(_TABLE[operation.name]["family"])


def require_length(operations: int) -> None:
    if not 1 <= operations <= MAX_OPERATIONS:
        raise BadRequestError(f"`operations` must be from 1 to {MAX_OPERATIONS}")


def random_stage(random: Random, operation: Operation) -> Stage:
    return Stage(operation, random_parameter(random, operation))


def random_stages(random: Random, most: int, having: Operation | None = None) -> list[Stage]:
    """Draws up to `most` different operations, with an aggregate last if at all."""
    chosen = random.sample(TRANSFORMS, random.randint(1, most))
    if having in AGGREGATES or random.random() < _AGGREGATE_CHANCE:
        chosen[-1] = having if having and having in AGGREGATES else random.choice(AGGREGATES)
    if having and having not in chosen:
        chosen[random.randrange(len(chosen))] = having
    return [random_stage(random, operation) for operation in chosen]


def join_stages(stages: Sequence[Stage]) -> GeneratedFunction:
    uses = (OperationUse(operation, (place,), k) for place, (operation, k) in enumerate(stages))
    return GeneratedFunction((LIST,), tuple(map(FunctionStep, uses)))


def name_pipeline(stages: Sequence[Stage]) -> str:
    return ID_PREFIX + "-".join(map(str, stages))


def read_stages(task_id: str) -> list[Stage]:
    """Returns the stages of the pipeline that has this id, or none."""
    stages = [Stage(each, k) for each in PIPELINE_OPERATIONS for k in each.parameters]
    stages += (Stage(each) for each in PIPELINE_OPERATIONS if not each.parameters)
    known = {str(stage): stage for stage in stages}
    names = task_id.removeprefix(ID_PREFIX).split("-")
    is_known = task_id.startswith(ID_PREFIX) and all(name in known for name in names)
    return [known[name] for name in names] if is_known and len(names) <= MAX_OPERATIONS else []


def draft_pipeline(stages: Sequence[Stage]) -> Draft | None:
    """Returns None if a stage makes no difference, or the result is nearly always the same."""
    first, *others = join_stages(stages).steps
    draft = start_draft(Random(name_pipeline(stages)), (LIST,), first.use, LONGEST_LIST)
    for step in others:
        draft = draft and draft.extend(step)
    return draft


def make_pipeline_task(draft: Draft, choose: Choose, language: Language) -> Task:
    stages = [Stage(step.use.operation, step.use.k) for step in draft.function.steps]
    code, tests = write_pipeline(stages), choose_tests(draft)
    if language.name != DEFAULT_LANGUAGE:
        code, tests = write_code_and_tests(language, draft.function, tests, Form.FUNCTIONAL)
    return Task(
        id=name_pipeline(stages),
        text=describe_pipeline(stages, choose),
        code=code,
        entry_point=ENTRY_POINT,
        tests=tests,
        features=draft.function.operations,
        language=language.name,
    )


def write_pipeline(stages: Sequence[Stage]) -> str:
    return chain_expressions([each.expression.format(a="numbers", k=k) for each, k in stages])


def chain_expressions(expressions: Sequence[str]) -> str:
    """Writes a Python function in which each expression gives the next its `numbers`."""
    *steps, last = expressions
    assignments = (f"    numbers = {step}" for step in steps)
    return "\n".join([f"def {ENTRY_POINT}(numbers):", *assignments, f"    return {last}"])


def describe_pipeline(stages: Sequence[Stage], choose: Choose) -> str:
    return "".join(choose(choices).format(k=k) for choices, k in _parts_of_text(stages))


def is_description(text: str, stages: Sequence[Stage]) -> bool:
    pattern = ""
    for choices, k in _parts_of_text(stages):
        pattern += f"(?:{'|'.join(re.escape(each.format(k=k)) for each in choices)})"
    return bool(re.fullmatch(pattern, text))


def _parts_of_text(stages: Sequence[Stage]) -> Iterator[tuple[tuple[str, ...], Parameter | None]]:
    """Yields the ways to word each part of the text, with the parameter to fill in."""
    for place, (operation, k) in enumerate(stages):
        yield _LINKS if place else _OPENINGS, None
        yield tuple(f"{each}." for each in _TABLE[operation.name]["wordings"]), k
    if stages[-1].operation not in AGGREGATES:
        yield _CLOSINGS, None
