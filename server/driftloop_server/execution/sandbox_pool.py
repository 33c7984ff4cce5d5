"""Implements the Sandbox Protocol, or keeps the reason why this machine cannot have a sandbox."""

import asyncio
import copy
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from typing import Self, TypeVar

import joblib
import structlog

from driftloop import messages
from driftloop_sandbox import Call, Limits, Result, Sandbox, SandboxError, Script
from driftloop_server.core import telemetry
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import NoIsolationError, NoToolchainError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import DEFAULT_LANGUAGE
from driftloop_server.execution.kept_references import KeptReferences
from driftloop_server.execution.sandbox_queue import SandboxQueue
from driftloop_server.execution.sandboxes import sandbox_for
from driftloop_server.languages import language_named

T = TypeVar("T")

log = structlog.get_logger()


class SandboxPool:
    def __init__(self, settings: Settings) -> None:
        self.cpu_seconds = settings.cpu_seconds
        self.info = messages.SandboxInfo(
            cpu_seconds=settings.cpu_seconds,
            memory_mib=settings.memory_mib,
        )
        limits = Limits(cpu_seconds=settings.cpu_seconds, memory_bytes=settings.memory_mib << 20)
        self._sandbox: Sandbox | None = None
        self._until_failure = False
        cores = joblib.cpu_count()
        most = settings.max_programs or max(16, 4 * cores)
        self._queue = SandboxQueue(cores, most)
        try:
            self._sandbox = sandbox_for(settings, limits, workers=most)
        except SandboxError as error:
            self.info.refusal = str(error)
            log.info("execution is refused", cause=self.info.refusal)
            return
        isolation = self._sandbox.isolation
        self.info.MergeFrom(
            messages.SandboxInfo(isolated=not isolation.missing, **asdict(isolation))
        )
        self._threads = ThreadPoolExecutor(self._sandbox.workers, "sandbox")
        store = DiskCache(settings.cache_folder / "references.sqlite")
        self.references = KeptReferences(store, self._sandbox)
        if isolation.missing:
            log.warning("model-written code runs without full isolation", missing=isolation.missing)

    def require(self) -> Sandbox:
        if self._sandbox is None:
            raise NoIsolationError(self.info.refusal)
        return self._sandbox

    def until_failure(self) -> Self:
        """Returns a view of this pool, in which a program stops once its verdict is certain."""
        view = copy.copy(self)
        # On WebAssembly a later test may need what that lacks, which sets the whole task aside.
        view._until_failure = self.info.kind != "wasm"
        return view

    async def info_for(self, *languages: str) -> messages.SandboxInfo:
        """Returns `info` with those languages' toolchains, or raises if one of them cannot run."""
        info = messages.SandboxInfo()
        info.CopyFrom(self.info)
        self.require()
        for name in sorted(set(filter(None, languages)) - {DEFAULT_LANGUAGE}):
            if (found := await self.language_info(name)).refusal:
                raise NoToolchainError(f"{language_named(name).title} cannot run: {found.refusal}")
            info.toolchains.extend({found.toolchain} - set(info.toolchains))
        return info

    async def language_info(self, name: str) -> messages.LanguageInfo:
        if self._sandbox is None:
            return messages.LanguageInfo(name=name, refusal=self.info.refusal)
        found = await asyncio.to_thread(self._sandbox.toolchain, language_named(name).runtime)
        return messages.LanguageInfo(name=name, toolchain=found.version, refusal=found.refusal)

    async def run(
        self,
        code: str,
        entry_point: str,
        tests: Sequence[Call | Script],
        language: str = DEFAULT_LANGUAGE,
    ) -> list[Result]:
        stop = threading.Event()
        run = partial(self.require().run, code, entry_point, tests, language=language, stop=stop)
        try:
            results = await self._in_turn(partial(run, until_failure=self._until_failure))
        finally:
            stop.set()  # or a cancelled call's program would go through all its tests
        for status, count in Counter(result.status for result in results).items():
            telemetry.SANDBOX_TESTS.labels(status).inc(count)
        return results

    async def run_file(
        self, source: str, language: str, standard: str, cpu_seconds: float
    ) -> Result:
        run = partial(self.require().run_file, source, language=language, standard=standard)
        return await self._in_turn(partial(run, cpu_seconds=cpu_seconds))

    async def _in_turn(self, run: Callable[[], T]) -> T:
        with telemetry.PROGRAMS_PENDING.track_inprogress():
            give_back = await self._queue.place()
            running = asyncio.get_running_loop().run_in_executor(self._threads, run)
            # A cancelled call's program keeps its place until it has really ended.
            running.add_done_callback(lambda _: give_back())
            # Nobody awaits it after a cancellation, and asyncio would then log its error.
            running.add_done_callback(asyncio.Future.exception)
            return await asyncio.shield(running)

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()
