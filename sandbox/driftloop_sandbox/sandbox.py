"""Implements `Sandbox`, a pool of warm parents that runs callers' programs."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from driftloop_sandbox.cases import Call, Limits, Result, Script
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.kinds import started
from driftloop_sandbox.run import Run


class Sandbox:
    """Runs programs where they can reach nothing. Threads may share one.

    Args:
        limits: What each program may use.
        workers: Programs that may run at once. The default is one for each core.
        unsafe: Use the kernel's sandbox even if the self-test finds a protection missing.
        kind: "kernel" for Linux's Landlock and seccomp, "wasm" for WebAssembly, or "auto" for
            the first of those that works.
        cache_dir: Where the WebAssembly sandbox is kept once built. The default is the user's.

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
        self.isolation, first, self._new_parent = started(kind, self.limits, cache, unsafe=unsafe)
        self._idle, self._busy = [first], set[Parent]()

    def run(
        self,
        code: str,
        entry_point: str,
        tests: Sequence[Call | Script],
        *,
        stop: threading.Event | None = None,
    ) -> list[Result]:
        """Loads `code` in a fresh process, and returns a result for each test, in order.

        Once another thread sets `stop`, the tests that are still to come are `NOT_RUN`.

        Raises:
            InvalidTestError: An expected output is not a value.
            SandboxError: The sandbox failed twice running, or is closed.
        """
        with self._free:
            try:
                with self._parent() as parent:
                    return Run(parent, self.limits, code, entry_point).results(tests, stop)
            except SandboxError:
                with self._parent(fresh=True) as parent:
                    return Run(parent, self.limits, code, entry_point).results(tests, stop)

    def close(self) -> None:
        """Ends every process. Runs in progress raise SandboxError."""
        with self._lock:
            self._closed = True
            for parent in self._busy:
                parent.kill()
            while self._idle:
                self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _parent(self, *, fresh: bool = False) -> Iterator[Parent]:
        with self._lock:
            if self._closed:
                raise SandboxError("the sandbox is closed")
            if fresh and self._idle:
                self._idle.pop().close()
            parent = self._idle.pop() if self._idle and not fresh else self._new_parent()
            self._busy.add(parent)
        reusable = False
        try:
            yield parent
            reusable = True
        finally:
            with self._lock:
                self._busy.remove(parent)
                if reusable and not self._closed:
                    self._idle.append(parent)
                else:
                    parent.close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
