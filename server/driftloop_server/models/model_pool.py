"""Keeps at most so many models in memory, and gives each model that is wanted its turn."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Generic

import structlog

from driftloop_server.core.errors import BadRequestError
from driftloop_server.models.on_demand import C, OnDemand

# While another model waits, a busy one stays this long, or ten times as long as it took to load.
_SHORTEST_TURN_SECONDS = 5.0
_TURN_FACTOR = 10
_IDLE_SECONDS = 2.0  # after this, a call that asks for nothing is taken to have stalled

log = structlog.get_logger()


@dataclass
class _Residence:
    leases: int = 0
    last_used: float = 0.0
    turn_ends: float = math.inf


class ModelPool(Generic[C]):
    """A call leases a model for one reply at a time, so no call can hold a place for ever."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._resident: dict[OnDemand[C], _Residence] = {}
        self._calls = Counter[OnDemand[C]]()
        self._waiting = Counter[OnDemand[C]]()  # longest waiting first
        self._leaving: OnDemand[C] | None = None
        self._changed = asyncio.Event()

    @contextmanager
    def wanted(self, *models: OnDemand[C]) -> Iterator[None]:
        """Marks models as a running call's, so that others are unloaded before them."""
        distinct = Counter(set(models))
        if len(distinct) > self._most:
            raise BadRequestError(
                f"this needs {len(distinct)} models at once, and the server holds {self._most}. "
                "Raise its --max-loaded"
            )
        self._calls += distinct
        try:
            yield
        finally:
            self._calls -= distinct
            self._wake()

    def release(self, model: OnDemand[C]) -> None:
        """Unloads a model at once, unless a call wants it or it is about to leave anyway."""
        if self.is_open(model) and not (self._calls[model] or self._resident[model].leases):
            del self._resident[model]
            model.unload()
            self._wake()

    def is_open(self, model: OnDemand[C]) -> bool:
        """Says whether a lease would be given at once."""
        return model in self._resident and model is not self._leaving

    @asynccontextmanager
    async def lease(self, model: OnDemand[C], *, counts_as_use: bool = True) -> AsyncIterator[C]:
        """Yields the loaded model, after waiting for its turn if it is not in memory."""
        if not self.is_open(model):
            await self._wait_for_a_place(model)
        residence = self._resident[model]
        began = time.monotonic()
        residence.leases += 1
        try:
            loaded = await model.get()
            if residence.turn_ends == math.inf:
                now = time.monotonic()
                residence.turn_ends = now + max(
                    _SHORTEST_TURN_SECONDS, _TURN_FACTOR * (now - began)
                )
            yield loaded
        finally:
            residence.leases -= 1
            if counts_as_use:
                residence.last_used = time.monotonic()
            self._wake()

    async def _wait_for_a_place(self, model: OnDemand[C]) -> None:
        self._waiting[model] += 1
        try:
            while not self.is_open(model):
                is_next = model is next(each for each in self._waiting if not self.is_open(each))
                seconds = self._make_room(model) if is_next else None
                if not self.is_open(model):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._changed.wait(), seconds)
        finally:
            was_next = model is next((m for m in self._waiting if not self.is_open(m)), None)
            self._waiting -= Counter([model])
            if was_next and model not in self._waiting:  # nobody needs the room any more
                self._leaving = None
            self._wake()

    def _make_room(self, model: OnDemand[C]) -> float | None:
        """Gives the model a place if it can, or returns the seconds after which to try again."""
        if len(self._resident) == self._most:
            leaving = self._leaving or min(self._resident, key=self._order_of_leaving)
            left = self._free_at(leaving) - time.monotonic()
            if not self._leaving and left > 0:
                return min(left, _IDLE_SECONDS)
            self._leaving = leaving
            if self._resident[leaving].leases:  # a leaving model gets no new lease, so these end
                return None
            if self._calls[leaving]:
                log.info("a model in use makes way", leaving=leaving.name, coming=model.name)
            del self._resident[leaving]
            leaving.unload()
        self._resident[model] = _Residence()
        self._leaving = None
        return None

    def _order_of_leaving(self, model: OnDemand[C]) -> tuple[float, bool, float]:
        return self._free_at(model), model.loaded is not None, self._resident[model].last_used

    def _free_at(self, model: OnDemand[C]) -> float:
        residence = self._resident[model]
        if not self._calls[model]:
            return 0.0
        idle_at = math.inf if residence.leases else residence.last_used + _IDLE_SECONDS
        return min(residence.turn_ends, idle_at)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
