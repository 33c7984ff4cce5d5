"""Holds the one rule that says whether a model gets less from code than from text.

It decides on behaviour and on representation alike. docs/verdict.md states it, and gives its
calibration.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate, estimate

TOLERATED_SHARE = 0.15  # of what text adds over the baseline
_CEILING = 0.95
_CONFIDENCE_BY_LOOKS = {1: 0.95, 2: 0.97, 3: 0.98}
_CONFIDENCE_OF_MORE_LOOKS = 0.99


class Finding(StrEnum):
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    INCONCLUSIVE = "inconclusive"


class Obstacle(StrEnum):
    """An obstacle is what keeps the rule from a finding."""

    FLOOR = "floor"
    CEILING = "ceiling"
    UNANSWERED = "unanswered"
    TASKS = "tasks"
    OPERATIONS = "operations"


class Item(NamedTuple):
    """An item is one function, with its shares of right answers. Unanswered ones are not right.

    Attributes:
        baseline: The score of guessing or of chance, or NaN if only other items measure that.
    """

    text: float
    code: float
    baseline: float
    operations: tuple[str, ...] = ()
    unanswered_text: float = 0.0
    unanswered_code: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Ruling:
    """A ruling is the rule's answer. Its intervals and bounds are at the confidence asked for.

    Attributes:
        reason: Why, as a clause without a capital or a full stop. It gives the bound reached.
        gap: Text minus code.
        lift: Text minus the baseline.
        lead_at_least: The lower bound on the gap, if every unanswered call favoured code.
        lead_at_most: The upper bound on the gap, if every unanswered call favoured text.
        obstacle: Why it is inconclusive, or None if it is not.
    """

    finding: Finding
    reason: str
    gap: Estimate
    lift: Estimate
    lead_at_least: float
    lead_at_most: float
    obstacle: Obstacle | None


def confidence_for(looks: int) -> float:
    """Returns the level at which so many planned looks err as often as one does at 95%."""
    return _CONFIDENCE_BY_LOOKS.get(max(1, looks), _CONFIDENCE_OF_MORE_LOOKS)


def decide_asymmetry(
    items: Sequence[Item], confidence: float = 0.95, baseline_name: str = "guessing"
) -> Ruling:
    """Applies the rule to the items, of which at least one must have a baseline."""
    text = np.array([item.text for item in items])
    code = np.array([item.code for item in items])
    best_text = text + [item.unanswered_text for item in items]
    best_code = code + [item.unanswered_code for item in items]
    baseline = _spread_over_all(np.array([item.baseline for item in items]))
    operations = [item.operations for item in items]

    def mean(scores: Vector) -> Estimate:
        return estimate(scores, -1, 1, operations, confidence)

    def loss_is_tolerable(from_text: Vector) -> bool:
        return mean(from_text - code - TOLERATED_SHARE * (from_text - baseline)).high < 0

    gap, lift = mean(text - code), mean(text - baseline)
    at_least, at_most = mean(text - best_code).low, mean(best_text - code).high
    finding, obstacle = Finding.INCONCLUSIVE, None
    if lift.low <= 0:
        obstacle = Obstacle.FLOOR
    elif min(text.mean(), code.mean()) > _CEILING:
        obstacle = Obstacle.CEILING
    elif loss_is_tolerable(best_text):
        finding = Finding.CONTRADICTS
    elif at_least > 0:
        finding = Finding.SUPPORTS
    elif gap.low > 0 or loss_is_tolerable(text):
        obstacle = Obstacle.UNANSWERED
    else:
        # Operations widen an interval in quadrature, and more tasks narrow only the rest.
        alone = estimate(text - code, -1, 1, confidence=confidence)
        is_mostly_operations = gap.high - gap.low > math.sqrt(2) * (alone.high - alone.low)
        obstacle = Obstacle.OPERATIONS if is_mostly_operations else Obstacle.TASKS
    return Ruling(
        finding=finding,
        reason=_reason(finding, obstacle, at_least, at_most, baseline_name),
        gap=gap,
        lift=lift,
        lead_at_least=at_least,
        lead_at_most=at_most,
        obstacle=obstacle,
    )


def _spread_over_all(sampled: Vector) -> Vector:
    """Fills in a sample's gaps, such that the mean and its variance stay those of the sample."""
    is_measured = ~np.isnan(sampled)
    mean = sampled[is_measured].mean()
    filled: Vector = np.where(is_measured, mean + (sampled - mean) / is_measured.mean(), mean)
    return filled


def _reason(
    finding: Finding, obstacle: Obstacle | None, at_least: float, at_most: float, baseline: str
) -> str:
    if finding is Finding.SUPPORTS:
        return f"text leads by at least {_points(at_least, upwards=False)}"
    bound = f"text leads by at most {_points(at_most, upwards=True)}"
    if at_most < 0:
        bound = f"code leads by at least {_points(-at_most, upwards=False)}"
    if obstacle is None:
        share = f"{TOLERATED_SHARE:.0%}"
        return f"{bound}, so code loses less than {share} of what text adds over {baseline}"
    because = {
        Obstacle.FLOOR: f"text does not clearly beat {baseline}",
        Obstacle.CEILING: "both are at the ceiling",
        Obstacle.UNANSWERED: "the unanswered calls could change the finding",
        Obstacle.TASKS: "there are too few tasks for a finding",
        Obstacle.OPERATIONS: "there are too few operations for a finding",
    }
    return f"{bound}, but {because[obstacle]}"


def _points(share: float, *, upwards: bool) -> str:
    """Rounds a bound to a tenth of a point, in the direction that keeps it true."""
    tenths = round(1000 * share, 6)
    return f"{(math.ceil(tenths) if upwards else math.floor(tenths)) / 10:.1f} points"
