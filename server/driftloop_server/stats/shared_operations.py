"""Measures how much of a mean over tasks is owed to the few operations that they share.

Each operation is taken to add an effect of its own to every task that has it. The variance of
those effects is estimated by the method of moments, from how alike such tasks score.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from driftloop_server.core.protocols import Vector

Operations = Sequence[tuple[str, ...]]  # those of each task

_MAX_OPERATIONS = 500


class Spread(NamedTuple):
    """A spread says how much scores depend on operations. The default is that they do not.

    Attributes:
        deviation: The standard deviation that operations give a task's score.
        z: How many standard errors its square lies above 0.
        reach: What they add, in quadrature, to each side of the mean's interval.
    """

    deviation: float = 0.0
    z: float = 0.0
    reach: float = 0.0


def estimate_spread(scores: ArrayLike, operations: Operations, confidence: float = 0.95) -> Spread:
    if not any(operations):
        return Spread()
    design = _design(tuple(operations))
    if not design:
        return Spread()
    residuals = np.array(scores, dtype=np.float64)
    residuals -= residuals.mean()
    total = float(residuals @ residuals) / (len(residuals) - 1)
    shared = float(np.square(residuals @ design.shares).sum())
    variance = (shared - design.trace * total) / design.information
    if variance <= 1e-12:
        return Spread()
    z = variance / (total * math.sqrt(2 / design.information))
    quantile = scipy.special.stdtrit(design.freedom, (1 + confidence) / 2)
    reach = quantile * math.sqrt(variance * design.overlap)
    return Spread(math.sqrt(variance), z, float(reach))


class _Design(NamedTuple):
    shares: Vector  # by task and operation, centred
    trace: float
    information: float
    freedom: float  # about the number of operations
    overlap: float  # what their variance adds to that of the mean, beyond independent tasks


@lru_cache(maxsize=4)
def _design(operations: tuple[tuple[str, ...], ...]) -> _Design | None:
    counts = Counter(sorted(name for of_task in operations for name in set(of_task)))
    shared = (name for name, count in counts.most_common(_MAX_OPERATIONS) if count > 1)
    columns = {name: column for column, name in enumerate(shared)}
    tasks = len(operations)
    if not columns:
        return None
    shares = np.zeros((tasks, len(columns)))
    for row, of_task in zip(shares, operations, strict=True):
        row[[columns[name] for name in of_task if name in columns]] = max(1, len(of_task)) ** -0.5
    means = shares.mean(axis=0)
    centred = shares - means
    trace = float(np.square(centred).sum())
    squares = float(np.square(centred.T @ centred).sum())
    information = squares - trace**2 / (tasks - 1)
    overlap = float(means @ means) - trace / (tasks * (tasks - 1))
    if information < 1e-9 or overlap <= 0:
        return None
    return _Design(centred, trace, information, max(2, trace**2 / squares), overlap)
