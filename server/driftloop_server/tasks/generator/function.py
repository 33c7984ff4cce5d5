"""Defines a generated function as data, and computes what it returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from driftloop_server.tasks.generator.operation import LIST, Operation, Parameter, ValueKind

Arguments = tuple[Any, ...]
Row = list[Any]  # one input's arguments, and then the value of each step

_LONGEST_VALUE = 90  # characters, so that the call can be asked as a question
_LONGEST_LIST = 20
_LARGEST_NUMBER = 9999  # so that no step outgrows the integers of any language
_LARGER_NUMBER = re.compile(r"\d{5}")


@dataclass(frozen=True)
class OperationUse:
    """A use applies an operation. Operands are places among the arguments and the steps."""

    operation: Operation
    operands: tuple[int, ...]
    k: Parameter | None = None

    def value(self, values: Sequence[Any]) -> Any:
        """Returns None for a case that tasks leave out: one that is unsettled, or large."""
        operation, operands = self.operation, self.operands
        try:
            value = operation.apply(values[operands[0]], values[operands[-1]], self.k)
        except (ArithmeticError, LookupError, TypeError, ValueError):  # a near miss may raise
            return None
        if not value:
            return value
        if type(value) is int:
            is_small = abs(value) <= _LARGEST_NUMBER
        elif type(value) is str:
            is_small = len(value) <= _LONGEST_VALUE
        elif operation.gives is LIST:  # the commonest in long functions, where repr is too slow
            is_small = len(value) <= _LONGEST_LIST and sum(map(abs, value)) <= _LARGEST_NUMBER
        else:
            written = repr(value)
            is_small = len(written) <= _LONGEST_VALUE and not _LARGER_NUMBER.search(written)
        return value if is_small else None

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
        if not (self.condition and self.otherwise):
            return self.use.value(values)
        holds = self.condition.value(values)
        if holds is None:
            return None
        return (self.use if holds else self.otherwise).value(values)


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

    def values(self, known: Sequence[Any]) -> Row | None:
        """Completes a row from the arguments and any first steps, unless a value is left out."""
        values = list(known)
        for step in self.steps[len(known) - len(self.takes) :]:
            value = step.value(values)
            if value is None:
                return None
            values.append(value)
        return values

    def result(self, known: Sequence[Any]) -> Any:
        values = self.values(known)
        return values[-1] if values else None
