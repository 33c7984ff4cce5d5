"""Chooses the next token. llama.cpp's sampler is not used, as its defaults add top-k and min-p."""

from collections.abc import Sequence

import numpy as np

from driftloop_server.core.backend import Sampling
from driftloop_server.core.protocols import Vector
from driftloop_server.models.llama.context import Logits


class Sampler:
    """Samples for one sequence, with its own generator, so that others cannot change its draws."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._random = np.random.default_rng(sampling.seed)

    def choose(self, logits: Logits) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise FloatingPointError("the model's logits are not finite")
        if self._sampling.greedy:
            return best
        weights = np.exp((logits - logits[best]).astype(np.float64) / self._sampling.temperature)
        if self._sampling.top_p < 1:
            descending = np.sort(weights)[::-1]
            mass = descending.cumsum()
            weights[weights < descending[mass.searchsorted(self._sampling.top_p * mass[-1])]] = 0
        mass = weights.cumsum()
        return int(mass.searchsorted(self._random.random() * mass[-1], side="right"))


def log_chances(logits: Logits, tokens: Sequence[int]) -> Vector:
    """Returns the log-probability of each of those tokens."""
    best = logits.max()
    whole = best + np.log(np.exp(logits - best).sum(), dtype=np.float64)
    chances: Vector = logits[list(tokens)].astype(np.float64) - whole
    return chances
