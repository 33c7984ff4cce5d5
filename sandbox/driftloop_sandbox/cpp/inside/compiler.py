"""Implements the warm parent whose children compile, each one source to a shared library.

The compiler, the assembler and the linker run one at a time under the filter. Their files are in
memory, so they need no folder to write in.
"""

import json
import os
import resource
import signal
from typing import Any

from driftloop_sandbox import wire
from driftloop_sandbox.inside import forking, kernel
from driftloop_sandbox.inside.socket_channel import SocketChannel

_MAX_PRINTED = 4 << 20
_COULD_NOT_START = 127  # as the loader exits when it lacks a library


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    parent = forking.ConfinedParent(
        settings, settings["readable"], executable=settings["executable"]
    )

    def run_child(channel: SocketChannel) -> None:
        channel.reply(wire.READY)
        source, options, cpu_seconds = channel.request()
        given = _file()
        with open(given, "wb", closefd=False) as file:
            file.write(source)
        first_step, *later_steps = settings["steps"]
        for command in (first_step + options, *later_steps):
            made, printed = _file(), _file()
            paths = {"INPUT": f"/proc/self/fd/{given}", "OUTPUT": f"/proc/self/fd/{made}"}
            command = [paths.get(word, word) for word in command]
            if (step := os.fork()) == 0:
                _become_step(parent, settings, command, printed, cpu_seconds)
            if code := os.waitstatus_to_exitcode(os.waitpid(step, 0)[1]):
                text = os.pread(printed, _MAX_PRINTED, 0).decode(errors="replace")
                channel.reply(wire.FAILED, json.dumps([code, text]).encode())
                return
            os.close(given)
            given = made
        channel.reply(wire.RETURNED, os.pread(given, os.fstat(given).st_size, 0))

    parent.serve(run_child)


def _file() -> int:
    return os.memfd_create("file", 0)


def _become_step(
    parent: forking.ConfinedParent,
    settings: dict[str, Any],
    command: list[str],
    printed: int,
    cpu_seconds: int,
) -> None:
    try:
        kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        os.dup2(printed, 1)
        os.dup2(printed, 2)
        # SIGXCPU comes first, so SIGKILL is never the source's doing.
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 2))
        forking.limit_memory_and_files(settings["memory_bytes"], settings["file_bytes"])
        parent.load_filter()
        os.execv(command[0], command)
    except (OSError, ValueError) as error:
        os.write(2, f"{command[0]}: {error}".encode())
    finally:
        os._exit(_COULD_NOT_START)
