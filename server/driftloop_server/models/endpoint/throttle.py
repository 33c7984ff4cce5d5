"""Keeps requests within an endpoint's rate limit, by pausing and by keeping fewer of them open."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0


class Throttle:
    """A rate limit pauses every request and halves the number that may be open.

    That number grows by one again with each round of successes, up to `most`.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self.width = float(most)
        self._open = 0
        self._changed = asyncio.Condition()
        self._resume_at = 0.0
        self._pauses = 0
        self._limited_since: float | None = None

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while True:
            await asyncio.sleep(max(0, self._resume_at - _now()))
            async with self._changed:
                await self._changed.wait_for(lambda: self._open < int(self.width))
                if _now() >= self._resume_at:
                    self._open += 1
                    break
        try:
            yield
        finally:
            self._open -= 1
            async with self._changed:
                self._changed.notify_all()

    def succeeded(self) -> None:
        self.width = min(self._most, self.width + 1 / self.width)
        self._limited_since = None
        self._pauses = 0

    def limited(self, retry_after: float | None, patience: float) -> float | None:
        """Notes a rate limit, and returns the length of the pause that it starts, or else 0.

        It returns None, and starts no pause, if that would end over `patience` seconds after the
        first limit since a success.
        """
        now = _now()
        if self._limited_since is None or now - self._resume_at > _LONGEST_PAUSE:
            self._limited_since = now
            self._pauses = 0
        backoff = min(_FIRST_PAUSE * 2 ** min(self._pauses, 16), _LONGEST_PAUSE)
        # An endpoint that keeps asking for no wait at all must not be hammered.
        pause = backoff * random.uniform(1, 1.25) if retry_after is None else retry_after
        pause = max(pause, backoff / 100)
        if now + pause - self._limited_since > patience:
            return None
        if now < self._resume_at:  # requests that were open together count as one limit
            self._resume_at = max(self._resume_at, now + (retry_after or 0))
            return 0.0
        self.width = max(1.0, self.width / 2)
        self._resume_at = now + pause
        self._pauses += 1
        return pause


def _now() -> float:
    return asyncio.get_running_loop().time()
