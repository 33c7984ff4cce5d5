"""Starts a private server, where the full driftloop package is installed beside this client."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from driftloop.access import Access
from driftloop.client import Client
from driftloop.file_parts import FilePath
from driftloop.own_code import require_the_full_package


@contextmanager
def private_server(*models: FilePath, **settings: Any) -> Iterator[Client]:
    """Starts a server that only this process can reach, and yields a client of it.

    `models` are written as for `--model`, and default to the quick start's. `settings` are the
    flags of `driftloop serve`, such as `threads=4`. It raises RuntimeError if it cannot start.
    """
    require_the_full_package()
    if model := settings.pop("model", None):
        models = (*models, model)
    if models:
        settings["models"] = models
    with tempfile.TemporaryFile() as log, server_process(settings, log) as client:
        if not client:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"the server did not start: {cause}")
        yield client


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
