"""Chooses the next token. llama.cpp's sampler is not used, as its defaults add top-k and min-p."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from driftloop_server.core.backend import Sampling
from driftloop_server.core.protocols import Vector
from driftloop_server.models.llama.batch import Logits

_BLOCK = 512
_LOWEST = np.float32(-80)  # a lower exponent gives subnormal floats, which are slow


class Sampler:
    """Samples for one sequence, with its own generator, so that others cannot change its draws.

    It never sorts or accumulates the whole vocabulary, which would take milliseconds.
    """

    def __init__(self, sampling: Sampling, suppressed: Sequence[int] = ()) -> None:
        """`suppressed` are the tokens that the model must never write."""
        self._sampling = sampling
        self._suppressed = list(suppressed)
        self._random = np.random.default_rng(sampling.seed)
        self._seen: set[int] = set()
        self._written = Counter[int]()

    def read(self, prompt: Iterable[int]) -> None:
        """Notes tokens that the model did not write, which only the repeat penalty counts."""
        self._seen.update(prompt)

    def next_token(self, logits: Logits) -> int:
        """Chooses from the whole vocabulary, with the penalties for what came before."""
        token = self.choose(self._penalized(logits))
        self._seen.add(token)
        self._written[token] += 1
        return token

    def choose(self, logits: Logits) -> int:
        best = best_token(logits)
        top_p = self._sampling.top_p
        if self._sampling.greedy:
            return best
        weights = _weights(logits, logits[best], self._sampling.temperature)
        if 0 < (top_k := self._sampling.top_k) < logits.size:
            weights *= weights >= np.partition(weights, -top_k, axis=None)[-top_k]
        mass = _running_total(np.einsum("ij->i", weights))
        nucleus = top_p * mass[-1]
        if self._sampling.min_p:
            weights *= weights >= self._sampling.min_p  # the likeliest token weighs 1
            mass = _running_total(np.einsum("ij->i", weights))
        while True:
            token = self._draw(weights, mass)
            weight = weights.flat[token]
            if top_p == 1 or weight == 1 or mass[-1] - weight < nucleus:
                return token
            is_likelier = (weights > weight).view(np.int8)
            mass = _running_total(np.einsum("ij,ij->i", weights, is_likelier))
            if mass[-1] < nucleus:
                return token
            # The token lies outside the nucleus, so the next draw is among the likelier ones.
            weights *= is_likelier

    def _penalized(self, logits: Logits) -> Logits:
        repeat = self._sampling.repeat_penalty
        presence, frequency = self._sampling.presence_penalty, self._sampling.frequency_penalty
        if repeat == 1 and not (presence or frequency or self._suppressed):
            return logits
        logits = logits.copy()  # a trace or a replay also reads them
        if repeat != 1:
            seen = np.fromiter(self._seen, np.intp)
            logits[seen] *= np.where(logits[seen] > 0, 1 / repeat, repeat)
        if presence or frequency:
            written = np.fromiter(self._written, np.intp)
            logits[written] -= presence + frequency * np.fromiter(self._written.values(), float)
        logits[self._suppressed] = -np.inf
        return logits

    def _draw(self, weights: Logits, mass: Vector) -> int:
        """Draws a block by its mass, and then a token in that block."""
        block = int(mass.searchsorted(self._random.random() * mass[-1], side="right"))
        within = _running_total(weights[block])
        place = int(within.searchsorted(self._random.random() * within[-1], side="right"))
        return block * _BLOCK + place


def best_token(logits: Logits) -> int:
    best = int(logits.argmax())
    if not np.isfinite(logits[best]):
        raise FloatingPointError("the model's logits are not finite")
    return best


def log_chances(logits: Logits, tokens: Sequence[int]) -> Vector:
    """Returns the log-probability of each of those tokens."""
    best = logits.max()
    whole = best + np.log(np.exp(logits - best).sum(), dtype=np.float64)
    chances: Vector = logits[list(tokens)].astype(np.float64) - whole
    return chances


def _weights(logits: Logits, highest: np.float32, temperature: float) -> Logits:
    """Returns each token's weight, with a row for each block. Zeros fill the last."""
    weights = np.empty(logits.size + -logits.size % _BLOCK, np.float32)
    weights[logits.size :] = 0
    tokens = np.subtract(logits, highest, out=weights[: logits.size])
    if temperature != 1:
        tokens *= np.float32(min(1 / temperature, 1e30))  # more would overflow
    if tokens.min() < _LOWEST:
        tokens.clip(_LOWEST, np.float32(0), out=tokens)
    np.exp(tokens, out=tokens)
    return weights.reshape(-1, _BLOCK)


def _running_total(weights: Logits) -> Vector:
    return weights.cumsum(dtype=np.float64)
