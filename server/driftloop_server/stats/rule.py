"""Holds the one rule that says which candidates can stand in for a baseline.

docs/sweep.md states it, and docs/performance.md gives its calibration.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import scipy

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.protocols import Vector
from driftloop_server.stats.bound import upper_bound

DEFAULT_MARGIN = 0.05
TASKS_A_LOOK, MOST_TASKS = 100, 1000
_ERROR_RATE = 0.05
# Looks share most of their tasks, so even ten need no less than a quarter of the error rate each.
_MOST_SHARES = 4
# Candidates in turn spend the error rate only once. One that passes out of turn adds to it.
_OUT_OF_TURN = 0.1
_POWER = 0.8
_MOST_TASKS_NEEDED = 1_000_000


class Standing(StrEnum):
    WITHIN_MARGIN = "within the margin"
    WORSE = "worse"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Losses:
    """These say how much worse a candidate is on each task, from `-most` to `most`."""

    scores: Vector
    weights: Vector
    most: float = 1

    @property
    def mean(self) -> float:
        return float(np.average(self.scores, weights=self.weights))

    def at_most(self, chance: float) -> float:
        return upper_bound(self.scores, self.weights, self.most, chance)

    def at_least(self, chance: float) -> float:
        return -upper_bound(-self.scores, self.weights, self.most, chance)


@dataclass(frozen=True)
class Evidence:
    """Evidence is all that the rule knows of one candidate.

    Attributes:
        left_to_lose: How far the baseline is above a model that always fails.
        parts: The losses in figures that must not fall by more than the margin on their own.
        looks: How many looks were planned.
        is_same_model: It has the baseline's weights and settings.
        with_errors: The losses if each task is lost on which only the candidate met an error. It
            must pass on those, or it could pass by refusing the tasks that it would fail.
    """

    losses: Losses
    left_to_lose: float
    parts: Mapping[str, Losses] = field(default_factory=dict)
    looks: int = 1
    is_same_model: bool = False
    with_errors: Losses | None = None

    @property
    def is_unchanged(self) -> bool:
        return self.is_same_model and not (self.with_errors or self.losses.scores.any())


@dataclass(frozen=True)
class Judgement:
    """A judgement's first three fields are those of Candidate in candidate.proto.

    Attributes:
        lost_part: The part in which it is shown to lose more than the margin, or "".
        is_at_floor: The baseline has too little to lose for the candidate to pass.
        is_better: It is better by more than chance, and may gain more than the margin.
    """

    standing: Standing
    loss_at_most: float | None = None
    tasks_needed: int | None = None
    lost_part: str = ""
    is_at_floor: bool = False
    is_better: bool = False


@dataclass(frozen=True)
class Decision:
    """A decision names candidates by their places in `judgements`.

    Attributes:
        passed: Those that passed in turn. The last of them is recommended.
        open: The one that is next in turn, if more tasks could decide it.
    """

    judgements: Sequence[Judgement]
    passed: Sequence[int]
    open: int | None


def require_margin(margin: float) -> None:
    if not 0 < margin < 1:
        raise BadRequestError(f"`margin` must be above 0 and below 1, not {margin}")


def require_metric(metric: str, measured: Collection[str]) -> None:
    if metric not in measured:
        raise BadRequestError(
            f"{metric[:80]!r} cannot decide this comparison. Choose a metric that both runs "
            f"measure alike for each task: {', '.join(measured) or 'none'}"
        )


def plan_looks(task_count: int) -> list[int]:
    """Returns how many tasks have been run at each look. A few last ones join the look before."""
    last = min(task_count, MOST_TASKS)
    return [*range(TASKS_A_LOOK, last - TASKS_A_LOOK // 2 + 1, TASKS_A_LOOK), last]


def fewest_tasks(margin: float) -> int:
    """Returns how many tasks one look needs to certify the margin, if none of them changes."""
    return math.ceil(math.log(_ERROR_RATE) / math.log1p(-margin))


def decide(
    candidates: Sequence[Evidence | None], sizes: Sequence[float], margin: float
) -> Decision:
    """Judges the candidates in turn from largest to smallest, until one does not pass.

    None stands for one that has not been run. If a size is 0, they are taken in the order given.
    """
    order = list(range(len(candidates)))
    if all(sizes):
        order.sort(key=lambda place: -sizes[place])
    judgements = [Judgement(Standing.UNDECIDED)] * len(candidates)
    passed, open_, is_in_turn = [], None, True
    for place in order:
        if evidence := candidates[place]:
            judgements[place] = judge(evidence, margin, is_in_turn=is_in_turn)
        found = judgements[place]
        if is_in_turn and found.standing is Standing.WITHIN_MARGIN:
            passed.append(place)
        elif is_in_turn:
            is_in_turn = False
            if found.standing is Standing.UNDECIDED and not found.is_at_floor:
                open_ = place
    return Decision(judgements, passed, open_)


def judge(evidence: Evidence, margin: float, *, is_in_turn: bool = True) -> Judgement:
    losses, chance = evidence.losses, _ERROR_RATE / min(evidence.looks, _MOST_SHARES)
    chance_to_pass = chance if is_in_turn else chance * _OUT_OF_TURN
    at_worst = evidence.with_errors or losses
    at_most = 0.0 if evidence.is_unchanged else at_worst.at_most(chance_to_pass)
    for name, part in evidence.parts.items():
        if part.mean > margin and part.at_least(chance / 2) > margin:
            return Judgement(Standing.WORSE, at_most, lost_part=name)
    if at_most >= margin and losses.mean > 0 and losses.at_least(chance / 2) > 0:
        return Judgement(Standing.WORSE, at_most)
    gains = at_worst.mean < 0 and at_worst.at_most(chance / 2) < 0
    is_better = gains and losses.at_least(chance) <= -margin
    if evidence.left_to_lose < 2 * margin - 1e-9 and not is_better:
        return Judgement(Standing.UNDECIDED, at_most, is_at_floor=True)
    if at_most < margin:
        return Judgement(Standing.WITHIN_MARGIN, at_most, is_better=is_better)
    return Judgement(Standing.UNDECIDED, at_most, _estimate_tasks_needed(at_worst, margin, chance))


def _estimate_tasks_needed(losses: Losses, margin: float, chance: float) -> int | None:
    """Returns how many tasks would decide four times in five, if the loss is what it seems."""
    count = len(losses.scores)
    # Few tasks may show no change at all, so one more is taken to change as much as it can.
    variance = (count * np.var(losses.scores) + losses.most**2) / (count + 1)
    # A candidate that seems better is taken to be as good, since that is what is likely.
    loss = max(0.0, losses.mean)
    while count <= _MOST_TASKS_NEEDED:
        count = _round_up(max(1.05 * count + 1, fewest_tasks(margin)))
        error = math.sqrt(variance / count)
        slack = losses.most / count + scipy.special.ndtri(_POWER) * error
        passes = loss + slack - scipy.special.ndtri(chance) * error < margin
        is_worse = loss - slack + scipy.special.ndtri(chance / 2) * error > 0
        if passes or is_worse:
            return count
    return None


def _round_up(count: float) -> int:
    step: int = 10 ** max(1, int(math.log10(count)) - 1)
    return step * math.ceil(count / step)
