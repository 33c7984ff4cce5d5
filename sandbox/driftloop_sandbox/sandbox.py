"""Implements `Sandbox`, a pool of warm parents that runs callers' programs."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from driftloop_sandbox.cases import Call, Limits, Result, Script, Status, Toolchain
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import SandboxError, ToolchainError
from driftloop_sandbox.kinds import started
from driftloop_sandbox.tester import FileTester, Tester
from driftloop_sandbox.toolchains import Host, Runner, Toolchains


class Sandbox:
    """Runs programs where they can reach nothing. Threads may share one.

    Args:
        limits: What each program may use.
        workers: Programs that may run at once. The default is one for each core.
        unsafe: Use the kernel's sandbox even if the self-test finds a protection missing.
        kind: "kernel" for Linux's Landlock and seccomp, "wasm" for WebAssembly, or "auto" for
            the first of those that works.
        cache_dir: Where what is built once is kept, such as the WebAssembly sandbox and C++'s
            precompiled headers. The default is the user's.

    Raises:
        IsolationError: This machine cannot contain untrusted code.
    """

    def __init__(
        self,
        limits: Limits | None = None,
        *,
        workers: int | None = None,
        unsafe: bool = False,
        kind: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.limits = limits or Limits()
        self.workers = workers or _cores()
        self._free = threading.Semaphore(self.workers)
        self._lock = threading.Lock()
        self._closed = False
        cache = Path(cache_dir) if cache_dir else None
        self.isolation, first, new_parent = started(kind, self.limits, cache, unsafe=unsafe)
        python = Runner(new_parent, Tester, FileTester)
        self._toolchains = Toolchains(Host(self.limits, self.isolation, cache, unsafe), python)
        self._idle = defaultdict[str, list[Parent]](list, python=[first])
        self._busy = set[Parent]()

    def toolchain(self, language: str) -> Toolchain:
        """Says what runs a language's programs, or why nothing can.

        The first call for a language finds its tools and tests its protections.

        Raises:
            ValueError: The language is not "python", "javascript" or "cpp".
        """
        return self._toolchains.find(language)[0]

    def run(
        self,
        code: str,
        entry_point: str,
        tests: Sequence[Call | Script],
        *,
        language: str = "python",
        stop: threading.Event | None = None,
        until_failure: bool = False,
    ) -> list[Result]:
        """Loads `code` in a fresh process, and returns a result for each test, in order.

        Once another thread sets `stop`, the tests that are still to come are `NOT_RUN`. So are
        those after the first that fails, with `until_failure`.

        Raises:
            InvalidTestError: An expected output is not a value.
            ToolchainError: The language's programs cannot run here. See `toolchain`.
            SandboxError: The sandbox failed twice running, or is closed.
        """

        def job(runner: Runner, parent: Parent) -> list[Result]:
            tester = runner.tester(parent, self.limits, code, entry_point)
            return tester.results(tests, stop, until_failure)

        return self._with_a_parent(language, job)

    def run_file(
        self,
        source: str,
        *,
        language: str = "python",
        standard: str = "",
        cpu_seconds: float | None = None,
    ) -> Result:
        """Runs a whole file as its language's plain tools do, with nothing added or forgiven.

        It passes by ending without an error, which a hostile program can arrange. So only `run`
        shows that a program is right. `standard` is C++'s, such as "c++11", and `cpu_seconds`
        replaces the limit's. It raises what `run` does.
        """
        limits = replace(self.limits, cpu_seconds=cpu_seconds or self.limits.cpu_seconds)

        def job(runner: Runner, parent: Parent) -> list[Result]:
            return runner.file_tester(parent, limits, source, standard).results([Call("")])

        [result] = self._with_a_parent(language, job)
        if result.status is Status.RETURNED:
            return replace(result, status=Status.PASSED, value=None)
        return result

    def close(self) -> None:
        """Ends every process. Runs in progress raise SandboxError."""
        with self._lock:
            self._closed = True
            for parent in self._busy:
                parent.kill()
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _with_a_parent(
        self, language: str, job: Callable[[Runner, Parent], list[Result]]
    ) -> list[Result]:
        toolchain, runner = self._toolchains.find(language)
        if runner is None:
            raise ToolchainError(toolchain.refusal)

        def attempt(*, fresh: bool) -> list[Result]:
            with self._parent(language, runner, fresh=fresh) as parent:
                return job(runner, parent)

        with self._free:
            try:
                return attempt(fresh=False)
            except SandboxError:
                return attempt(fresh=True)

    @contextmanager
    def _parent(self, language: str, runner: Runner, *, fresh: bool) -> Iterator[Parent]:
        with self._lock:
            self._require_open()
            idle = self._idle[language]
            if fresh and idle:
                idle.pop().close()
            warm = idle.pop() if idle and not fresh else None
        parent = warm or runner.new_parent()  # outside the lock, as the first may build for a while
        reusable = False
        try:
            with self._lock:
                self._busy.add(parent)
                self._require_open()
            yield parent
            reusable = True
        finally:
            with self._lock:
                self._busy.remove(parent)
                if reusable and not self._closed:
                    idle.append(parent)
                else:
                    parent.close()

    def _require_open(self) -> None:
        if self._closed:
            raise SandboxError("the sandbox is closed")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
