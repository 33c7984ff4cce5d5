"""Implements `Sandbox`, a pool of warm parents that runs callers' programs."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from driftloop_sandbox.cases import Call, Limits, Result, Script
from driftloop_sandbox.errors import IsolationError, SandboxError
from driftloop_sandbox.isolation import self_test
from driftloop_sandbox.run import Run
from driftloop_sandbox.seccomp import compiled_filter
from driftloop_sandbox.warm_parent import WarmParent

_USE_A_CONTAINER = (
    "Run driftloop in a Linux container under runc, as docs/sandbox.md shows under "
    "'Where it cannot isolate'."
)


class Sandbox:
    """Runs programs under rlimits, Landlock and a seccomp allow-list. Threads may share one.

    Args:
        limits: What each program may use.
        workers: Programs that may run at once. The default is one for each core.
        unsafe: Run on a Linux machine where the self-test finds a protection missing.

    Raises:
        IsolationError: This machine cannot contain untrusted code.
    """

    def __init__(
        self, limits: Limits | None = None, *, workers: int | None = None, unsafe: bool = False
    ) -> None:
        if sys.platform != "linux":
            raise IsolationError(f"code cannot be isolated on {sys.platform}. {_USE_A_CONTAINER}")
        self.limits = limits or Limits()
        self.workers = workers or len(os.sched_getaffinity(0))
        self._free = threading.Semaphore(self.workers)
        self._lock = threading.Lock()
        self._closed = False
        first = WarmParent(self.limits)
        self._idle, self._busy = [first], set[WarmParent]()
        try:
            self.isolation = self_test(first, self.limits)
            if self.isolation.missing and not unsafe:
                raise IsolationError(self._refusal())
        except SandboxError:
            self.close()
            raise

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
    def _parent(self, *, fresh: bool = False) -> Iterator[WarmParent]:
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

    def _new_parent(self) -> WarmParent:
        parent = WarmParent(self.limits)
        tested = self.isolation.landlock_version, self.isolation.seccomp
        if (parent.landlock_version, parent.seccomp) != tested:
            parent.close()
            raise SandboxError("a new sandbox process is less confined than the one tested")
        return parent

    def _refusal(self) -> str:
        causes = [f"these are not contained: {', '.join(self.isolation.missing)}"]
        if not self.isolation.landlock_version:
            causes.append("the kernel has no Landlock (it needs Linux 5.13, and gVisor lacks it)")
        if not compiled_filter():
            causes.append("libseccomp is not installed (libseccomp2 on Debian)")
        elif not self.isolation.seccomp:
            causes.append("the kernel refused the seccomp filter")
        return f"code cannot be isolated on this machine: {'; '.join(causes)}. {_USE_A_CONTAINER}"
