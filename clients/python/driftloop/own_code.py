"""Makes tasks from the caller's own code, through the full package's `driftloop tasks`."""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from driftloop.file_parts import FilePath


def tasks_from(
    *paths: FilePath,
    pytest: bool = False,
    pytest_args: str | None = None,
    pytest_seconds: float | None = None,
    python: FilePath | None = None,
    since: str | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Makes tasks from your files, folders or packages, as `driftloop tasks` does.

    It prints what was skipped and why, and raises RuntimeError if no task could be made. With
    `since`, it returns none if no function has changed.
    """
    require_the_full_package()
    values = {"pytest-args": pytest_args, "pytest-seconds": pytest_seconds, "python": python}
    values["since"] = since
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    if pytest:
        flags.append("--pytest")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "tasks.jsonl")
        flags += [f"--out={out}", f"--seed={seed}"]
        command = [sys.executable, "-P", "-m", "driftloop_server", "tasks", *flags, "--", *paths]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        print(finished.stdout.partition(f"Task file: {out}\n")[0].strip(), file=sys.stderr)
        if finished.returncode:
            raise RuntimeError(finished.stderr.strip().rpartition("\n")[2])
        for line in finished.stderr.splitlines():
            if line.startswith("Warning"):
                print(line, file=sys.stderr)
        tasks = list(map(json.loads, out.read_bytes().splitlines()))
        if tasks:
            del tasks[-1]["checksum"]  # it is of the file, and not of the task
        return tasks


def has_the_full_package() -> bool:
    return find_spec("driftloop_server") is not None


def require_the_full_package() -> None:
    if not has_the_full_package():
        raise RuntimeError(
            "this needs the full driftloop package, and only its client is installed"
        )
