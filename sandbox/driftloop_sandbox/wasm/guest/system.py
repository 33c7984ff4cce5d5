"""Makes the interpreter behave as it does in the kernel's sandbox, where WebAssembly differs."""

import asyncio
import io
import os
import posix
import site
import sys
import time
import warnings
from collections.abc import Callable
from math import inf
from types import SimpleNamespace
from typing import Any, NoReturn

import wit_world

from driftloop_sandbox.inside import channel, judge, program

# None of these could succeed. Stopping at them gives them the status that the kernel does.
_FORBIDDEN_FUNCTIONS = (
    "chmod chown execv execve fork kill killpg link mkdir pidfd_open pipe popen remove rename "
    "replace rmdir symlink system truncate unlink utime"
)
_FORBIDDEN_EVENTS = {
    "open": "openat",
    "socket.__new__": "socket",
    "socket.getaddrinfo": "socket",
    "subprocess.Popen": "clone",
    "_thread.start_new_thread": "clone",
    "_thread.start_joinable_thread": "clone",
}
_WRITING_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# These are parts of the errors that come from sizes of 32 bits.
_TOO_LONG = b"index-sized integer", b"is too long", b"are too long"
_TOO_LARGE = (
    b"to C ssize_t",
    b"to C long",
    b"<= sys.maxsize",
    b"than sys.maxsize",
    b"too many items",
)


def stop(status: str, detail: str) -> NoReturn:
    wit_world.stop(status, detail)
    raise SystemExit


def install(output: io.TextIOBase) -> None:
    vars(sys).update(dict.fromkeys(["stdout", "stderr", "__stdout__", "__stderr__"], output))
    sys.stdin = io.TextIOWrapper(io.BytesIO())
    sys.argv = ["program"]
    sys.maxsize = 2**63 - 1  # programs use it as infinity
    sys.set_int_max_str_digits(0)
    site.setquit()
    warnings.simplefilter("ignore")
    os._exit = lambda status: stop("crashed", f"the process ended: exit code {status}")
    for name in _FORBIDDEN_FUNCTIONS.split():
        setattr(os, name, _forbidden("clone" if name == "fork" else name))
    vars(time).update(sleep=_sleep, process_time=time.monotonic, thread_time=time.monotonic)
    vars(asyncio.unix_events)["_UnixDefaultEventLoopPolicy"]._loop_factory = _Loop
    vars(program)["time"] = SimpleNamespace(process_time=float)  # the host counts, by fuel
    vars(program)["described"] = vars(judge)["described"] = _described
    sys.addaudithook(_audit)


def uncover() -> None:
    """Lets forbidden calls reach WebAssembly's own boundary, so that a test can try that."""
    _FORBIDDEN_EVENTS.clear()
    for name in _FORBIDDEN_FUNCTIONS.split():
        setattr(os, name, getattr(posix, name, None))


class _Loop(asyncio.BaseEventLoop):
    """The usual loop wakes itself through sockets, which a single thread has no need of."""

    _selector = SimpleNamespace(select=lambda timeout: _sleep(inf if timeout is None else timeout))
    _process_events = _write_to_self = staticmethod(lambda *_: None)


def _sleep(seconds: float) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    wit_world.sleep(float(seconds))


def _forbidden(call: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: stop("forbidden_call", f"the system call {call} is not allowed")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _FORBIDDEN_EVENTS and (event != "open" or _is_writing(*arguments[1:])):
        _forbidden(_FORBIDDEN_EVENTS[event])()


def _is_writing(mode: str | None, flags: int) -> bool:
    return bool(set(mode) & set("wax+") if mode else flags & _WRITING_FLAGS)


def _described(error: BaseException) -> bytes:
    """Stops the instance if the error comes from a limit that a 64-bit process does not have."""
    line = channel.described(error)
    if isinstance(error, OverflowError) and any(part in line for part in _TOO_LONG):
        stop("out_of_memory", "MemoryError")
    if isinstance(error, OverflowError | ValueError) and any(part in line for part in _TOO_LARGE):
        stop("unavailable", f"WebAssembly's sizes have 32 bits: {line.decode()}")
    if isinstance(error, RecursionError) and b"Stack overflow" in line:
        stop("unavailable", "it recurses deeper than WebAssembly's stack allows")
    return line
