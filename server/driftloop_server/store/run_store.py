"""Holds the detached runs of one server. All that it knows is read from their folders."""

import asyncio
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import structlog

from driftloop import claims, messages
from driftloop.run_file import format_now
from driftloop_server.core.errors import (
    BadFileError,
    BadRequestError,
    ListenError,
    NoRoomError,
    NotTheSameRunError,
    ServiceError,
    UnknownRunError,
)
from driftloop_server.core.settings import Listener
from driftloop_server.experiments import registry
from driftloop_server.experiments.session import Lab
from driftloop_server.store import folder, planning
from driftloop_server.store.detached_run import DetachedRun

_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")

log = structlog.get_logger()


class RunStore:
    """A caller's run id is only ever looked up among those that the store has made."""

    def __init__(self, path: Path, listener: Listener, lab: Lab) -> None:
        self._path, self._lab = path, lab
        self._most_runs, self._most_mebibytes = listener.max_runs, listener.max_runs_mib
        self._places = asyncio.Semaphore(listener.parallel_runs)
        self._runs: dict[str, DetachedRun] = {}
        self._one_change_at_a_time = asyncio.Lock()

    def load(self) -> None:
        """Reads what earlier servers have left. It blocks, and begins no run."""
        for path in sorted(self._path.iterdir()):
            if path.name.startswith(folder.UNFINISHED_MARK):
                shutil.rmtree(path, ignore_errors=True)
            elif _RUN_ID.fullmatch(path.name):
                self._runs[path.name] = _load_run(path)

    def go_on(self) -> None:
        """Begins the runs that an earlier server left unfinished, the oldest first."""
        for run in self._runs.values():
            run.begin(self._lab, self._places)

    async def suspend(self, seconds: float) -> None:
        await asyncio.gather(*(run.suspend(seconds) for run in self._runs.values()))

    def list_runs(self) -> list[messages.RunInfo]:
        return [run.info for run in reversed(self._runs.values())]

    def find(self, run_id: str) -> DetachedRun:
        if run_id not in self._runs:
            raise UnknownRunError(f"there is no run {run_id[:80]!r}")
        return self._runs[run_id]

    async def start(self, request: messages.StartRunRequest) -> DetachedRun:
        planning.require_detachable(request)
        if known := await self._find_by_key(request):
            return known
        info = planning.describe(request, self._lab.catalog)
        await registry.check(planning.unwrap(request), self._lab)
        # Or a caller that leaves could leave a folder which the store does not know.
        return await asyncio.shield(self._add(request, info))

    async def cancel(self, run_id: str) -> DetachedRun:
        await (run := self.find(run_id)).cancel()
        return run

    async def resume(self, run_id: str) -> DetachedRun:
        return await asyncio.shield(self._resume(run_id))

    async def delete(self, run_id: str) -> DetachedRun:
        return await asyncio.shield(self._delete(run_id))

    async def _find_by_key(self, request: messages.StartRunRequest) -> DetachedRun | None:
        known = (run for run in self._runs.values() if run.info.key == request.key)
        if not (request.key and (run := next(known, None))):
            return None
        if await asyncio.to_thread(folder.read_request, run.path) != request:
            raise NotTheSameRunError(
                f"the key {request.key!r} is that of run {run.info.run_id}, which has another "
                "request. Choose another key"
            )
        return run

    async def _add(self, request: messages.StartRunRequest, info: messages.RunInfo) -> DetachedRun:
        async with self._one_change_at_a_time:
            if known := await self._find_by_key(request):  # it came while this one was checked
                return known
            await self._require_room()
            info.run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
            info.state, info.time, info.last_event = messages.STATE_QUEUED, format_now(), 1
            run = DetachedRun(self._path / info.run_id, info)
            first = messages.Event(run_info=info, number=1)
            await asyncio.to_thread(folder.create, run.path, request, first)
            run.recover()
            self._runs[info.run_id] = run
            run.begin(self._lab, self._places)
            return run

    async def _resume(self, run_id: str) -> DetachedRun:
        async with self._one_change_at_a_time:
            run = self.find(run_id)
            if not run.is_going:
                await run.cancel()  # which waits for the last of its work
                await asyncio.to_thread(run.recover)
                run.queue_again()
                run.begin(self._lab, self._places)
            return run

    async def _delete(self, run_id: str) -> DetachedRun:
        async with self._one_change_at_a_time:
            if (run := self.find(run_id)).is_going:
                raise BadRequestError(f"run {run_id} has not ended. Cancel it first")
            await asyncio.to_thread(folder.remove, run.path)
            return self._runs.pop(run_id)

    async def _require_room(self) -> None:
        advice = "Remove some with `driftloop runs delete`"
        if len(self._runs) >= self._most_runs:
            raise NoRoomError(f"the server keeps {self._most_runs:,} runs (--max-runs). {advice}")
        if await asyncio.to_thread(self._count_bytes) >= self._most_mebibytes << 20:
            raise NoRoomError(
                f"the runs fill their {self._most_mebibytes:,} MiB (--max-runs-mib). {advice}"
            )

    def _count_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._path.glob("*/*"))


@asynccontextmanager
async def opened_store(listener: Listener, lab: Lab) -> AsyncIterator[RunStore | None]:
    """Yields the store of `--runs-dir`, if that is given, and keeps other servers from it."""
    if not listener.runs_dir:
        yield None
        return
    path = await asyncio.to_thread(Path(listener.runs_dir).absolute)
    store = RunStore(path, listener, lab)
    with ExitStack() as held:
        try:
            path.mkdir(parents=True, exist_ok=True)
            held.enter_context(claims.locking(path, is_folder=True))
            await asyncio.to_thread(store.load)
        except claims.LockedError:
            raise ListenError(f"another server keeps its runs in {path}") from None
        except OSError as error:
            raise ListenError(f"cannot keep runs in {path}: {error.strerror}") from None
        try:
            yield store
        finally:
            await store.suspend(0)


def _load_run(path: Path) -> DetachedRun:
    """One that is damaged is listed as failed, so that it can be fetched and deleted."""
    run = DetachedRun(path, messages.RunInfo(run_id=path.name))
    try:
        if not (last := folder.read_last(path / folder.JOURNAL, "run_info")):
            raise BadFileError(f"its {folder.JOURNAL} is missing or empty")
        run.info.MergeFrom(last.run_info)
        run.info.run_id = path.name
        if run.is_going:
            run.recover()
    except (ServiceError, OSError) as error:
        log.error("a stored run is damaged", run_id=path.name, cause=str(error))
        run.info.state = messages.STATE_FAILED
        run.info.error.reason, run.info.error.message = BadFileError.reason, str(error)
    return run
