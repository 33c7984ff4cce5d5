"""Hands out WebAssembly instances as children. Each runs in a worker process that is kept warm."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Limits, Status
from driftloop_sandbox.child import NOT_A_REPLY, Reply, StoppedError, take_reply
from driftloop_sandbox.errors import SandboxError

_BOOTSTRAP = """import sys
sys.path[:] = sys.argv[1:]
from driftloop_sandbox.wasm.worker_main import main
main()"""
_INHERITED = "SYSTEMROOT", "PROCESSOR_ARCHITECTURE", "LD_LIBRARY_PATH"  # Python needs these


class _Worker:
    def __init__(self, component: Path, limits: Limits) -> None:
        self.is_busy = False
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _BOOTSTRAP, *filter(os.path.isabs, sys.path)],
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Either one keeps it out of reach of Ctrl-C.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.send((str(component), limits))

    def send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # if it is gone, reading says so
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> tuple[bytes, float]:
        """Returns a frame and its CPU time, or raises StoppedError."""
        assert self._process.stdout
        try:
            message = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            message = "it was killed, perhaps for lack of memory"
        match message:
            case bytes(frame), float(cpu_seconds):
                return frame, cpu_seconds
            case Status() as status, str(detail):
                raise StoppedError(status, detail)
        raise SandboxError(f"the WebAssembly process ended: {message}")

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self.kill()


class WasmChild:
    def __init__(self, worker: _Worker, limits: Limits) -> None:
        self._worker, self._limits, self.ended = worker, limits, False
        try:
            worker.receive()  # waits for READY
        except StoppedError as stopped:
            raise SandboxError(f"WebAssembly could not start: {stopped.detail}") from None
        worker.is_busy = True
        self._requests = wire.framed((limits.value_bytes, limits.printed_bytes, os.urandom(16)))
        self._cpu_seconds: float | None = None

    def start_clock(self, cpu_seconds: float) -> None:
        self._cpu_seconds = cpu_seconds

    def send(self, request: object) -> None:
        self._requests += wire.framed(request)

    def receive(self) -> Reply:
        self._worker.send((self._requests, self._cpu_seconds))
        self._requests, self._cpu_seconds = b"", None
        try:
            frame, cpu_seconds = self._worker.receive()
        except StoppedError:
            self.ended, self._worker.is_busy = True, False
            raise
        if not (reply := take_reply(bytearray(frame), self._limits)):
            raise StoppedError(Status.CRASHED, NOT_A_REPLY)
        return reply._replace(cpu_seconds=cpu_seconds)

    def end(self) -> None:
        if not self.ended:
            self.ended, self._worker.is_busy = True, False
            self._worker.send(None)


class WasmParent:
    """This is a Parent. Its two workers take turns, so one starts an instance while the other runs.

    A script needs both at once, for the program and for its judge.
    """

    def __init__(self, component: Path, limits: Limits) -> None:
        self._component, self._limits = component, limits
        self._workers: list[_Worker] = []
        self._is_killed = False

    def child(self) -> WasmChild:
        while len(self._workers) < 2 or all(worker.is_busy for worker in self._workers):
            try:
                self._workers.append(_Worker(self._component, self._limits))
            except OSError as error:
                raise SandboxError(f"the WebAssembly process cannot start: {error}") from None
        if self._is_killed:
            raise SandboxError("the sandbox is closed")
        worker = next(each for each in self._workers if not each.is_busy)
        self._workers = [*(each for each in self._workers if each is not worker), worker]
        return WasmChild(worker, self._limits)

    def kill(self) -> None:
        self._is_killed = True
        for worker in self._workers:
            worker.kill()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
