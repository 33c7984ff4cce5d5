"""Uses the full driftloop package, where it is installed beside this client."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from driftloop.access import Access
from driftloop.client import Client
from driftloop.file_parts import FilePath


@contextmanager
def private_server(*models: FilePath, **settings: Any) -> Iterator[Client]:
    """Starts a server that only this process can reach, and yields a client of it.

    `models` are written as for `--model`, and default to the quick start's. `settings` are the
    flags of `driftloop serve`, such as `threads=4`. It raises RuntimeError if it cannot start.
    """
    _require_the_full_package()
    if models := (*models, *filter(None, [settings.pop("model", None)])):
        settings["models"] = models
    with tempfile.TemporaryFile() as log, server_process(settings, log) as client:
        if not client:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise RuntimeError(f"the server did not start: {''.join(cause)}")
        yield client


def tasks_from(*paths: FilePath, pytest: bool = False, seed: int = 0) -> list[dict[str, Any]]:
    """Makes tasks from your files, folders or packages, as `driftloop tasks` does.

    It prints what was skipped and why, and raises RuntimeError if no task could be made.
    """
    _require_the_full_package()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "tasks.jsonl")
        flags = ["--out", str(out), "--seed", str(seed), *["--pytest"] * pytest, "--"]
        command = [sys.executable, "-P", "-m", "driftloop_server", "tasks", *flags, *paths]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        print(finished.stdout.removesuffix(f"Task file: {out}\n").strip(), file=sys.stderr)
        if finished.returncode:
            raise RuntimeError(finished.stderr.strip().rpartition("\n")[2])
        for line in finished.stderr.splitlines():
            if line.startswith("Warning"):
                print(line, file=sys.stderr)
        tasks = list(map(json.loads, out.read_bytes().splitlines()))
        del tasks[-1]["checksum"]  # it is of the file, and not of the task
        return tasks


@contextmanager
def server_process(
    settings: Mapping[str, Any], log: IO[bytes] | None = None
) -> Iterator[Client | None]:
    """Yields a client of a new server, or None once that has told `log` why it cannot start."""
    # It ends when its input closes, so it cannot outlive this process however that ends.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "driftloop_server.rpc.private"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
        # Either one keeps it out of reach of Ctrl-C.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            # Not on its command line, which other users can read, as a header may hold a key.
            given = json.dumps({"log_level": "warning", **settings}, default=os.fspath)
            print(given, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                yield None
                return
            address, token = json.loads(answer)
            with Client(address, access=Access(token=token), retries=0) as client:
                yield client
        finally:
            process.stdin.close()
            process.wait()  # which Popen does not do after Ctrl-C


def _require_the_full_package() -> None:
    if not find_spec("driftloop_server"):
        raise RuntimeError(
            "this needs the full driftloop package, and only its client is installed"
        )
