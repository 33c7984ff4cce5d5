"""Composes operations into a task: its text, its code, and tests that expose small mistakes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task, Test
from driftloop_server.core.writing import INTEGER, OperationWriter, Type
from driftloop_server.languages import language_named
from driftloop_server.tasks.operations import AGGREGATES, TRANSFORMS, Action, Operation
from driftloop_server.tasks.porting import rewritten
from driftloop_server.tasks.rendering import Assignment, OperationUse, Renderer

_PLAIN_TESTS = 4
_OPENINGS = ("Given a list of integers, ", "Take a list of integers and ", "From the input list, ")
_LINKS = ("Then ", "Next, ", "After that, ")
_CLOSINGS = ("Return the resulting list.", "Return the result as a list.")
_NUMBERS = Type("list", (INTEGER,))
_TABLE_NAMES = {
    "at_most": "up_to",
    "distinct": "unique",
    "sum": "total",
    "count": "size",
    "largest": "largest_or_none",
    "smallest": "smallest_or_none",
}
# Each removes one facet from the input, before the first operation sees it.
_INPUT_LOSSES: dict[str, Callable[[list[int]], list[int]]] = {
    "order kept": sorted,
    "duplicates kept": lambda numbers: list(dict.fromkeys(numbers)),
    "negative numbers": lambda numbers: [abs(number) for number in numbers],
}


@dataclass(frozen=True)
class Stage:
    operation: Operation
    k: int

    def with_action(self, action: Action) -> "Stage":
        return replace(self, operation=replace(self.operation, apply=action))

    def __str__(self) -> str:
        return self.operation.name + str(self.k) * (len(self.operation.parameters) > 1)


def output_of(stages: Sequence[Stage], numbers: list[int]) -> Any:
    value: Any = numbers
    for stage in stages:
        value = stage.operation.apply(value, stage.k)
    return value


def tests_of(stages: list[Stage], inputs: list[list[int]]) -> list[Test]:
    """Chooses tests from `inputs` that tell the stages from slightly wrong versions of them.

    Returns no tests if an operation makes no difference, or the result is nearly always the same.
    """
    outputs = [output_of(stages, numbers) for numbers in inputs]
    chosen: dict[int, str] = {}

    def exposing(variant: Callable[[list[int]], Any], *, unused: bool) -> int | None:
        places = (i for i in range(len(inputs)) if not (unused and i in chosen))
        return next((i for i in places if variant(inputs[i]) != outputs[i]), None)

    varied = {repr(output): place for place, output in enumerate(outputs) if output}
    if len(varied) < _PLAIN_TESTS:
        return []
    chosen |= dict.fromkeys(list(varied.values())[:_PLAIN_TESTS], "")
    for place in range(len(stages)):
        without = partial(output_of, stages[:place] + stages[place + 1 :])
        if (found := exposing(without, unused=False)) is None:
            return []
        chosen.setdefault(found, "")
    for mutant in _mutants(stages):
        if all(output_of(mutant, inputs[i]) == outputs[i] for i in chosen):
            found = exposing(partial(output_of, mutant), unused=True)
            chosen |= {} if found is None else {found: ""}
    for facet, variant in _near_misses(stages):
        if (found := exposing(variant, unused=True)) is not None:
            chosen[found] = facet
    tests = [Test(repr(inputs[i]), repr(outputs[i]), facet) for i, facet in chosen.items()]
    return [*tests, Test("[]", repr(output_of(stages, [])), "empty input")]


def _mutants(stages: list[Stage]) -> Iterator[list[Stage]]:
    """Yields the stages with one parameter off by one, or with two neighbours swapped."""
    for place, stage in enumerate(stages):
        before, after = stages[:place], stages[place + 1 :]
        if len(stage.operation.parameters) > 1:
            yield from ([*before, replace(stage, k=stage.k + by), *after] for by in (-1, 1))
        if after and after[0].operation not in AGGREGATES:
            yield [*before, after[0], stage, *after[1:]]


def _near_misses(stages: list[Stage]) -> Iterator[tuple[str, Callable[[list[int]], Any]]]:
    def after(lose: Callable[[list[int]], list[int]], numbers: list[int]) -> Any:
        return output_of(stages, lose(numbers))

    for facet, lose in _INPUT_LOSSES.items():
        if facet != "order kept" or all("reorders" not in s.operation.features for s in stages):
            yield facet, partial(after, lose)
    for place, stage in enumerate(stages):
        for facet, action in stage.operation.near_misses.items():
            changed = [*stages[:place], stage.with_action(action), *stages[place + 1 :]]
            yield facet, partial(output_of, changed)


def task_of(stages: Sequence[Stage], text: str, tests: Sequence[Test]) -> Task:
    return Task(
        id=f"generated/{name_of(stages)}",
        text=text,
        code=code_of([stage.operation.code.format(k=stage.k) for stage in stages]),
        entry_point="process",
        tests=tuple(tests),
        features=tuple(dict.fromkeys(f for stage in stages for f in stage.operation.features)),
    )


def in_language(task: Task, language: Language) -> Task:
    """Writes a task that was composed here in another language."""
    if language.name == DEFAULT_LANGUAGE:
        return task
    steps, value = [], ("numbers", _NUMBERS)
    for number, stage in enumerate(stages := stages_named(task.id), start=1):
        name, gives = _in_the_tables(stage.operation)
        use = OperationUse(name, [value], stage.k)
        value = "result" if number == len(stages) else f"x{number}", gives
        steps.append(Assignment(*value, use))
    renderer = Renderer(cast(OperationWriter, language.writer), "plain")
    return replace(
        task,
        text=task.text.replace("None", language.writer.literal(None)),
        code=renderer.program(task.entry_point, [("numbers", _NUMBERS)], steps),
        tests=tuple(
            rewritten(
                test, [evaluate_literal(test.input)], evaluate_literal(test.output or ""), language
            )
            for test in task.tests
        ),
        language=language.name,
    )


def _in_the_tables(operation: Operation) -> tuple[str, Type]:
    """Returns the operation's name in each language's table, and the type of its result."""
    family, name = operation.features[0], _TABLE_NAMES.get(operation.name, operation.name)
    if family == "aggregates":
        return name, Type("optional", (INTEGER,)) if name.endswith("_or_none") else INTEGER
    return {"filters": "keep_", "maps": "each_"}.get(family, "") + name, _NUMBERS


def name_of(stages: Sequence[Stage]) -> str:
    return "-".join(map(str, stages))


def code_of(expressions: Sequence[str]) -> str:
    *steps, last = expressions
    lines = ["def process(numbers):", *(f"    numbers = {s}" for s in steps), f"    return {last}"]
    return "\n".join(lines)


def text_of(stages: Sequence[Stage], choose: Callable[[Sequence[str]], str]) -> str:
    """Describes the stages in words. `choose` picks one of several ways to say the same."""
    first, *rest = (choose(s.operation.wordings).format(k=s.k) for s in stages)
    sentences = [f"{choose(_OPENINGS)}{first}."]
    sentences += (f"{choose(_LINKS)}{wording}." for wording in rest)
    if stages[-1].operation not in AGGREGATES:
        sentences.append(choose(_CLOSINGS))
    return " ".join(sentences)


def stages_named(task_id: str) -> list[Stage]:
    """Returns the stages of the task that would have this id, or none."""
    known = _known_stages()
    names = task_id.removeprefix("generated/").split("-")
    is_ours = task_id.startswith("generated/") and all(name in known for name in names)
    return [known[name] for name in names] if is_ours else []


def is_unedited(task: Task) -> bool:
    """Says whether the task has a text and the code that its id stands for."""
    if not (stages := stages_named(task.id)):
        return False
    language = language_named(task.language)
    rest = task.text.replace(language.writer.literal(None), "None")
    for choices in _parts_of_text(stages):
        if not (found := max(filter(rest.startswith, choices), key=len, default="")):
            return False
        rest = rest.removeprefix(found).lstrip()
    return not rest and task.code == in_language(task_of(stages, "", ()), language).code


def _parts_of_text(stages: Sequence[Stage]) -> Iterator[Sequence[str]]:
    for place, stage in enumerate(stages):
        yield _LINKS if place else _OPENINGS
        yield [f"{wording.format(k=stage.k)}." for wording in stage.operation.wordings]
    if stages[-1].operation not in AGGREGATES:
        yield _CLOSINGS


@cache
def _known_stages() -> dict[str, Stage]:
    stages = (Stage(each, k) for each in (*TRANSFORMS, *AGGREGATES) for k in each.parameters)
    return {str(stage): stage for stage in stages}
