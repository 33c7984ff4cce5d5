"""Computes the unbiased pass@k of Chen et al. (2021)."""

import math
from collections.abc import Iterable, Sequence

from driftloop_server.stats.estimate import Estimate, estimates


def pass_at_k(tasks: Sequence[Sequence[bool]], ks: Iterable[int]) -> dict[str, Estimate]:
    """Estimates pass@k for each k, given each task as the verdicts of its samples.

    A k is left out if some task has fewer samples than that.
    """
    possible = [k for k in ks if tasks and k <= min(map(len, tasks))]
    if not possible:
        return {}
    scores = [[chance_of_a_pass(len(task), sum(task), k) for k in possible] for task in tasks]
    return dict(zip((f"pass_at_{k}" for k in possible), estimates(scores), strict=True))


def chance_of_a_pass(samples: int, passes: int, k: int) -> float:
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)
