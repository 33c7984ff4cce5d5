"""Confines a process, and starts Node.js in it.

With the addon this process becomes Node.js, which forks the children. Without it, each child
starts a Node.js of its own.
"""

import fcntl
import json
import os
import resource

from driftloop_sandbox.inside import forking
from driftloop_sandbox.inside.socket_channel import SocketChannel

_STACK_BYTES = 8 << 20  # each of Node's threads reserves this much, and V8 uses only 1 MiB


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    parent = forking.ConfinedParent(
        settings, settings["readable"], executable=settings["executable"], stack_bytes=_STACK_BYTES
    )
    forking.limit(resource.RLIMIT_FSIZE, settings["printed_bytes"])

    def start_node(descriptor: int, **variables: str) -> None:
        os.set_inheritable(descriptor, True)
        variables |= {
            "DRIFTLOOP_SOCKET": str(descriptor),
            "MALLOC_ARENA_MAX": "1",  # or each thread would reserve 64 MiB
        }
        os.execve(settings["command"][0], settings["command"], os.environ | variables)

    def run_child(channel: SocketChannel) -> None:
        fcntl.fcntl(1, fcntl.F_SETFL, os.O_APPEND)  # JavaScript can truncate, and cannot seek
        parent.load_filter()
        start_node(channel.descriptor)

    if not settings["addon"]:
        parent.serve(run_child)
        return
    if parent_filter := forking.working_filter(settings["parent_seccomp"]):
        parent_filter.load()
    start_node(
        parent.control.fileno(),
        DRIFTLOOP_ADDON=settings["addon"],
        DRIFTLOOP_SECCOMP=settings["seccomp"] if parent.seccomp else "",
    )
