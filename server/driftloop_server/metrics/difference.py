"""Decides whether a second run is worse than a first, from scores that are paired by task."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from driftloop_server.core.errors import BadRequestError
from driftloop_server.metrics.estimate import (
    Estimate,
    estimate,
    sign_flip_chance,
    weighted_estimate,
)
from driftloop_server.metrics.margin import ERROR_RATE, Judgement, Losses, Standing, judged

DEFAULT_MARGIN = 0.05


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

    It mirrors CompareRunsResponse in metric.proto, but for `judgement`.
    """

    outcome: Outcome
    reason: str
    metric: str
    margin: float
    metrics: Mapping[str, Difference]
    flipped: Sequence[Flip]
    judgement: Judgement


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
) -> Comparison:
    """Decides on `metric` whether the second run is worse, better or equivalent, if that is clear.

    `losses` names the metrics in which more is worse. `spans` has the width of each scale that is
    not 1. The comparison's judgement allows for the number of `candidates`.
    """
    require_choices(metric, pairs, margin)
    metrics = {
        name: difference_of(both, (spans or {}).get(name, 1)) for name, both in pairs.items()
    }
    change = metrics[metric].difference
    found = f"{metric} goes from {metrics[metric].first:.2f} to {metrics[metric].second:.2f}"
    first, second, weights = np.array([pair[:3] for pair in pairs[metric]], dtype=np.float64).T
    chance, is_loss = sign_flip_chance((second - first) * weights), metric in losses
    outcome, why = _outcome(change, chance, margin, is_loss=is_loss)
    reason = f"{found}, a change of {change}, {why}."
    operations, most = [pair.operations for pair in pairs[metric]], (spans or {}).get(metric, 1)
    judgement = judged(
        Losses((second - first) * (1 if is_loss else -1), weights, operations, most),
        change if is_loss else Estimate(-change.value, -change.high, -change.low, change.count),
        margin=margin,
        candidates=candidates,
        is_worse=outcome is Outcome.WORSE and chance <= ERROR_RATE / candidates,
    )
    if same_weights and np.array_equal(first, second):
        outcome, reason = Outcome.EQUIVALENT, f"The same weights give each task the same {metric}."
        judgement = Judgement(judgement.loss, 0.0, Standing.WITHIN_MARGIN, None)
    return Comparison(outcome, reason, metric, margin, metrics, flipped, judgement)


def require_choices(metric: str, measured: Collection[str], margin: float) -> None:
    if not 0 < margin < 1:
        raise BadRequestError(f"`margin` must be above 0 and below 1, not {margin}")
    if metric not in measured:
        raise BadRequestError(
            f"{metric[:80]!r} cannot decide this comparison. Choose a metric that both runs "
            f"measure alike for each task: {', '.join(measured) or 'none'}"
        )


def difference_of(pairs: Sequence[Pair], span: float = 1) -> Difference:
    first, second, weights = np.array([pair[:3] for pair in pairs], dtype=np.float64).T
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


def _outcome(change: Estimate, chance: float, margin: float, is_loss: bool) -> tuple[Outcome, str]:
    if -margin < change.low and change.high < margin:
        return Outcome.EQUIVALENT, f"which is within the margin of {margin:g}"
    # The interval alone overstates the evidence when only a few tasks change.
    if (change.low > 0 or change.high < 0) and chance <= 0.05:
        worse = (change.low > 0) == is_loss
        return Outcome.WORSE if worse else Outcome.BETTER, "which is more than chance"
    return Outcome.INCONCLUSIVE, f"which may be chance, or more than the margin of {margin:g}"
