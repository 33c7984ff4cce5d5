"""Measures how two runs differ, from scores that are paired by task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate, estimate, weighted_estimate
from driftloop_server.stats.rule import Evidence, Losses


class Pair(NamedTuple):
    first: float
    second: float
    weight: float = 1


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
    copied: bool = False


@dataclass(frozen=True)
class Comparison:
    """A comparison says how a second run differs from a first, before the rule judges it.

    Attributes:
        metric: The one of `metrics` that decides.
        is_loss: More of that metric is worse.
    """

    metric: str
    metrics: Mapping[str, Difference]
    flipped: Sequence[Flip]
    evidence: Evidence
    is_loss: bool = False

    @property
    def loss(self) -> Estimate:
        change = self.metrics[self.metric].difference
        if self.is_loss:
            return change
        return Estimate(-change.value, -change.high, -change.low, change.count)


def paired_difference(pairs: Sequence[Pair], span: float = 1) -> Difference:
    """`span` is the width of the scores' scale."""
    first, second, weights = _columns(pairs)
    before, after = (float(np.average(scores, weights=weights)) for scores in (first, second))
    if np.all(weights == 1):
        change = estimate(second - first, -span, span)
    else:
        change = weighted_estimate(second - first, weights, floor=-1)
    return Difference(before, after, change)


def paired_losses(pairs: Sequence[Pair], span: float = 1, *, is_loss: bool = False) -> Losses:
    first, second, weights = _columns(pairs)
    return Losses(second - first if is_loss else first - second, weights, span)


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
    return np.array(pairs, dtype=np.float64).T
