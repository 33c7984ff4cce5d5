"""Keeps at most so many models in memory, and unloads idle ones to make room."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Generic

import structlog

from driftloop_server.core.errors import BadRequestError
from driftloop_server.models.on_demand import C, OnDemand

log = structlog.get_logger()


class ModelPool(Generic[C]):
    def __init__(self, most: int) -> None:
        self._most = most
        self._users: dict[OnDemand[C], int] = {}  # of those loaded, longest unused first
        self._released = asyncio.Event()

    @asynccontextmanager
    async def holding(self, *wanted: OnDemand[C]) -> AsyncIterator[list[C]]:
        """Unloads idle ones to make room, and waits while too few are idle."""
        if len(distinct := set(wanted)) > self._most:
            raise BadRequestError(
                f"this needs {len(distinct)} models at once, and the server holds {self._most}. "
                "Raise its --max-loaded"
            )
        while len(distinct.union(filter(self._users.get, self._users))) > self._most:
            log.info("waiting for a model to fall idle")
            await self._released.wait()
        self._count(distinct, +1)
        try:
            idle = [own for own, users in self._users.items() if not users]
            idle.sort(key=lambda own: own.loaded is not None)  # first those that failed to load
            for own in idle[: max(0, len(self._users) - self._most)]:
                del self._users[own]
                own.unload()
            yield [await own.get() for own in wanted]
        finally:
            self._count(distinct, -1)
            self._released.set()  # wakes those who wait now
            self._released.clear()

    def _count(self, used: set[OnDemand[C]], change: int) -> None:
        for own in used:
            self._users[own] = self._users.pop(own, 0) + change
