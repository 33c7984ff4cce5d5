"""Decides whether a second run is worse than a first, from scores that are paired by task."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import (
    Estimate,
    estimate,
    sign_flip_chance,
    weighted_estimate,
)
from driftloop_server.stats.margin import ERROR_RATE, Judgement, Losses, Standing, judged

DEFAULT_MARGIN = 0.05
_LEAST_TO_LOSE = 0.1


class Outcome(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


class Pair(NamedTuple):
    first: float
    second: float
    weight: float = 1
    operations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    difference: Estimate


@dataclass(frozen=True)
class Flip:
    task_id: str
    start: StrEnum | None
    first: float
    second: float


@dataclass(frozen=True)
class Comparison:
    """A comparison says how two runs differ.

    It mirrors CompareRunsResponse in metric.proto, but for its last three fields.

    Attributes:
        failed_guard: The metric in which the second run is worse, whatever the deciding one says.
        floor: Why the first run has too little to lose for any run to be called as good, or "".
    """

    outcome: Outcome
    reason: str
    metric: str
    margin: float
    metrics: Mapping[str, Difference]
    flipped: Sequence[Flip]
    judgement: Judgement
    failed_guard: str = ""
    floor: str = ""


def decide(
    pairs: Mapping[str, Sequence[Pair]],
    *,
    metric: str,
    losses: Container[str],
    margin: float,
    same_weights: bool,
    flipped: Sequence[Flip],
    spans: Mapping[str, float] | None = None,
    candidates: int = 1,
    guards: Sequence[str] = (),
    pass_rates: Sequence[str] = (),
) -> Comparison:
    """Decides on `metric` whether the second run is worse, better or equivalent, if that is clear.

    `losses` names the metrics in which more is worse. `spans` has the width of each scale that is
    not 1. The comparison's judgement allows for the number of `candidates`.

    A run that plainly loses more than the margin in one of `guards` is worse in any case. No run is
    as good as a first that is near 0 in all of `pass_rates`.
    """
    require_choices(metric, pairs, margin)
    metrics = {
        name: paired_difference(both, (spans or {}).get(name, 1)) for name, both in pairs.items()
    }
    change = metrics[metric].difference
    found = f"{metric} goes from {metrics[metric].first:.2f} to {metrics[metric].second:.2f}"
    first, second, weights = _columns(pairs[metric])
    chance = _chance(pairs[metric])
    is_loss = metric in losses
    outcome, why = _outcome(change, chance, margin, is_loss=is_loss)
    reason = f"{found}, a change of {change}, {why}."
    operations = [pair.operations for pair in pairs[metric]]
    most = (spans or {}).get(metric, 1)
    judgement = judged(
        Losses((second - first) * (1 if is_loss else -1), weights, operations, most),
        change if is_loss else Estimate(-change.value, -change.high, -change.low, change.count),
        margin=margin,
        candidates=candidates,
        is_worse=outcome is Outcome.WORSE and chance <= ERROR_RATE / candidates,
    )
    if same_weights and np.array_equal(first, second):
        outcome = Outcome.EQUIVALENT
        reason = f"The same weights give each task the same {metric}."
        judgement = Judgement(judgement.loss, 0.0, Standing.WITHIN_MARGIN, None)
    comparison = Comparison(outcome, reason, metric, margin, metrics, flipped, judgement)
    if floor := _floor(comparison, pass_rates, is_loss=is_loss):
        comparison = _undecided_at(floor, comparison)
    if comparison.judgement.standing is Standing.WORSE:
        return comparison
    for name in filter(metrics.__contains__, guards):
        moved = metrics[name].difference
        least_loss = moved.low if name in losses else -moved.high
        if least_loss > margin and _chance(pairs[name]) <= ERROR_RATE:
            return _fail_guard(name, comparison)
    return comparison


def require_choices(metric: str, measured: Collection[str], margin: float) -> None:
    if not 0 < margin < 1:
        raise BadRequestError(f"`margin` must be above 0 and below 1, not {margin}")
    if metric not in measured:
        raise BadRequestError(
            f"{metric[:80]!r} cannot decide this comparison. Choose a metric that both runs "
            f"measure alike for each task: {', '.join(measured) or 'none'}"
        )


def paired_difference(pairs: Sequence[Pair], span: float = 1) -> Difference:
    first, second, weights = _columns(pairs)
    before, after = (weighted_estimate(scores, weights).value for scores in (first, second))
    if np.all(weights == 1):
        change = estimate(second - first, -span, span, [pair.operations for pair in pairs])
    else:
        change = weighted_estimate(second - first, weights, floor=-1)
    return Difference(before, after, change)


def flips(
    before: Mapping[str, float], after: Mapping[str, float], start: StrEnum | None = None
) -> list[Flip]:
    return [
        Flip(task_id, start, before[task_id], after[task_id])
        for task_id in sorted(before.keys() & after.keys())
        if round(abs(before[task_id] - after[task_id]), 9) >= 0.5
    ]


def _columns(pairs: Sequence[Pair]) -> Vector:
    """Returns the first scores, the second scores and the weights."""
    return np.array([pair[:3] for pair in pairs], dtype=np.float64).T


def _chance(pairs: Sequence[Pair]) -> float:
    """Returns the chance of so large a change between two runs that are equally good."""
    first, second, weights = _columns(pairs)
    return sign_flip_chance((second - first) * weights)


def _floor(comparison: Comparison, pass_rates: Sequence[str], *, is_loss: bool) -> str:
    """Says why the first run has next to nothing to lose, or returns "" if it has enough."""
    scores = {name: each.first for name, each in comparison.metrics.items()}
    name = comparison.metric
    least = min(2 * comparison.margin, _LEAST_TO_LOSE)
    left_to_lose = 1 - scores[name] if is_loss else scores[name]
    # A program that fails can still agree on some tests, so drift alone can hide the floor.
    measured = [rate for rate in pass_rates if rate in scores]
    if left_to_lose >= least and measured:
        name = max(measured, key=scores.__getitem__)
        left_to_lose = scores[name]
    if left_to_lose >= least:
        return ""
    return (
        f"The baseline's {name} is {scores[name]:.2f}, so a model that always fails would be "
        "nearly as good. Use easier tasks or fewer cycles."
    )


def _undecided_at(floor: str, comparison: Comparison) -> Comparison:
    """Takes back a finding that the runs are alike. One that they differ stands."""
    if comparison.outcome in (Outcome.EQUIVALENT, Outcome.INCONCLUSIVE):
        comparison = replace(comparison, outcome=Outcome.INCONCLUSIVE, reason=floor)
    judgement = replace(comparison.judgement, tasks_needed=None)
    if judgement.standing is Standing.WITHIN_MARGIN:
        judgement = replace(judgement, standing=Standing.UNDECIDED)
    return replace(comparison, judgement=judgement, floor=floor)


def _fail_guard(guard: str, comparison: Comparison) -> Comparison:
    found = comparison.metrics[guard]
    reason = (
        f"{guard} goes from {found.first:.2f} to {found.second:.2f}, a change of "
        f"{found.difference}. That is worse by more than the margin of {comparison.margin:g}."
    )
    judgement = replace(comparison.judgement, standing=Standing.WORSE, tasks_needed=None)
    return replace(
        comparison, outcome=Outcome.WORSE, reason=reason, judgement=judgement, failed_guard=guard
    )


def _outcome(change: Estimate, chance: float, margin: float, is_loss: bool) -> tuple[Outcome, str]:
    if -margin < change.low and change.high < margin:
        return Outcome.EQUIVALENT, f"which is within the margin of {margin:g}"
    # The interval alone overstates the evidence when only a few tasks change.
    if (change.low > 0 or change.high < 0) and chance <= 0.05:
        worse = (change.low > 0) == is_loss
        return Outcome.WORSE if worse else Outcome.BETTER, "which is more than chance"
    return Outcome.INCONCLUSIVE, f"which may be chance, or more than the margin of {margin:g}"
