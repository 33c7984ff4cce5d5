"""Finds out what is enforced on this machine, by trying it."""

import tempfile
from dataclasses import dataclass

from driftloop_sandbox.cases import Call, Limits, Status
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.run import Run
from driftloop_sandbox.warm_parent import WarmParent


@dataclass(frozen=True)
class Isolation:
    """Records which protections the self-test found.

    Attributes:
        enforced: The protections that held, such as "file reads".
        missing: Those that did not. Empty unless the sandbox was made with `unsafe=True`.
        landlock_version: The kernel's Landlock ABI, or 0 without it.
        seccomp: Whether the system call filter is loaded.
    """

    enforced: tuple[str, ...]
    missing: tuple[str, ...]
    landlock_version: int
    seccomp: bool


# Each is harmless where it succeeds.
_PROBES = {
    "file reads": ("open(canary).close()", Status.FORBIDDEN_CALL),
    "file writes": ("open(canary, 'w').close()", Status.FORBIDDEN_CALL),
    "sockets": ("socket.socket().close()", Status.FORBIDDEN_CALL),
    "processes": ("os.fork() or os._exit(0)", Status.FORBIDDEN_CALL),
    "signals": ("os.kill(os.getpid(), 0)", Status.FORBIDDEN_CALL),
    "memory": ("bytes(limit)", Status.OUT_OF_MEMORY),
    "CPU time": ("all(True for _ in range(10**8))", Status.TIMEOUT),
}
_PROGRAM = "import os, socket\ndef attempt(source, canary, limit): eval(source)"


def self_test(parent: WarmParent, limits: Limits) -> Isolation:
    with tempfile.NamedTemporaryFile() as canary:
        rest = f"{canary.name!r}, {limits.memory_bytes}"
        calls = [
            Call(f"{source!r}, {rest}", cpu_seconds=0.01 if status is Status.TIMEOUT else 10)
            for source, status in [("None", None), *_PROBES.values()]
        ]
        control, *results = Run(parent, limits, _PROGRAM, "attempt").results(calls)
    if control.status is not Status.RETURNED:
        raise SandboxError(f"the sandbox cannot run a trivial program: {control.detail}")
    held = {
        name: result.status is status
        for (name, (_, status)), result in zip(_PROBES.items(), results, strict=True)
    }
    return Isolation(
        enforced=tuple(name for name in held if held[name]),
        missing=tuple(name for name in held if not held[name]),
        landlock_version=parent.landlock_version,
        seccomp=parent.seccomp,
    )
