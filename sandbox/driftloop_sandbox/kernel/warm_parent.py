"""Lets the host start one warm parent, and ask it for children."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Limits
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.isolation import Isolation
from driftloop_sandbox.kernel.child import ForkedChild
from driftloop_sandbox.kernel.seccomp import compiled_filter

# An empty stand-in for the package keeps its __init__, and all the host's imports, out.
_BOOTSTRAP = """import sys
package = sys.modules["driftloop_sandbox"] = type(sys)("driftloop_sandbox")
package.__path__ = [sys.argv[1]]
from driftloop_sandbox.{} import main
main(sys.argv[2])"""

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # the order of a set of strings is the same in every run
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "LD_BIND_NOW": "1",  # or each child would resolve the same symbols again
    "TZ": "UTC0",
    "PYTHONTZPATH": "/usr/share/zoneinfo",  # the one place of time zones that may be read
    # Without these, sysconfig and all that import it would ask a name service, through a socket.
    "HOME": "/nonexistent",
    "USER": "nobody",
}
_TIMEOUT_SECONDS = 60


class Guest(NamedTuple):
    """A guest is what a warm parent runs: a module's `main`, its settings and its filter."""

    module: str
    seccomp: bytes
    settings: dict[str, object]


def python_guest() -> Guest:
    numpy = find_spec("numpy")
    folders = [str(Path(numpy.origin).parents[1])] if numpy and numpy.origin else []
    packages = [f"{folder}/{name}" for folder in folders for name in ("numpy", "numpy.libs")]
    settings: dict[str, object] = {"package_folders": folders, "packages": packages}
    return Guest("inside.parent", compiled_filter(), settings)


class WarmParent:
    """This is a Parent, whose children are forked from a small interpreter.

    It refuses to start with other protections than those of `tested`.
    """

    def __init__(self, limits: Limits, guest: Guest, tested: Isolation | None = None) -> None:
        self._limits = limits
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._control.settimeout(_TIMEOUT_SECONDS)
        self._spare: tuple[int, int] | None = None
        self._unread_statuses = 0
        with theirs:
            self._process = _start(theirs.fileno(), limits, guest)
        try:
            self.landlock_version, self.seccomp = json.loads(self._receive()[0])
            confinement = self.landlock_version, self.seccomp
            if tested and confinement != (tested.landlock_version, tested.seccomp):
                raise SandboxError("a new sandbox process is less confined than the one tested")
            self._send(wire.FORK)
        except SandboxError:
            self.close()
            raise

    def child(self) -> ForkedChild:
        return ForkedChild(self, self._limits)

    def take_child(self) -> tuple[int, socket.socket]:
        """Returns the child that was forked in advance. The next is forked while this one works."""
        while self._spare is None:
            self._take_message()
        (pid, descriptor), self._spare = self._spare, None
        connection = socket.socket(fileno=descriptor)
        try:
            self._send(wire.FORK)
        except SandboxError:
            connection.close()
            raise
        return pid, connection

    def end_child(self, pid: int) -> None:
        self._send(wire.END, pid)
        self._unread_statuses += 1

    def last_wait_status(self) -> int:
        """Returns the wait status of the child that was just passed to `end_child`."""
        status = 0
        while self._unread_statuses:
            status = self._take_message()
        return status

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._control.close()
        if self._spare:
            os.close(self._spare[1])
            self._spare = None

    def _take_message(self) -> int:
        message, descriptors = self._receive()
        kind, number = wire.PARENT_MESSAGE.unpack(message)
        if kind == wire.FORK:
            self._spare = number, descriptors[0]
        else:
            self._unread_statuses -= 1
        return int(number)

    def _send(self, kind: bytes, pid: int = 0) -> None:
        try:
            self._control.send(wire.PARENT_MESSAGE.pack(kind, pid))
        except OSError as error:
            raise SandboxError(f"the sandbox's parent process is gone: {error}") from error

    def _receive(self) -> tuple[bytes, list[int]]:
        try:
            message, descriptors, _, _ = socket.recv_fds(self._control, 256, 1)
        except OSError as error:
            raise SandboxError(f"the sandbox's parent process is gone: {error}") from error
        if not message:
            raise SandboxError("the sandbox's parent process ended")
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return message, descriptors


def loader_path() -> dict[str, str]:
    """Returns the one variable of the host's environment that a confined process gets."""
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}


def _start(control: int, limits: Limits, guest: Guest) -> subprocess.Popen[bytes]:
    settings = guest.settings | {
        "control": control,
        "seccomp": guest.seccomp.hex(),
        "memory_bytes": limits.memory_bytes,
        "printed_bytes": limits.printed_bytes,
    }
    bootstrap = _BOOTSTRAP.format(guest.module)
    interpreter = [sys.executable, "-SBP", "-Xutf8", "-Wignore"]
    # A fresh exec, so that nothing of the host's memory or environment is there to inherit.
    return subprocess.Popen(
        [*interpreter, "-c", bootstrap, str(Path(__file__).parents[1]), json.dumps(settings)],
        env=_ENVIRONMENT | loader_path(),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[control],
        start_new_session=True,
    )
