"""Loads a model on a thread when it is first asked for."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar

from driftloop_server.core.errors import ModelLoadError, ServiceError


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T")
C = TypeVar("C", bound=Closable)


class OnDemand(Generic[T]):
    """Loads a value at its first use.

    A load that failed is tried again by the next caller. `thread` keeps loads in order.
    """

    def __init__(self, name: str, load: Callable[[], T], thread: ThreadPoolExecutor) -> None:
        self.name = name
        self._load = load
        self._thread = thread
        self.loaded: T | None = None
        self._unloading: Future[None] | None = None

    async def get(self) -> T:
        settled = self._unloading is None or self._unloading.done()
        if settled and self.loaded is not None:
            return self.loaded
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._get)

    def unload(self: "OnDemand[C]") -> None:
        """Unloads the value, after any load that is under way and before any later one."""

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
