"""A scripted model that can be probed."""

import zlib

import numpy as np


class Knowing:
    """Adds 10 to the right candidate if the function is shown in a modality that it `reads`."""

    def __init__(self, groups, reads, liking=lambda _: 0):
        self._liking = liking
        self._right = {
            getattr(item.task, modality): {item.output, item.task.text, item.task.code}
            for group in groups
            for item in group.items
            for modality in reads
        }

    async def log_likelihoods(self, passages):
        return np.array(
            [self._liking(passage[1]) + 10 * self._is_right(*passage) - 20 for passage in passages]
        )

    async def hidden_states(self, passages):
        seeds = (zlib.crc32(passage.continuation.encode()) for passage in passages)
        return np.array([np.random.default_rng(seed).standard_normal((2, 8)) for seed in seeds])

    def _is_right(self, context, continuation):
        return continuation.strip() in self._right.get(context.split("\n\n")[1], ())
