"""Makes every Python process with this folder on its PYTHONPATH lack what only Linux has.

Libraries know their own system, so only driftloop's code is denied these things.
"""

import asyncio.unix_events
import builtins
import os
import select
import signal
import socket
import sys
from types import ModuleType

MODULES = {"fcntl", "grp", "pwd", "pyseccomp", "resource", "termios"}
NAMES = {
    os: "fork getuid killpg memfd_create pread pwrite sched_getaffinity setsid",
    select: "epoll poll",
    signal: "SIGHUP SIGKILL SIGSYS SIGXFSZ",
    socket: "AF_UNIX MSG_NOSIGNAL SOCK_SEQPACKET recv_fds send_fds",
}


def is_ours(frame):
    return frame.f_globals.get("__package__", "") and "driftloop" in frame.f_globals["__package__"]


class Lacking(ModuleType):
    def __getattribute__(self, name):
        if name in NAMES[self].split() and is_ours(sys._getframe(1)):
            raise AttributeError(f"this system has no {name}")
        return super().__getattribute__(name)


def checked_import(name, *rest, real=builtins.__import__, **named):
    if name in MODULES and is_ours(sys._getframe(1)):
        raise ModuleNotFoundError(f"No module named {name!r}")
    return real(name, *rest, **named)


def refuse_linux_paths(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        frame = sys._getframe(1)
        if is_ours(frame.f_back if "pathlib" in frame.f_code.co_filename else frame):
            raise FileNotFoundError(arguments[0])


def not_implemented(*_):
    raise NotImplementedError


for module in NAMES:
    module.__class__ = Lacking
builtins.__import__ = checked_import
sys.addaudithook(refuse_linux_paths)
asyncio.unix_events._UnixSelectorEventLoop.add_signal_handler = not_implemented
