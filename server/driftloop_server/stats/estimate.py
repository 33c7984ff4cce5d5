"""Estimates means over tasks, with 95% intervals from a Bayesian bootstrap.

Each resample weighs the tasks at random, together with one more task that is spread over the ends
of the scale. Without it, 8 passes in 8 would get the interval [1, 1]. With it, pass-or-fail scores
get exactly the Jeffreys interval. Where tasks share operations, the interval is then widened.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import scipy  # it imports a submodule when that is first used, which keeps commands quick
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.shared_operations import Operations, estimate_spread

_RESAMPLES = 4000
_BLOCK = 128
_threads = ThreadpoolController()


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:z.2f} [{self.low:z.2f}, {self.high:z.2f}]"


def estimates(
    scores: ArrayLike,
    floor: float = 0.0,
    ceiling: float = 1.0,
    operations: Operations = (),
    confidence: float = 0.95,
) -> list[Estimate]:
    """Estimates the mean of each column of `scores`, which has one row for each task.

    NaN is a score that was not measured. The list ends before the first column of only NaN.
    """
    # Sorted, so that the same scores get the same interval whichever tasks they belong to.
    table = np.sort(np.asarray(scores, dtype=np.float64), axis=0)
    measured = ~np.isnan(table)
    columns = int(np.logical_and.accumulate(measured.any(axis=0)).sum())
    table = np.nan_to_num(table[:, :columns])
    measured = measured[:, :columns]
    ends = np.array([[floor] * columns + [1] * columns, [ceiling] * columns + [1] * columns])
    sums = _weighted_sums(np.hstack([table, measured]), ends)
    counts = measured.sum(axis=0)
    # Summed exactly, or the order of a sum could show one mean as both 0.68 and 0.69.
    values = np.array(list(map(math.fsum, table.T))) / counts
    found = _with_intervals(values, sums[:columns] / sums[columns:], counts, confidence)
    if not any(operations):
        return found
    by_column = zip(found, np.asarray(scores, dtype=np.float64).T, strict=False)
    return [
        _widened(each, column, operations, floor, ceiling, confidence) for each, column in by_column
    ]


def estimate(
    scores: ArrayLike,
    floor: float = 0.0,
    ceiling: float = 1.0,
    operations: Operations = (),
    confidence: float = 0.95,
) -> Estimate:
    return estimates(np.reshape(scores, (-1, 1)), floor, ceiling, operations, confidence)[0]


def weighted_estimate(scores: ArrayLike, weights: ArrayLike, floor: float = 0.0) -> Estimate:
    """Estimates the mean of tasks that each stand for several questions and are resampled whole."""
    shares = np.array(weights, dtype=np.float64)
    # The extra task weighs as much as those that decide the mean, however few they are.
    shares /= np.average(shares, weights=shares)
    if np.all(shares == shares[0]):
        return estimate(scores, floor)
    rows = np.column_stack([shares * np.asarray(scores), shares])
    result = joint_estimate(rows, [[floor, 1.0], [1.0, 1.0]], np.divide)
    assert result is not None
    return result


def rate_estimate(
    totals: ArrayLike, counts: ArrayLike, ceiling: float = math.inf, operations: Operations = ()
) -> Estimate:
    """Estimates a mean over tokens, from each task's total and its count of tokens.

    A task that is wrong at every token is no likely one, so the extra task is only as extreme as
    the others. Under a `ceiling` it may have one wrong token more.
    """
    table = np.column_stack([totals, counts]).astype(np.float64)
    rates = table[:, 0] / table[:, 1]
    tokens = table[:, 1].mean()
    value = math.fsum(table[:, 0]) / math.fsum(table[:, 1])
    unit = value or 1.0  # intervals are rounded, and a divergence can be tiny
    wrong_tokens_more = 1 if math.isfinite(ceiling) else 0
    lowest = max(0, rates.min() * tokens - wrong_tokens_more)
    ends = [[lowest / unit, tokens], [rates.max() * tokens / unit, tokens]]
    found = joint_estimate(table / [unit, 1], ends, np.divide)
    assert found is not None
    tasks = found.count
    if tasks > 1:  # a bootstrap alone is too narrow for a dozen tasks
        wider = (
            scipy.special.stdtrit(tasks - 1, 0.975)
            / scipy.special.ndtri(0.975)
            * math.sqrt((tasks + 1) / (tasks - 1))
        )
        low, high = (found.value + wider * (end - found.value) for end in (found.low, found.high))
        found = replace(found, low=max(0.0, low), high=high)
    if any(operations):
        influences = (table[:, 0] - value * table[:, 1]) / (tokens * unit)
        found = _widened(found, influences, operations, 0, ceiling / unit)
    low, high = min(value, found.low * unit), max(value, found.high * unit)
    return Estimate(value, low, min(ceiling, high), found.count)


def percentile_estimate(values_by_task: Sequence[Sequence[float]], share: float) -> Estimate:
    """Estimates the value that this share of all tokens lie below.

    Its interval is Woodruff's, which is that of the share of tokens above it, read off the values.
    """
    pooled = np.concatenate(values_by_task)
    value = float(np.quantile(pooled, share))
    above = [np.count_nonzero(np.array(values) > value) for values in values_by_task]
    rate = rate_estimate(above, list(map(len, values_by_task)))
    low, high = np.quantile(pooled, np.clip([1 - rate.high, 1 - rate.low], 0, 1))
    return Estimate(value, min(value, float(low)), max(value, float(high)), rate.count)


def joint_estimate(
    scores: ArrayLike, ends: ArrayLike, statistic: Callable[..., Vector]
) -> Estimate | None:
    """Estimates a function of the columns' means, or returns None where it is undefined.

    `ends` holds the most extreme rows that are possible.
    """
    table = np.asarray(scores, dtype=np.float64)
    table = table[np.lexsort(table.T)]
    # A last column of ones sums the weights of each resample.
    with_ones = [np.insert(rows, table.shape[1], 1, axis=1) for rows in (table, ends)]
    *sums, weights = _weighted_sums(*with_ones)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = statistic(*table.mean(axis=0))
        resampled = statistic(*(column / weights for column in sums))
    return _with_intervals([value], [resampled], [len(table)])[0] if np.isfinite(value) else None


def _widened(
    found: Estimate,
    scores: Vector,
    operations: Operations,
    floor: float,
    ceiling: float,
    confidence: float = 0.95,
) -> Estimate:
    measured = ~np.isnan(scores)
    with _threads.limit(limits=1, user_api="blas"):
        reach = estimate_spread(
            scores[measured], [*compress(operations, measured)], confidence
        ).reach
    if not reach:
        return found
    low = round(found.value - math.hypot(found.value - found.low, reach), 6)
    high = round(found.value + math.hypot(found.high - found.value, reach), 6)
    return replace(found, low=max(floor, low), high=min(ceiling, high))


def _with_intervals(
    values: Iterable[Any], resampled: ArrayLike, counts: Iterable[int], confidence: float = 0.95
) -> list[Estimate]:
    tail = round(_RESAMPLES * (1 - confidence) / 2)
    lows, highs = np.sort(resampled)[:, [tail, -1 - tail]].round(6).T
    return [
        Estimate(float(value), float(min(low, value)), float(max(high, value)), int(count))
        for value, low, high, count in zip(values, lows, highs, counts, strict=True)
    ]


def _weighted_sums(table: Vector, ends: Vector) -> Vector:
    """Returns a row for each column of `table`, with its weighted sum in each resample."""
    # These products are small, and BLAS's threads would spin on the cores that llama.cpp is using.
    with _threads.limit(limits=1, user_api="blas"):
        sums = ends.T @ _end_weights(len(ends))
        for first in range(0, len(table), _BLOCK):
            rows = table[first : first + _BLOCK]
            sums += rows.T @ _task_weights(first)[: len(rows)]
    return sums


@lru_cache(maxsize=8)
def _task_weights(first: int) -> Vector:
    return np.random.default_rng([0, first]).standard_exponential((_BLOCK, _RESAMPLES))


@lru_cache
def _end_weights(count: int) -> Vector:
    return np.random.default_rng([1, count]).standard_gamma(1 / count, (count, _RESAMPLES))
