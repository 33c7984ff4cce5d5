"""Says whether the tasks on which a model answers worse from code are those that drift."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from scipy.stats import rankdata

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate, joint_estimate

_FEWEST_TASKS = 20


class Drifted(NamedTuple):
    """A drifted task is one that was both probed and run through the cycle."""

    group: int
    gap: float
    drift: float


def measure_gap(given_text: Sequence[float], given_code: Sequence[float], right: int) -> float:
    """Returns how much likelier the right output is from the text than from the code, in nats.

    Each likelihood is normalised over the four outputs on offer.
    """
    return float(log_softmax(given_text)[right] - log_softmax(given_code)[right])


def describe_gap_and_drift(tasks: Sequence[Drifted]) -> str:
    if len(tasks) < _FEWEST_TASKS:
        return (
            f"Whether the gap predicts drift takes {_FEWEST_TASKS} tasks that were probed for "
            f"answers and also run from code, and there are {len(tasks)}. Give the probe's run "
            "file to `driftloop run` as its tasks."
        )
    if (found := rank_correlation(tasks)) is None:
        return "Every task has the same drift or the same gap, so there is nothing to predict."
    says = "does not clearly predict which tasks drift"
    if found.low > 0 or found.high < 0:
        says = f"goes with {'more' if found.low > 0 else 'less'} drift"
    return f"A larger answer gap {says}: Spearman's correlation is {found} over {len(tasks)} tasks."


def rank_correlation(tasks: Sequence[Drifted]) -> Estimate | None:
    """Estimates Spearman's correlation of gap and drift, or returns None if either is constant.

    Its interval resamples whole groups.
    """
    groups, *columns = zip(*tasks, strict=True)
    if any(len(set(column)) == 1 for column in columns):
        return None
    gaps, drifts = (rankdata(column) / len(tasks) for column in columns)
    sums = defaultdict[int, Vector](lambda: np.zeros(6))
    for group, gap, drift in zip(groups, gaps, drifts, strict=True):
        sums[group] += _moments(gap, drift)
    corners = [_moments(gap, drift) for gap in (0, 1) for drift in (0, 1)]
    found = joint_estimate([*sums.values()], corners, _correlation)
    return replace(found, count=len(tasks)) if found else None


def _moments(x: float, y: float) -> Vector:
    return np.array([1, x, y, x * x, y * y, x * y])


def _correlation(n: Vector, x: Vector, y: Vector, xx: Vector, yy: Vector, xy: Vector) -> Vector:
    correlation: Vector = (n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y))
    return correlation
