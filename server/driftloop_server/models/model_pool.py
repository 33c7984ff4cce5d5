"""Limits how many models are in memory, and unloads idle ones to make room."""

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
        """Keeps the models loaded. It unloads idle ones for room, and waits if too few are idle."""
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
            idle = [model for model, users in self._users.items() if not users]
            idle.sort(key=lambda model: model.loaded is not None)  # first those that failed to load
            for model in idle[: max(0, len(self._users) - self._most)]:
                del self._users[model]
                model.unload()
            yield [await model.get() for model in wanted]
        finally:
            self._count(distinct, -1)
            self._released.set()  # wakes those who wait now
            self._released.clear()

    def _count(self, used: set[OnDemand[C]], change: int) -> None:
        for model in used:
            self._users[model] = self._users.pop(model, 0) + change
