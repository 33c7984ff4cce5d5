"""Implements the warm parent, a small interpreter that forks one confined child for each job.

It never sees a job. Each child gets a socket of its own, so nothing of one job can be found in
the memory of the next.
"""

import gc
import json
import os
import resource
import signal
import site
import socket
import sys
from importlib import import_module
from typing import NoReturn

from driftloop_sandbox import wire
from driftloop_sandbox.inside import judge, kernel, landlock, program
from driftloop_sandbox.inside.channel import Channel
from driftloop_sandbox.inside.socket_channel import SocketChannel

# Programs import these so often that loading them once repays the larger fork.
_PRELOADED = ("typing", "math", "itertools", "functools", "heapq", "bisect", "string", "copy")
_STACK_BYTES = 120 << 20  # the kernel leaves at least 128 MiB below the stack
_OPEN_FILES = 64
_channels: list[Channel] = []  # a child puts its own here, for the signal handler


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    control = socket.socket(fileno=settings["control"])
    _prepare_interpreter(settings["package_folders"])
    kernel.prctl(kernel.SET_NO_NEW_PRIVILEGES, 1)
    seccomp = _working_filter(bytes.fromhex(settings["seccomp"]))
    try:
        landlock_version = landlock.restrict(settings["packages"])
    except OSError:
        landlock_version = 0
    kernel.prctl(kernel.SET_DUMPABLE, 0)  # a crashing child leaves no core file
    _limit(resource.RLIMIT_STACK, _STACK_BYTES)
    _limit(resource.RLIMIT_NOFILE, _OPEN_FILES)
    _limit(resource.RLIMIT_AS, settings["memory_bytes"])
    _limit(resource.RLIMIT_FSIZE, settings["printed_bytes"])
    control.send(json.dumps([landlock_version, seccomp is not None]).encode())
    _handler = kernel.on_forbidden_call(_report_forbidden_call)
    gc.freeze()  # or each child's collector would copy the pages of every inherited object
    _serve(control, seccomp)


def _prepare_interpreter(package_folders: list[str]) -> None:
    for name in _PRELOADED:
        import_module(name)
    program.warm_up()
    sys.path += package_folders
    # zoneinfo looks for this package, which may not be read, and then uses the system's zones.
    sys.modules["tzdata"] = None  # type: ignore[assignment]
    sys.argv = ["program"]
    sys.set_int_max_str_digits(0)  # the benchmarks are older than this limit
    site.setquit()  # `python -S` leaves out exit()
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # so that printing past the limit is fatal


def _limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _working_filter(bpf: bytes) -> kernel.SeccompFilter | None:
    """Returns the seccomp filter if a trial child could load it, and otherwise None."""
    seccomp = kernel.SeccompFilter(len(bpf) // 8, bpf)
    if (trial := os.fork()) == 0:
        try:
            seccomp.load()
            os._exit(0)
        finally:
            os._exit(1)
    return seccomp if os.waitpid(trial, 0)[1] == 0 else None


def _serve(control: socket.socket, seccomp: kernel.SeccompFilter | None) -> None:
    while request := control.recv(wire.PARENT_MESSAGE.size):
        kind, pid = wire.PARENT_MESSAGE.unpack(request)
        if kind == wire.END:
            os.kill(pid, signal.SIGKILL)
            control.send(wire.PARENT_MESSAGE.pack(wire.END, os.waitpid(pid, 0)[1]))
            continue
        host_end, child_end = socket.socketpair()
        if (pid := os.fork()) == 0:
            _become_child(child_end.fileno(), [control.fileno(), host_end.fileno()], seccomp)
        socket.send_fds(control, [wire.PARENT_MESSAGE.pack(wire.FORK, pid)], [host_end.fileno()])
        host_end.close()
        child_end.close()


def _become_child(
    descriptor: int, inherited: list[int], seccomp: kernel.SeccompFilter | None
) -> NoReturn:
    try:
        kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        printed = os.memfd_create("printed")
        os.dup2(printed, 1)
        os.dup2(printed, 2)
        for unwanted in (*inherited, printed):
            os.close(unwanted)
        _channels.append(channel := SocketChannel(descriptor))
        if seccomp:
            seccomp.load()
        channel.reply(wire.READY)
        role, *job = channel.request()
        (judge.serve if role == "judge" else program.serve)(channel, *job)
    finally:
        os._exit(1)


def _report_forbidden_call(number: int) -> None:
    try:
        _channels[0].reply(wire.FORBIDDEN_CALL, str(number).encode())
    finally:
        os._exit(1)
