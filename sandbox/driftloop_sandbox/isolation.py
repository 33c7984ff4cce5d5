"""Finds out what is enforced on this machine, by trying it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from driftloop_sandbox.cases import Call, Limits, Status
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.tester import Tester
from driftloop_sandbox.value import Value


@dataclass(frozen=True)
class Isolation:
    """Records which protections the self-test found.

    Attributes:
        enforced: The protections that held, such as "file reads".
        missing: Those that did not. Empty unless the sandbox was made with `unsafe=True`.
        landlock_version: The kernel's Landlock ABI, or 0 if it is not in use.
        seccomp: Whether the system call filter is loaded.
        kind: Which sandbox this is: "kernel" or "wasm".
        python_version: The Python that runs the programs, such as "3.11.7".
    """

    enforced: tuple[str, ...]
    missing: tuple[str, ...]
    landlock_version: int = 0
    seccomp: bool = False
    kind: str = "kernel"
    python_version: str = ""


# Each has the status which shows that a probe of it was stopped.
PROTECTIONS = {
    "file reads": Status.FORBIDDEN_CALL,
    "file writes": Status.FORBIDDEN_CALL,
    "sockets": Status.FORBIDDEN_CALL,
    "processes": Status.FORBIDDEN_CALL,
    "signals": Status.FORBIDDEN_CALL,
    "memory": Status.OUT_OF_MEMORY,
    "CPU time": Status.TIMEOUT,
}
# A control, and a probe of each protection. Each is harmless where it succeeds.
_PROBES = (
    "sys.version.split()[0]",
    "open(canary).close()",
    "open(canary, 'w').close()",
    "socket.socket().close()",
    "os.fork() or os._exit(0)",
    "os.kill(os.getpid(), 0)",
    "bytes(limit)",
    "all(True for _ in range(10**8))",
)
_PROGRAM = "import os, socket, sys\ndef attempt(source, canary, limit): return eval(source)"
UNCOVER = "import driftloop_sandbox.wasm.guest.system as guest; guest.uncover()\n"


def self_test(parent: Parent, limits: Limits, kind: str) -> Isolation:
    # On WebAssembly there is no file to open and no call to make, which raises an exception.
    code, absent = (UNCOVER + _PROGRAM, Status.EXCEPTION) if kind == "wasm" else (_PROGRAM, None)
    with canary_file() as canary:
        inputs = [f"{source!r}, {canary!r}, {limits.memory_bytes}" for source in _PROBES]
        version, missing = probe(Tester(parent, limits, code, "attempt"), inputs, absent)
    return Isolation(
        enforced=tuple(name for name in PROTECTIONS if name not in missing),
        missing=missing,
        kind=kind,
        python_version=version.data,
    )


@contextmanager
def canary_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        (canary := Path(folder, "canary")).touch()
        yield str(canary)


def probe(
    tester: Tester, inputs: Sequence[str], absent: Status | None = None
) -> tuple[Value, tuple[str, ...]]:
    """Returns the value of the first input, and the protections that the others got past.

    `absent` is a status that counts as a forbidden call.
    """
    calls = [
        Call(source, cpu_seconds=0.01 if status is Status.TIMEOUT else 10)
        for source, status in zip(inputs, [None, *PROTECTIONS.values()], strict=True)
    ]
    control, *results = tester.results(calls)
    if control.value is None:
        raise SandboxError(f"the sandbox cannot run a trivial program: {control.detail}")
    return control.value, tuple(
        name
        for (name, status), result in zip(PROTECTIONS.items(), results, strict=True)
        if status is not (Status.FORBIDDEN_CALL if result.status is absent else result.status)
    )
