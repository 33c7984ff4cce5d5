"""Lets the model choose how a begun reply ends, among the endings that `endings.py` finds."""

import math

import numpy as np

from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.endings import Endings, TokenPath
from driftloop_server.models.llama.sampler import Sampler, log_chances

_NEGLIGIBLE = 7.0  # nats below the likeliest ending, which is about one draw in a thousand


class EndingSearch:
    """This weighs whole endings, and so may go back from a token that it tried.

    Choosing token by token would not do. A model that prefers `)`, to go on with ` ->`, would
    then be held to whatever rare token spells the colon after it.
    """

    def __init__(self, endings: Endings, sampler: Sampler, temperature: float) -> None:
        self._endings = endings
        self._sampler = sampler
        self._slack = _NEGLIGIBLE * temperature
        self._unfinished: dict[TokenPath, float] = {(): 0.0}
        self._finished: dict[TokenPath, float] = {}
        self.path: TokenPath = ()

    def advance(self, logits: Logits) -> bytes | None:
        """Takes the logits that follow `path`, and moves `path` to the next place to look.

        Once it has chosen an ending, it returns the bytes by which that passes the text.
        """
        so_far = self._unfinished.pop(self.path)
        following = self._endings.children[self.path]
        for token, chance in zip(following, log_chances(logits, following).tolist(), strict=True):
            path = (*self.path, token)
            found = self._finished if path in self._endings.beyond else self._unfinished
            found[path] = so_far + chance
        best = max(self._finished.values(), default=-math.inf)
        likeliest = max(self._unfinished, key=self._unfinished.__getitem__, default=None)
        if likeliest and (self._unfinished[likeliest] > best - self._slack or not self._finished):
            self.path = likeliest
            return None
        chances = np.fromiter(self._finished.values(), np.float32)
        self.path = list(self._finished)[self._sampler.choose(chances)]
        return self._endings.beyond[self.path]
