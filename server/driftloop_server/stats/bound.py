"""Bounds a mean over tasks from above, by Gaffke's method.

The tasks are weighed at random, together with one more that is wholly at the ceiling. For
pass-or-fail scores that is Clopper and Pearson's bound. Unlike the usual interval, it holds when
next to no task has changed.
"""

import math
from collections import Counter

import numpy as np
import scipy

from driftloop_server.core.protocols import Vector

_STEP = 0.0125
_FREQUENCIES = np.exp(np.arange(-16, 16, _STEP))
_MOST_DEVIATIONS = 10  # no bound that is ever asked for lies further above the mean


def upper_bound(scores: Vector, weights: Vector, ceiling: float, chance: float) -> float:
    """Returns a value that the true mean exceeds with at most that chance."""
    # The extra task weighs as much as those that decide the mean, however few they are.
    relative = weights / np.average(weights, weights=weights)
    alike = Counter([*zip(scores.round(3).tolist(), relative.tolist(), strict=True), (ceiling, 1)])
    values, shares = np.array(list(alike), dtype=np.float64).T
    counts = np.array(list(alike.values()), dtype=np.float64)
    total = counts @ shares
    mean = counts @ (shares * values) / total
    deviation = math.sqrt(counts @ np.square(shares * (values - mean))) / total
    if deviation < 1e-9:
        return ceiling

    def excess(bound: float) -> float:
        return _chance_of_a_positive_sum(shares * (values - bound), counts) - chance

    most = min(ceiling, mean + _MOST_DEVIATIONS * deviation)
    return round(float(scipy.optimize.brentq(excess, mean, most, xtol=1e-7)), 6)


def _chance_of_a_positive_sum(factors: Vector, counts: Vector) -> float:
    """Gives each factor, `counts` times over, an exponential weight. This is Imhof's integral.

    Resampling would be too rough for the small chances that a bound needs.
    """
    scaled = np.outer(factors / math.sqrt(counts @ np.square(factors)), _FREQUENCIES)
    angles = np.einsum("i,ij->j", counts, np.arctan(scaled))
    damping = np.einsum("i,ij->j", counts, np.log1p(np.square(scaled))) / 2
    return 0.5 + float(np.sum(np.sin(angles) * np.exp(-damping))) * _STEP / math.pi
