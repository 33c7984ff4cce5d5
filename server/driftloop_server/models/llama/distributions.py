"""Keeps a next-token distribution in a few kilobytes, and compares another model's with it.

Unlikely tokens are pooled into one, which can only lower the divergence. docs/sweep.md says by how
much.
"""

import numpy as np
from numpy.typing import NDArray

from driftloop_server.core.protocols import Vector
from driftloop_server.core.traces import Distribution, Divergence
from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.sampler import best_token

_MOST_TOKENS = 1024
_LEAST_LOGIT = -16  # below the best one


def pooled_distribution(logits: Logits) -> Distribution:
    tokens = np.flatnonzero(logits >= logits[best_token(logits)] + _LEAST_LOGIT)
    if len(tokens) > _MOST_TOKENS:
        tokens = np.sort(tokens[np.argpartition(-logits[tokens], _MOST_TOKENS)[:_MOST_TOKENS]])
    kept = tokens[np.argsort(-logits[tokens], kind="stable")].astype(np.int32)
    return Distribution(kept, _pooled(logits, kept))


def compared(baseline: Distribution, logits: Logits) -> Divergence:
    """Returns KL(baseline ‖ candidate) at one token, and whether both prefer the same next one."""
    agrees = best_token(logits) == baseline.tokens[0]
    expected, found = map(_normalized, (baseline.logits, _pooled(logits, baseline.tokens)))
    nats = max(0.0, float(np.sum(np.exp(expected) * (expected - found))))
    return Divergence(1, nats, int(agrees), (nats,))


def _pooled(logits: Logits, tokens: NDArray[np.int32]) -> Logits:
    """Returns the logits of those tokens, and then one for all the others."""
    shifted = (logits - logits.max()).clip(-80, 0)  # so that none is infinite
    weights = np.exp(shifted)
    weights[tokens] = 0
    rest = np.log(max(weights.sum(dtype=np.float64), 1e-35))
    return np.append(shifted[tokens], np.float32(rest))


def _normalized(logits: Logits) -> Vector:
    exact = logits.astype(np.float64)
    log_chances: Vector = exact - np.log(np.exp(exact).sum())
    return log_chances
