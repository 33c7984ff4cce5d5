"""Makes the slightly wrong functions that a task's tests must tell from the right one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from driftloop_server.tasks.generator.function import (
    FunctionStep,
    GeneratedFunction,
    OperationUse,
    Row,
)
from driftloop_server.tasks.generator.operation import Operation, ValueKind
from driftloop_server.tasks.generator.operations import OPERATIONS


@dataclass(frozen=True)
class NearMiss:
    """A near miss has `step` in place of the function's own. It may lose a named facet."""

    place: int
    step: FunctionStep
    facet: str = ""

    def find_exposing(
        self, function: GeneratedFunction, rows: Iterable[Row]
    ) -> tuple[Row, Row] | None:
        """Returns the first of the function's rows with another result here, and this one's row."""
        column = len(function.takes) + self.place
        for row in rows:
            value = self.step.value(row)
            if value is None or value == row[column]:
                continue
            other = function.values([*row[:column], value])
            if other and other[-1] != row[-1]:
                return row, other
        return None


def omissions(place: int, step: FunctionStep) -> Iterator[NearMiss]:
    """Yields the misses that leave out the step, or one side of its branch."""
    operation = step.use.operation
    if step.otherwise:
        yield NearMiss(place, FunctionStep(step.use), "branches")
        yield NearMiss(place, FunctionStep(step.otherwise), "branches")
    elif operation.takes[0] is operation.gives:
        yield NearMiss(
            place, FunctionStep(OperationUse(_identity(operation.gives), step.use.operands[:1]))
        )


def near_misses(function: GeneratedFunction) -> Iterator[NearMiss]:
    """Yields the omissions, and each use with a facet lost or with a neighbouring parameter."""
    for place, step in enumerate(function.steps):
        yield from omissions(place, step)
        for part, use in vars(step).items():
            for facet, wrong in _wrong_uses(use) if use else ():
                yield NearMiss(place, replace(step, **{part: wrong}), facet)


@cache
def single_steps(takes: tuple[ValueKind, ...], gives: ValueKind) -> list[OperationUse]:
    """Lists every function of one step that has this signature."""
    operands = tuple(range(len(takes)))
    alike = [each for each in OPERATIONS if (each.takes, each.gives) == (takes, gives)]
    uses = [OperationUse(each, operands, k) for each in alike for k in each.parameters]
    return uses + [OperationUse(each, operands) for each in alike if not each.parameters]


def _wrong_uses(use: OperationUse) -> Iterator[tuple[str, OperationUse]]:
    for facet, operation in use.operation.near_misses:
        yield facet, OperationUse(operation, use.operands, use.k)
    if isinstance(use.k, int):
        for k in (use.k - 1, use.k + 1):
            yield "", OperationUse(use.operation, use.operands, k)


@cache
def _identity(kind: ValueKind) -> Operation:
    return Operation(
        name="identity",
        takes=(kind,),
        gives=kind,
        phrase="",
        instruction="",
        expression="{a}",
        allows_empty=True,
    )
