"""Lets the host compile C++ in one confined parent, and run what it made in another."""

import errno
import hashlib
import json
import os
import signal
import threading
from collections import OrderedDict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from driftloop_sandbox import wire
from driftloop_sandbox.cases import MEBIBYTE, Status
from driftloop_sandbox.child import Child, StoppedError
from driftloop_sandbox.cpp.gcc import Gcc
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.kernel import seccomp
from driftloop_sandbox.kernel.seccomp import Rule
from driftloop_sandbox.kernel.warm_parent import Guest, WarmParent
from driftloop_sandbox.toolchains import Host

_FILE_BYTES = 64 * MEBIBYTE
_LEAST_MEMORY_BYTES = 1024 * MEBIBYTE
_KEPT_BYTES = 128 * MEBIBYTE
_OUT_OF_MEMORY = "out of memory allocating", "memory exhausted", "Cannot allocate memory"

_COMPILER_RULES = (
    *seccomp.STARTING,
    seccomp.ABORTING,
    Rule("umask"),
    Rule("chmod fchmod fchmodat unlink unlinkat", error=errno.EPERM),
    # Landlock lets them write only to their files in memory. Before its third version it lets a
    # file that is opened for reading be truncated.
    *(
        Rule(name, ((flags, "MASKED_EQ", mask, value),))
        for name, flags in (("open", 1), ("openat", 2))
        for mask, value in ((os.O_TRUNC, 0), (os.O_ACCMODE, os.O_WRONLY), (os.O_ACCMODE, os.O_RDWR))
    ),
)


class Compiled(NamedTuple):
    """This is a shared library, or else the compiler's errors, or else the limit that it hit."""

    library: bytes = b""
    errors: str = ""
    limit: tuple[Status, str] | None = None


class RecentlyCompiled:
    """Remembers what came of the latest sources, since the same program often runs again."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, Compiled] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: bytes) -> Compiled | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: bytes, compiled: Compiled) -> None:
        with self._lock:
            if self._entries.setdefault(key, compiled) is compiled:
                self._bytes += _count_bytes(compiled)
            while self._bytes > _KEPT_BYTES:
                self._bytes -= _count_bytes(self._entries.popitem(last=False)[1])


def _count_bytes(compiled: Compiled) -> int:
    return len(compiled.library) + len(compiled.errors) + 1000


class CppParent:
    """This is a Parent that can also compile. Without a prelude, a source must stand alone."""

    def __init__(self, host: Host, gcc: Gcc, prelude: Path | None, recent: RecentlyCompiled):
        self._prelude, self._recent = prelude, recent
        self._prelude_stamp = self._stamp()
        self._compiler_memory = max(host.limits.memory_bytes, _LEAST_MEMORY_BYTES)
        limits = replace(host.limits, memory_bytes=self._compiler_memory, value_bytes=_FILE_BYTES)
        self._compiler = WarmParent(limits, _compiler(gcc, prelude), host.isolation)
        try:
            self._loader = WarmParent(host.limits, _loader(gcc, prelude), host.isolation)
        except BaseException:
            self._compiler.close()
            raise

    def child(self) -> Child:
        return self._loader.child()

    def kill(self) -> None:
        self._compiler.kill()
        self._loader.kill()

    def close(self) -> None:
        with closing(self._compiler):
            self._loader.close()

    def compile(
        self, source: str, cpu_seconds: int, header: str = "", *, all_errors: bool = False
    ) -> Compiled:
        """Compiles a source that may use the prelude, after that `header` of it if one is named.

        Each step gets this much CPU time.
        """
        options = ["-w"] if all_errors else ["-w", "-Wfatal-errors"]
        if self._prelude:
            options += ["-I", f"{self._prelude}/include"]
        if header:
            options += ["-include", f"{self._prelude}/{header}"]
        return self._recalled_or_compiled(source, options, cpu_seconds)

    def compile_plainly(self, source: str, cpu_seconds: int, standard: str) -> Compiled:
        """Compiles as plain g++ does. That leaves warnings on, since `-w` hides some errors too."""
        options = [f"-std={standard}", "-Wfatal-errors"]
        return self._recalled_or_compiled(source, options, cpu_seconds)

    def _recalled_or_compiled(self, source: str, options: list[str], cpu_seconds: int) -> Compiled:
        job = source.encode(errors="replace"), options, cpu_seconds
        key = hashlib.sha256(repr(job).encode()).digest()
        if not (compiled := self._recent.get(key)):
            self._recent.put(key, compiled := self._compile(*job))
        return compiled

    def _compile(self, source: bytes, options: list[str], cpu_seconds: int) -> Compiled:
        child = self._compiler.child()
        try:
            child.send((source, options, cpu_seconds))
            # The child only waits for its steps. They cannot sleep, and the kernel times them.
            child.start_clock(1000 * cpu_seconds)
            reply = child.receive()
        except StoppedError as stopped:
            raise SandboxError(f"the compiler's process failed: {stopped.detail}") from None
        finally:
            child.end()
        if reply.kind == wire.RETURNED:
            return Compiled(library=reply.body)
        code, errors = json.loads(reply.body)
        if code in (127, -signal.SIGKILL) or self._stamp() != self._prelude_stamp:
            raise SandboxError(f"the compiler was killed, or lost its files: {errors[:200]}")
        if code == -signal.SIGXCPU:
            return _limit(Status.TIMEOUT, f"used more than {cpu_seconds} s of CPU time")
        if code == -signal.SIGXFSZ:
            return _limit(Status.OUTPUT_LIMIT, f"wrote more than {_FILE_BYTES} bytes")
        if any(words in errors[-500:] for words in _OUT_OF_MEMORY):
            return _limit(Status.OUT_OF_MEMORY, f"used more than {self._compiler_memory} bytes")
        return Compiled(errors=errors or f"error: the compiler ended with code {code}")

    def _stamp(self) -> int:
        """Returns a number that changes if someone clears the cache."""
        try:
            return self._prelude.stat().st_mtime_ns if self._prelude else 0
        except OSError:
            return -1


def _limit(status: Status, what: str) -> Compiled:
    return Compiled(limit=(status, f"the compiler {what}"))


def _compiler(gcc: Gcc, prelude: Path | None) -> Guest:
    readable = list(gcc.readable)
    if prelude:
        readable.append(str(prelude))
    settings: dict[str, object] = {
        "steps": gcc.steps,
        "readable": readable,
        "executable": gcc.executable,
        "file_bytes": _FILE_BYTES,
    }
    return Guest("cpp.inside.compiler", seccomp.compiled_filter(*_COMPILER_RULES), settings)


def _loader(gcc: Gcc, prelude: Path | None) -> Guest:
    preloaded = [gcc.standard_library]
    if prelude:
        preloaded.append(f"{prelude}/runtime.so")
    settings: dict[str, object] = {"preloaded": preloaded, "optional": gcc.optional_libraries}
    return Guest("cpp.inside.loader", seccomp.compiled_filter(seccomp.ABORTING), settings)
