"""Holds the one rule that says whether a model gets less from code than from text.

It decides on behaviour and on representation alike. docs/verdict.md states it, and
docs/performance.md gives its calibration.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate, estimate
from driftloop_server.stats.shared_operations import Operations, estimate_spread

TOLERATED_SHARE = 0.15  # of what text adds over the baseline
_CEILING = 0.95
_CONFIDENCE_BY_LOOKS = {1: 0.95, 2: 0.97, 3: 0.98}
_CONFIDENCE_OF_MORE_LOOKS = 0.99
_STRETCH_FOR_POWER = 1.4  # an effect of so many half-widths is found four times in five
_STUDY_SIZES = [size * 10**power for power in (1, 2, 3) for size in (2, 3, 4, 5, 6, 8, 10, 15)]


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
        reason: Why, as a clause without a capital or a full stop. It begins with `bound`.
        bound: How far text or code is shown to lead, in words.
        gap: Text minus code.
        lift: Text minus the baseline.
        lead_at_least: The lower bound on the gap, if every unanswered call favoured code.
        lead_at_most: The upper bound on the gap, if every unanswered call favoured text.
        obstacle: Why it is inconclusive, or None if it is not.
        items_needed: How many items would likely give a finding, if the effect is what it seems.
    """

    finding: Finding
    reason: str
    bound: str
    gap: Estimate
    lift: Estimate
    lead_at_least: float
    lead_at_most: float
    obstacle: Obstacle | None
    items_needed: int | None


def confidence_for(looks: int) -> float:
    """Returns the level at which so many planned looks err as often as one does at 95%."""
    return _CONFIDENCE_BY_LOOKS.get(max(1, looks), _CONFIDENCE_OF_MORE_LOOKS)


def decide_asymmetry(
    items: Sequence[Item], confidence: float = 0.95, baseline_name: str = "guessing"
) -> Ruling:
    """Applies the rule to the items, of which at least one must have a baseline."""
    text = np.array([item.text for item in items])
    code = np.array([item.code for item in items])
    baseline = _spread_over_all([item.baseline for item in items])
    operations = [item.operations for item in items]

    def mean(scores: Vector) -> Estimate:
        return estimate(scores, -1, 1, operations, confidence)

    def room_to_spare(from_text: Vector) -> Vector:
        """Returns how much more code could lose, before its loss is no longer tolerated."""
        room: Vector = TOLERATED_SHARE * (from_text - baseline) - (from_text - code)
        return room

    # Each finding is tested as if every unanswered call had spoken against it.
    best_text = text + [item.unanswered_text for item in items]
    least_lead = text - code - [item.unanswered_code for item in items]
    least_room = room_to_spare(best_text)
    gap, lift = mean(text - code), mean(text - baseline)
    at_least, at_most = mean(least_lead).low, mean(best_text - code).high
    finding, obstacle, needed = Finding.INCONCLUSIVE, None, None
    if lift.low <= 0:
        obstacle = Obstacle.FLOOR
    elif min(text.mean(), code.mean()) > _CEILING:
        obstacle = Obstacle.CEILING
    elif mean(least_room).low > 0:
        finding = Finding.CONTRADICTS
    elif at_least > 0:
        finding = Finding.SUPPORTS
    else:
        nearer = max(least_lead, least_room, key=np.mean)
        needed = _estimate_items_needed(nearer, operations, confidence)
        obstacle = Obstacle.TASKS
        if nearer.mean() <= 0 or gap.low > 0 or mean(room_to_spare(text)).low > 0:
            obstacle = Obstacle.UNANSWERED
        elif not needed and estimate_spread(nearer, operations).reach:
            obstacle = Obstacle.OPERATIONS
    bound = f"text leads by at most {format_points(at_most, upwards=True)}"
    if finding is Finding.SUPPORTS:
        bound = f"text leads by at least {format_points(at_least)}"
    elif at_most < 0:
        bound = f"code leads by at least {format_points(-at_most)}"
    return Ruling(
        finding=finding,
        reason=bound + _explain(finding, obstacle, baseline_name),
        bound=bound,
        gap=gap,
        lift=lift,
        lead_at_least=at_least,
        lead_at_most=at_most,
        obstacle=obstacle,
        items_needed=needed,
    )


def estimate_lift(
    text: Sequence[float], baseline: Sequence[float], operations: Operations
) -> Estimate:
    """Estimates what text adds over a baseline, which is NaN for the items outside its sample."""
    return estimate(np.array(text) - _spread_over_all(baseline), -1, 1, operations)


def _spread_over_all(sampled: Sequence[float]) -> Vector:
    """Fills in a sample's gaps, such that the mean and its variance stay those of the sample."""
    scores = np.array(sampled, dtype=np.float64)
    is_measured = ~np.isnan(scores)
    if is_measured.all():
        return scores
    mean = scores[is_measured].mean()
    filled: Vector = np.where(is_measured, mean + (scores - mean) / is_measured.mean(), mean)
    return filled


def _estimate_items_needed(scores: Vector, operations: Operations, confidence: float) -> int | None:
    """Returns a round number of items whose interval would likely lie above 0, if any would.

    Operations widen an interval in quadrature, and more items narrow only the rest.
    """
    alone = estimate(scores, -1, 1, confidence=confidence)
    owed_to_operations = estimate_spread(scores, operations, confidence).reach
    for size in _STUDY_SIZES:
        owed_to_items = (alone.value - alone.low) * math.sqrt(len(scores) / size)
        reach = math.hypot(owed_to_items, owed_to_operations)
        if size > len(scores) and _STRETCH_FOR_POWER * reach < alone.value:
            return size
    return None


def _explain(finding: Finding, obstacle: Obstacle | None, baseline: str) -> str:
    """Returns the words that follow the bound in a reason."""
    if finding is Finding.CONTRADICTS:
        return f", so code loses less than {TOLERATED_SHARE:.0%} of what text adds over {baseline}"
    because = {
        Obstacle.FLOOR: f"text does not clearly beat {baseline}",
        Obstacle.CEILING: "both are at the ceiling",
        Obstacle.UNANSWERED: "the unanswered calls could change the finding",
        Obstacle.TASKS: "there are too few tasks for a finding",
        Obstacle.OPERATIONS: "there are too few operations for a finding",
    }
    return f", but {because[obstacle]}" if obstacle else ""


def format_points(share: float, *, upwards: bool = False) -> str:
    """Rounds a bound to a tenth of a point, in the direction that keeps it true."""
    tenths = round(1000 * share, 6)
    return f"{(math.ceil(tenths) if upwards else math.floor(tenths)) / 10:.1f} points"
