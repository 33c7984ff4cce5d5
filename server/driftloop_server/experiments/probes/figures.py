"""Holds a probe's result, with chance and its baselines. Intervals resample whole groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from driftloop_server.experiments.probes.groups import GROUP_SIZE
from driftloop_server.stats.estimate import Estimate, weighted_estimate


@dataclass(frozen=True)
class Figure:
    """A figure is one result of a probe. Its fields mirror ProbeFigure in probed.proto."""

    name: str
    estimate: Estimate
    chance: float
    baselines: Mapping[str, Estimate] = field(default_factory=dict)
    by_layer: Sequence[Estimate] = ()
    shuffled_by_layer: Sequence[Estimate] = ()
    by_feature: Mapping[str, Estimate] = field(default_factory=dict)


def over_groups(scores: ArrayLike, weights: ArrayLike = 1.0, floor: float = 0.0) -> Estimate:
    """Estimates the mean by resampling groups.

    `scores` has one for each item, group after group.
    """
    table = np.asarray(scores, dtype=np.float64).reshape(-1, GROUP_SIZE)
    shares = np.broadcast_to(weights, table.size).reshape(table.shape)
    means = np.average(table, axis=1, weights=shares)
    return replace(weighted_estimate(means, shares.sum(axis=1), floor), count=table.size)
