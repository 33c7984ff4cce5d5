"""Runs the `driftloop` command, in this process or in one of its own."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
from click.testing import CliRunner

from driftloop import Access, Client
from driftloop.run_file import message_to_dict
from driftloop_server.cli import connection
from driftloop_server.cli.main import main
from driftloop_server.core.settings import Settings
from in_process import in_process

COMMAND = [sys.executable, "-m", "driftloop_server"]
# A shell's background job ignores SIGINT, and a command that it starts would inherit that.
INTERRUPTIBLE_COMMAND = ["env", "--default-signal=INT", *COMMAND]
# These are in the command lines of a server's processes, for `children_of`.
WORKER, SCORERS, SANDBOX = "worker_main models", "worker_main scorers", "driftloop_sandbox"


def driftloop(*arguments, cwd=".", env=None):
    """Runs a command in this process, and its private server on a thread."""

    @contextmanager
    def private_server(settings):
        with (
            in_process(Settings(**settings)) as server,
            Client(server.address, access=Access(), retries=0) as client,
        ):
            yield client

    with chdir(cwd), patch.object(connection, "_private_server", private_server):
        result = CliRunner(env=env).invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def spawned(*arguments, prefix=(), env=None, **options):
    """Runs a command as a user does, for the tests to which its processes matter."""
    command, env = [*prefix, *COMMAND, *map(str, arguments)], os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=env, **options)


def without(*system_calls):
    """Returns a `prefix` that runs a command on a kernel which lacks these, as gVisor does."""
    lines = [
        "import errno, os, sys, pyseccomp as s",
        "policy = s.SyscallFilter(s.ALLOW)",
        *(f"policy.add_rule(s.ERRNO(errno.ENOSYS), {name!r})" for name in system_calls),
        *["policy.add_rule(s.ERRNO(errno.EINVAL), 'prctl', s.Arg(0, s.EQ, 22))"]
        * ("seccomp" in system_calls),
        "policy.load()",
        "os.execv(sys.argv[1], sys.argv[1:])",
    ]
    return [sys.executable, "-c", "\n".join(lines)]


def json_from(*arguments, run=driftloop, **options):
    finished = run(*arguments, "--json", **options)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def error_from(*arguments, run=driftloop, **options):
    """Returns the one line that a failed command prints."""
    finished = run(*arguments, **options)
    lines = without_progress(finished.stderr)
    assert (finished.returncode, finished.stdout, len(lines)) == (1, "", 1), finished.stderr
    return lines[0]


def without_progress(stderr):
    """Returns the lines that do not end in an elapsed time, which a busy machine would add."""
    return [line for line in stderr.splitlines() if not re.search(r" \d+:\d\d:\d\d$", line)]


def to_json(message):
    return json.dumps(message_to_dict(message))


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@contextmanager
def serving(*arguments, env=None, prefix=(), until="serving", real_encoder=True):
    """Runs `driftloop serve` on a free port. `logs` grows as it runs."""
    program = COMMAND if real_encoder else [sys.executable, Path(__file__).with_name("scripted.py")]
    command = [*prefix, *program, "serve", *map(str, arguments)]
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
            found = json.loads(line)
            reader = threading.Thread(target=logs.extend, args=[process.stderr])
            reader.start()
            yield SimpleNamespace(
                address=found["address"],
                url=f"http://{found.get('http_address')}",
                process=process,
                logs=logs,
            )
        finally:
            process.kill() if prefix else process.terminate()
            process.wait()
        reader.join()


def logged(server, event):
    """Waits for a line of the log."""
    return eventually(lambda: [json.loads(line) for line in server.logs if f'"{event}' in line])[0]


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
