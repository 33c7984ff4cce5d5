"""Defines a generated function as data, and computes what it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from driftloop_server.tasks.graded.operation import Operation, Parameter, UnsettledError, ValueKind

Arguments = tuple[Any, ...]

_LONGEST_VALUE = 90  # characters, so that the call can be asked as a question
_LARGEST_NUMBER = 10_000


@dataclass(frozen=True)
class OperationUse:
    """A use applies an operation. Operands are places among the arguments and the steps."""

    operation: Operation
    operands: tuple[int, ...]
    k: Parameter | None = None

    def value(self, values: Sequence[Any]) -> Any:
        given = [values[place] for place in self.operands]
        if self.k is not None:
            given.append(self.k)
        return self.operation.apply(*given)

    def filled(self, template: str, names: Sequence[str], result: str = "") -> str:
        operands = dict(zip("ab", (names[place] for place in self.operands), strict=False))
        return template.format(**operands, k=self.k, r=result)


@dataclass(frozen=True)
class FunctionStep:
    """A step computes one value. With a `condition` that is false, `otherwise` computes it."""

    use: OperationUse
    condition: OperationUse | None = None
    otherwise: OperationUse | None = None

    @property
    def uses(self) -> list[OperationUse]:
        return [use for use in (self.use, self.condition, self.otherwise) if use]

    @property
    def operands(self) -> set[int]:
        return {place for use in self.uses for place in use.operands}

    def value(self, values: Sequence[Any]) -> Any:
        if self.condition and self.otherwise and not self.condition.value(values):
            return self.otherwise.value(values)
        return self.use.value(values)


@dataclass(frozen=True)
class GeneratedFunction:
    """A function returns the value of its last step. Each step uses the one before it."""

    takes: tuple[ValueKind, ...]
    steps: tuple[FunctionStep, ...] = ()

    @property
    def kinds(self) -> list[ValueKind]:
        return [*self.takes, *(step.use.operation.gives for step in self.steps)]

    @property
    def arguments(self) -> list[str]:
        return [kind.names[self.takes[:n].count(kind)] for n, kind in enumerate(self.takes)]

    @property
    def names(self) -> list[str]:
        """Names each argument and each step's value."""
        return [*self.arguments, *(f"x{n}" for n in range(1, len(self.steps))), "result"]

    @property
    def operations(self) -> tuple[str, ...]:
        uses = (use for step in self.steps for use in step.uses)
        return tuple(dict.fromkeys(use.operation.name for use in uses))

    def is_used_later(self, place: int) -> bool:
        """Says whether a value is needed after the step that follows it."""
        following = max(0, place - len(self.takes) + 1)
        return any(place in step.operands for step in self.steps[following + 1 :])

    def values(self, arguments: Arguments) -> list[Any] | None:
        """Returns the arguments and each step's value, or None if the text leaves one open."""
        values = list(arguments)
        for step in self.steps:
            value = step_value(step, values)
            if value is None:
                return None
            values.append(value)
        return values

    def result(self, arguments: Arguments) -> Any:
        values = self.values(arguments)
        return values[-1] if values else None

    def shortened(self) -> Iterator["GeneratedFunction"]:
        """Yields the function with one step, or one side of a branch, left out."""
        for place, step in enumerate(self.steps):
            gives = step.use.operation.gives
            first = step.use.operands[0]
            if step.otherwise:
                yield from (
                    self._with(place, FunctionStep(use)) for use in (step.use, step.otherwise)
                )
            elif step.use.operation.takes[0] is gives:
                same = Operation("same", (gives,), gives, "", "", "", lambda value: value)
                yield self._with(place, FunctionStep(OperationUse(same, (first,))))

    def off_by_one(self) -> Iterator["GeneratedFunction"]:
        """Yields the function with one integer parameter raised or lowered by one."""
        for place, step in enumerate(self.steps):
            for part, use in vars(step).items():
                if use and isinstance(use.k, int):
                    for k in (use.k - 1, use.k + 1):
                        if k in use.operation.parameters:
                            yield self._with(place, replace(step, **{part: replace(use, k=k)}))

    def _with(self, place: int, step: FunctionStep) -> "GeneratedFunction":
        return replace(self, steps=(*self.steps[:place], step, *self.steps[place + 1 :]))


def step_value(step: FunctionStep, values: Sequence[Any]) -> Any:
    """Returns None for a case that tasks leave out: one that is unsettled, empty or large."""
    try:
        value = step.value(values)
    except UnsettledError:
        return None
    if isinstance(value, int):
        return value if abs(value) < _LARGEST_NUMBER else None
    return value if value and len(repr(value)) <= _LONGEST_VALUE else None
