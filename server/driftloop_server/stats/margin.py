"""Decides whether a candidate loses less than a margin, allowing for the number of candidates."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import scipy

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate, upper_bound
from driftloop_server.stats.shared_operations import Operations, estimate_spread

ERROR_RATE = 0.05  # for all candidates together
_POWER = 0.8
_MOST_TASKS = 1_000_000


class Standing(StrEnum):
    WITHIN_MARGIN = "within the margin"
    WORSE = "worse"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Judgement:
    """A judgement holds the fields of Candidate in candidate.proto that the rule decides."""

    loss: Estimate
    loss_at_most: float
    standing: Standing
    tasks_needed: int | None


@dataclass(frozen=True)
class Losses:
    """These say how much worse the candidate is on each task, which is at most `most`."""

    scores: Vector
    weights: Vector
    operations: Operations
    most: float


def judged(
    losses: Losses, loss: Estimate, *, margin: float, candidates: int, is_worse: bool
) -> Judgement:
    """`loss` is the mean of the losses, and `is_worse` says that it is more than chance."""
    chance = ERROR_RATE / candidates
    reach = (
        estimate_spread(losses.scores, losses.operations).reach
        * scipy.special.ndtri(chance)
        / scipy.special.ndtri(0.025)
    )
    alone = upper_bound(losses.scores, losses.weights, losses.most, chance)
    bound = min(losses.most, loss.value + math.hypot(max(0, alone - loss.value), reach))
    if bound < margin:
        return Judgement(loss, bound, Standing.WITHIN_MARGIN, None)
    standing = Standing.WORSE if is_worse else Standing.UNDECIDED
    if loss.value < margin:
        # A candidate that seems better is taken to be as good, since that is what is likely.
        needed = _tasks_to_resolve(margin - max(0, loss.value), losses, chance, reach)
    else:
        needed = None if is_worse else _tasks_to_resolve(loss.value, losses, chance / 2, reach)
    return Judgement(loss, bound, standing, needed)


def _tasks_to_resolve(gap: float, losses: Losses, chance: float, reach: float) -> int | None:
    """Returns how many tasks would, four times in five, bring the bound within `gap` of the mean.

    More tasks of the same operations do nothing for `reach`.
    """
    count = len(losses.scores)
    # Few tasks may show no change at all, so one more is taken to change as much as it can.
    variance = (count * np.var(losses.scores) + losses.most**2) / (count + 1)
    while count <= _MOST_TASKS:
        count = _rounded_up(1.05 * count + 1)
        error = math.sqrt(variance / count)
        width = math.hypot(losses.most / count - scipy.special.ndtri(chance) * error, reach)
        if width + scipy.special.ndtri(_POWER) * error < gap:
            return count
    return None


def _rounded_up(count: float) -> int:
    step: int = 10 ** max(1, int(math.log10(count)) - 1)
    return step * math.ceil(count / step)
