"""Runs an experiment's jobs together, and lets those in flight finish when the run must stop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import ParamSpec, TypeVar

from driftloop_server.experiments.budget import StoppedError

P = ParamSpec("P")
T = TypeVar("T")


class Jobs:
    """Once a job has raised StoppedError, `have_stopped` is set, and no more need be started."""

    def __init__(self, group: asyncio.TaskGroup, most: int) -> None:
        self.group, self._places, self.have_stopped = group, asyncio.Semaphore(most), False

    async def start(
        self, job: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T | None]:
        """Waits for a free place and starts the job there. Its result is None if it is stopped."""

        async def run() -> T | None:
            try:
                return await job(*args, **kwargs)
            except StoppedError:
                self.have_stopped = True
                return None

        await self._places.acquire()
        running = self.group.create_task(run())
        running.add_done_callback(lambda _: self._places.release())
        return running


@asynccontextmanager
async def running_jobs(most: int) -> AsyncIterator[Jobs]:
    """Runs up to `most` jobs at once. It waits for all, and raises StoppedError if one did."""
    async with asyncio.TaskGroup() as group:
        yield (jobs := Jobs(group, most))
    if jobs.have_stopped:
        raise StoppedError
