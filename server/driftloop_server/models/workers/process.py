"""Starts a worker's process. It imports little, so that a server can call it before all else."""

import os
import subprocess
import sys

_early: dict[str, subprocess.Popen[bytes]] = {}


def start_early(name: str) -> None:
    """Starts the process that `started` will return, so that its imports run beside ours."""
    _early[name] = started(name)


def started(name: str) -> subprocess.Popen[bytes]:
    return _early.pop(name, None) or subprocess.Popen(
        [sys.executable, "-P", "-m", "driftloop_server.models.workers.worker_main", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"GGML_NO_BACKTRACE": "1", **os.environ},  # or an abort waits for a debugger
        # The first keeps Ctrl-C from reaching the worker on POSIX, and the second on Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
