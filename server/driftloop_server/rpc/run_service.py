"""Implements RunService. No call owns the work that it starts or watches."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from driftloop import messages
from driftloop_server.core.errors import NoStoreError
from driftloop_server.rpc.streams import Context
from driftloop_server.store.folder import measure_files
from driftloop_server.store.run_store import RunStore

_PIECE_BYTES = 1 << 20


class RunService:
    def __init__(self, store: RunStore | None) -> None:
        self._store = store

    @property
    def store(self) -> RunStore:
        if self._store is None:
            raise NoStoreError("this server keeps no runs. Start it with --runs-dir")
        return self._store

    async def StartRun(self, request: messages.StartRunRequest, _: object) -> messages.RunInfo:
        return (await self.store.start(request)).info

    async def ListRuns(self, *_: object) -> messages.ListRunsResponse:
        return messages.ListRunsResponse(runs=self.store.list_runs())

    async def GetRun(self, request: messages.RunRequest, _: object) -> messages.GetRunResponse:
        return await self.store.find(request.run_id).get()

    async def WatchRun(self, request: messages.WatchRunRequest, context: Context) -> None:
        async for event in self.store.find(request.run_id).watch(request.after):
            await context.write(event)

    async def FetchRun(self, request: messages.RunRequest, context: Context) -> None:
        run = self.store.find(request.run_id)
        for path, size in measure_files(run.path, run.info.files).items():
            await context.write(messages.File(name=path.name))
            async with aclosing(read_pieces(path, size)) as pieces:
                async for piece in pieces:
                    await context.write(messages.File(content=piece))

    async def CancelRun(self, request: messages.RunRequest, _: object) -> messages.RunInfo:
        return (await self.store.cancel(request.run_id)).info

    async def ResumeRun(self, request: messages.RunRequest, _: object) -> messages.RunInfo:
        return (await self.store.resume(request.run_id)).info

    async def DeleteRun(self, request: messages.RunRequest, _: object) -> messages.RunInfo:
        return (await self.store.delete(request.run_id)).info


async def read_pieces(path: Path, size: int) -> AsyncGenerator[bytes, None]:
    """Stops at `size`, where a line ends, however the file has grown since."""
    with path.open("rb") as file:
        while piece := await asyncio.to_thread(file.read, min(_PIECE_BYTES, size - file.tell())):
            yield piece
