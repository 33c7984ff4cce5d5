"""Things that load when first asked for, and a bound on how many stay loaded."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Generic, Protocol, TypeVar

import structlog

from driftloop_server.errors import BadRequestError, ModelLoadError, ServiceError


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T")
C = TypeVar("C", bound=Closable)

log = structlog.get_logger()


class OnDemand(Generic[T]):
    """A load that failed is tried again by the next caller. `thread` keeps loads in order."""

    def __init__(self, name: str, load: Callable[[], T], thread: ThreadPoolExecutor) -> None:
        self.name, self._load, self._thread = name, load, thread
        self.loaded: T | None = None
        self._unloading: Future[None] | None = None

    async def get(self) -> T:
        settled = self._unloading is None or self._unloading.done()
        if settled and self.loaded is not None:
            return self.loaded
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._get)

    def unload(self: "OnDemand[C]") -> None:
        """After any load that is under way, and before any later one."""

        def close() -> None:
            loaded, self.loaded = self.loaded, None
            if loaded is not None:
                loaded.close()

        self._unloading = self._thread.submit(close)

    def _get(self) -> T:
        if self.loaded is None:
            try:
                self.loaded = self._load()
            except ServiceError:
                raise
            except Exception as error:  # each library has its own way to meet a damaged file
                raise ModelLoadError(f"cannot load {self.name}: {error}") from error
        return self.loaded


class Bound(Generic[C]):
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
