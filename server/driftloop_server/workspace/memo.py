"""Remembers on this machine what a run file must not hold: where its models and its tasks are.

People publish run files, and take them from others. So a path or an address is never read from one.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from driftloop import messages

_MOST_KEPT = 2000


class Memo:
    """A memo is found by the run's first event, so it still is after the file has been moved.

    It is only a convenience, so a folder that cannot be written to is no error.
    """

    def __init__(self, cache: Path, started: messages.Started, run_file: Path) -> None:
        self._folder = cache / "resuming"
        self._run = _digest(f"{started.time} {started.model.alias} {started.tasks_sha256}")
        self._path = self._folder / f"{self._run}-{_digest(str(run_file.resolve()))}.json"

    def write(self, flags: dict[str, Any], task_set: messages.TaskSet | None) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if task_set:
                self._path.with_suffix(".tasks").write_bytes(task_set.SerializeToString())
            self._path.write_text(json.dumps(flags), "utf-8")
            for old in sorted(self._folder.glob("*.json"), key=os.path.getmtime)[:-_MOST_KEPT]:
                old.with_suffix(".tasks").unlink(missing_ok=True)
                old.unlink()

    def read_flags(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._find().read_text("utf-8")))
        return None

    def read_tasks(self) -> messages.TaskSet | None:
        with suppress(OSError, DecodeError):
            return messages.TaskSet.FromString(self._find().with_suffix(".tasks").read_bytes())
        return None

    def forget_tasks(self) -> None:
        """A finished run has them all in its file."""
        with suppress(OSError):
            self._find().with_suffix(".tasks").unlink()

    def _find(self) -> Path:
        """Two runs that began in the same second can be told apart only by their places."""
        alike = list(self._folder.glob(f"{self._run}-*.json"))
        return alike[0] if len(alike) == 1 else self._path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
