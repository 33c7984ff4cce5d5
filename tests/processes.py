"""The `driftloop` command, run as a user runs it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil

COMMAND = [sys.executable, "-m", "driftloop_server"]
WORKER, SANDBOX = "worker_main", "driftloop_sandbox"  # for `children_of`


def driftloop(*arguments, prefix=(), **options):
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def json_from(*arguments, **options):
    finished = driftloop(*arguments, "--json", **options)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def error_from(*arguments, **options):
    """The one line that a failed command prints."""
    finished = driftloop(*arguments, **options)
    assert (finished.returncode, finished.stdout) == (1, "")
    [line] = finished.stderr.splitlines()
    return line


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@contextmanager
def serving(*arguments, env=None, prefix=(), until="serving"):
    """`driftloop serve` on a free port. `logs` grows as it runs."""
    command = [*prefix, *COMMAND, "serve", *map(str, arguments)]
    env = {"DRIFTLOOP_LISTEN": "127.0.0.1:0", **(env or os.environ)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            logs = []
            for line in process.stderr:
                logs.append(line)
                if f'"event": "{until}"' in line:
                    break
            else:
                raise AssertionError("".join(logs))
            address = json.loads(line)["address"]
            reader = threading.Thread(target=logs.extend, args=[process.stderr])
            reader.start()
            yield SimpleNamespace(address=address, process=process, logs=logs)
        finally:
            process.kill() if prefix else process.terminate()
            process.wait()
        reader.join()


def logged(server, event):
    """Waits for a line of the log."""
    return eventually(lambda: [json.loads(own) for own in server.logs if f'"{event}' in own])[0]


def eventually(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen within a minute"
        time.sleep(0.02)
    return found


def children_of(process, mark):
    """Those that have `mark` in their command line."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * (mark in " ".join(child.cmdline()))
    return found
