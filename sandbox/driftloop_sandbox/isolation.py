"""Finds out what is enforced on this machine, by trying it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from driftloop_sandbox.cases import Call, Limits, Status
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.run import Run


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


# Each is harmless where it succeeds, and has the status that shows that it did not.
_PROBES = {
    "file reads": ("open(canary).close()", Status.FORBIDDEN_CALL),
    "file writes": ("open(canary, 'w').close()", Status.FORBIDDEN_CALL),
    "sockets": ("socket.socket().close()", Status.FORBIDDEN_CALL),
    "processes": ("os.fork() or os._exit(0)", Status.FORBIDDEN_CALL),
    "signals": ("os.kill(os.getpid(), 0)", Status.FORBIDDEN_CALL),
    "memory": ("bytes(limit)", Status.OUT_OF_MEMORY),
    "CPU time": ("all(True for _ in range(10**8))", Status.TIMEOUT),
}
_PROGRAM = "import os, socket, sys\ndef attempt(source, canary, limit): return eval(source)"
UNCOVER = "import driftloop_sandbox.wasm.guest.system as guest; guest.uncover()\n"


def self_test(parent: Parent, limits: Limits, kind: str) -> Isolation:
    # On WebAssembly there is no file to open and no call to make, which raises an exception.
    code, absent = (UNCOVER + _PROGRAM, Status.EXCEPTION) if kind == "wasm" else (_PROGRAM, None)
    with tempfile.TemporaryDirectory() as folder:
        (canary := Path(folder, "canary")).touch()
        rest = f"{str(canary)!r}, {limits.memory_bytes}"
        calls = [
            Call(f"{source!r}, {rest}", cpu_seconds=0.01 if status is Status.TIMEOUT else 10)
            for source, status in [("sys.version.split()[0]", None), *_PROBES.values()]
        ]
        control, *results = Run(parent, limits, code, "attempt").results(calls)
    if control.value is None:
        raise SandboxError(f"the sandbox cannot run a trivial program: {control.detail}")
    held = {
        name: result.status is status
        or (status is Status.FORBIDDEN_CALL and result.status is absent)
        for (name, (_, status)), result in zip(_PROBES.items(), results, strict=True)
    }
    return Isolation(
        enforced=tuple(name for name in held if held[name]),
        missing=tuple(name for name in held if not held[name]),
        kind=kind,
        python_version=control.value.data,
    )
