"""Writes a run's events as JSON Lines, each flushed as it arrives."""

import shutil
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TextIO

from driftloop import messages, resume_file
from driftloop_server.cli import destinations, earlier_run
from driftloop_server.cli.output import json_of


class RunWriter:
    """Records events. The file opens at the first, so a refused request leaves nothing behind.

    Its caller has claimed `path`. Without one, it takes a new name under `runs`. With `resume`, it
    continues that file, or a copy of it if `path` is another. It `replaces` what `path` holds only
    if it is told to.
    """

    def __init__(
        self,
        path: Path | None,
        resume: Path | None = None,
        *,
        replaces: bool = False,
        is_new_run: bool = True,
    ) -> None:
        self.path, self._replaces, self._is_new_run = path, replaces, is_new_run
        self._continues = bool(resume and path and path.resolve() == resume.resolve())
        start = earlier_run.first_event(resume) if resume else None
        self._resume = resume if start else None
        self._replaces |= self._continues and not start  # it was cut off inside its first line
        self._is_in_pilot = bool(start and start.HasField("pilot_started"))
        self._file: TextIO | None = None
        self._held, self.is_finished = ExitStack(), False

    @property
    def has_written(self) -> bool:
        return self._file is not None

    def earlier(self) -> messages.File | None:
        """Returns what the request's `resume` is to hold."""
        return resume_file(self._resume) if self._resume else None

    def recording(self, events: Iterable[messages.Event]) -> Iterator[messages.Event]:
        """Yields the events as they are written. After the first come outlines of earlier ones."""
        for event in events:
            if self._resume and (event.started.resumed or event.pilot_started.resumed):
                yield event
                yield from earlier_run.outline(self._resume)
                continue
            if event.HasField("started") and self._is_new_run:
                event.started.time = datetime.now(UTC).isoformat(timespec="seconds")
            with destinations.writing(self.path or Path("runs")):
                self._write(event)
            self.is_finished = event.HasField("summary") and not event.summary.stopped
            yield event

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._held.callback(signal.signal, signal.SIGTERM, handler)
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with suppress(OSError):  # the write that failed has been reported
                self._file.close()
        self._held.close()

    def _write(self, event: messages.Event) -> None:
        self._file = self._file or self._open()
        if event.HasField("started") and self._is_in_pilot and self.path and self.path.is_file():
            # The pilot's answers come again, after the line that must be the first.
            self._file.seek(0)
            self._file.truncate()
        self._is_in_pilot |= event.HasField("pilot_started")
        self._file.write(json_of(event) + "\n")
        self._file.flush()

    def _open(self) -> TextIO:
        if not self.path:
            return self._open_new()
        if not (self._replaces or self._continues) and destinations.holds_something(self.path):
            raise destinations.not_replaced(self.path)  # written while the model was loading
        if not self._resume:
            return self.path.open("w", encoding="utf-8", newline="\n")
        if not self._continues:
            shutil.copyfile(self._resume, self.path)
        earlier_run.prepare_to_append(self.path)
        return self.path.open("a", encoding="utf-8", newline="\n")

    def _open_new(self) -> TextIO:
        self.path = new_path(".jsonl")
        self._held.enter_context(destinations.locking(self.path))
        return self.path.open("w", encoding="utf-8", newline="\n")


def new_path(suffix: str) -> Path:
    """Makes an empty file under `runs` that is named for the time, or without a suffix a folder."""
    Path("runs").mkdir(exist_ok=True)
    while True:
        path = Path("runs", time.strftime("%Y%m%d-%H%M%S") + suffix)
        try:
            if suffix:
                path.touch(exist_ok=False)
            else:
                path.mkdir()
        except FileExistsError:
            time.sleep(1)  # another command started in the same second
        else:
            return path
