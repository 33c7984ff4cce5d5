"""Grows a function a step at a time, and admits only steps that its inputs can show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from driftloop_server.tasks.generator.function import (
    FunctionStep,
    GeneratedFunction,
    OperationUse,
    Row,
)
from driftloop_server.tasks.generator.inputs import fit_arguments, random_arguments
from driftloop_server.tasks.generator.near_misses import NearMiss, omissions
from driftloop_server.tasks.generator.operation import ValueKind

_INPUTS = 32
_UNFITTED_INPUTS = 4
_FEWEST_INPUTS = 12
_FEWEST_RESULTS = 3
_KEPT_SHARE = 0.7  # of the inputs, at each step
_COMMONEST_SHARE = 0.6  # of the results
_MOST_SEARCHES = 8  # a step that hides more of the earlier ones is rarely worth the time


class _Witness(NamedTuple):
    """A witness is an input on which an omission shows, with the values of both functions."""

    miss: NearMiss
    right: Row
    wrong: Row


@dataclass(frozen=True)
class Draft:
    """A draft is a function, and its values on the inputs that its tests will be chosen from."""

    function: GeneratedFunction
    rows: Sequence[Row]
    witnesses: Sequence[_Witness] = ()

    @property
    def can_be_asked(self) -> bool:
        """Says whether it has enough results that are no argument, as a question needs."""
        count = len(self.function.takes)
        answers = {repr(row[-1]) for row in self.rows if row[-1] not in row[:count]}
        return len(answers) >= _FEWEST_RESULTS

    def extend(self, step: FunctionStep) -> "Draft | None":
        """Adds the step, if the result still varies with the input and every step still matters."""
        rows = [[*row, value] for row in self.rows if (value := step.value(row)) is not None]
        if len(rows) < max(_FEWEST_INPUTS, _KEPT_SHARE * len(self.rows)) or not _is_telling(rows):
            return None
        function = GeneratedFunction(self.function.takes, (*self.function.steps, step))
        witnesses = []
        unshown = list(omissions(len(self.function.steps), step))
        # Most witnesses still hold, which saves running the whole function again for each step.
        for miss, right, wrong in self.witnesses:
            one, other = step.value(right), step.value(wrong)
            if one is None or other is None or one == other:
                unshown.append(miss)
            else:
                witnesses.append(_Witness(miss, [*right, one], [*wrong, other]))
        if len(unshown) > _MOST_SEARCHES:
            return None
        for miss in unshown:
            if not (found := miss.find_exposing(function, rows[:_FEWEST_INPUTS])):
                return None
            witnesses.append(_Witness(miss, *found))
        return Draft(function, rows, witnesses)


def start_draft(
    random: Random, takes: tuple[ValueKind, ...], first: OperationUse, longest: int
) -> Draft | None:
    """Returns a function of one step, with inputs of which most are fitted to that step."""
    inputs = [random_arguments(random, takes, longest) for _ in range(_INPUTS)]
    fitted = (fit_arguments(random, each, first) for each in inputs[_UNFITTED_INPUTS:])
    rows = [list(each) for each in (*fitted, *inputs[:_UNFITTED_INPUTS])]
    settled = [row for row in rows if first.value(row) is not None]
    return Draft(GeneratedFunction(takes), settled).extend(FunctionStep(first))


def _is_telling(rows: Sequence[Row]) -> bool:
    """Says whether the last value varies, and is not just an earlier one again."""
    results = Counter(repr(row[-1]) for row in rows)
    if len(results) < _FEWEST_RESULTS or max(results.values()) > _COMMONEST_SHARE * len(rows):
        return False
    *earlier, last = rows[0]
    alike = (place for place, value in enumerate(earlier) if value == last)
    return not any(all(row[place] == row[-1] for row in rows) for place in alike)
