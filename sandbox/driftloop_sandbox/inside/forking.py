"""Confines a warm parent, and has it fork one child for each job.

It never sees a job. Each child gets a socket of its own, so nothing of one job can be found in
the memory of the next.
"""

import gc
import json
import os
import resource
import signal
import socket
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from driftloop_sandbox import wire
from driftloop_sandbox.inside import kernel, landlock
from driftloop_sandbox.inside.socket_channel import SocketChannel

_STACK_BYTES = 120 << 20  # the kernel leaves at least 128 MiB below the stack
_OPEN_FILES = 64


class ConfinedParent:
    """Making one confines this process to the paths given, and tells the host what held."""

    def __init__(
        self,
        settings: dict[str, Any],
        readable: Iterable[str],
        *,
        listable: Iterable[str] = (),
        executable: Iterable[str] = (),
        stack_bytes: int = _STACK_BYTES,
    ) -> None:
        # A busy host passes a number above our limit on open files, which dup2 would refuse.
        with socket.socket(fileno=settings["control"]) as passed:
            self.control = passed.dup()
        self._channel: SocketChannel | None = None  # a child's own, for the signal handler
        kernel.prctl(kernel.SET_NO_NEW_PRIVILEGES, 1)
        self.seccomp = working_filter(settings["seccomp"])
        try:
            self.landlock_version = landlock.restrict(readable, listable, executable)
        except OSError:
            self.landlock_version = 0
        # A crashing child leaves no core file. After an exec only the limit holds, and the kernel
        # takes 1 to mean that not even a handler of crashes gets one.
        kernel.prctl(kernel.SET_DUMPABLE, 0)
        limit(resource.RLIMIT_CORE, 1)
        limit(resource.RLIMIT_STACK, stack_bytes)
        limit(resource.RLIMIT_NOFILE, _OPEN_FILES)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # so that printing past the limit is fatal
        self.control.send(json.dumps([self.landlock_version, self.seccomp is not None]).encode())

    def load_filter(self) -> None:
        """Puts this process under the seccomp filter. A child calls it before untrusted code."""
        if self.seccomp:
            self.seccomp.load()

    def serve(self, run_child: Callable[[SocketChannel], None]) -> None:
        """Forks and ends children as the host asks, until the host is gone."""
        control = self.control
        _handler = kernel.on_forbidden_call(self._report_forbidden_call)
        gc.freeze()  # or each child's collector would copy the pages of every inherited object
        while request := control.recv(wire.PARENT_MESSAGE.size):
            kind, pid = wire.PARENT_MESSAGE.unpack(request)
            if kind == wire.END:
                os.kill(pid, signal.SIGKILL)
                control.send(wire.PARENT_MESSAGE.pack(wire.END, os.waitpid(pid, 0)[1]))
                continue
            host_end, child_end = socket.socketpair()
            if (pid := os.fork()) == 0:
                self._become_child(child_end.fileno(), host_end.fileno(), run_child)
            forked = wire.PARENT_MESSAGE.pack(wire.FORK, pid)
            socket.send_fds(control, [forked], [host_end.fileno()])
            host_end.close()
            child_end.close()

    def _become_child(
        self, descriptor: int, host_end: int, run_child: Callable[[SocketChannel], None]
    ) -> NoReturn:
        try:
            kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
            printed = os.memfd_create("printed")
            os.dup2(printed, 1)
            os.dup2(printed, 2)
            for unwanted in (self.control.fileno(), host_end, printed):
                os.close(unwanted)
            self._channel = SocketChannel(descriptor)
            run_child(self._channel)
        finally:
            os._exit(1)

    def _report_forbidden_call(self, number: int) -> None:
        try:
            if self._channel:
                self._channel.reply(wire.FORBIDDEN_CALL, str(number).encode())
        finally:
            os._exit(1)


def limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def limit_memory_and_files(memory_bytes: int, file_bytes: int) -> None:
    limit(resource.RLIMIT_AS, memory_bytes)
    limit(resource.RLIMIT_FSIZE, file_bytes)


def working_filter(bpf_in_hex: str) -> kernel.SeccompFilter | None:
    """Returns the seccomp filter if a trial child could load it, and otherwise None."""
    bpf = bytes.fromhex(bpf_in_hex)
    seccomp = kernel.SeccompFilter(len(bpf) // 8, bpf)
    if (trial := os.fork()) == 0:
        try:
            seccomp.load()
            os._exit(0)
        finally:
            os._exit(1)
    return seccomp if os.waitpid(trial, 0)[1] == 0 else None
