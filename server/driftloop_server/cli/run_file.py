"""Writes a run file, which holds a study's events as JSON Lines, each flushed as it arrives."""

import contextlib
import hashlib
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TextIO

import click
from filelock import FileLock, Timeout

from driftloop import messages, resume_file
from driftloop_server.cli import earlier_run
from driftloop_server.cli.output import json_of, printable
from driftloop_server.cli.resume_command import resume_command

EXIT_STOPPED = 3


class RunFile:
    """Records events. The file opens at the first, so a refused request leaves nothing behind.

    With `resume`, it continues that file, or a copy of it if `path` is another.
    """

    def __init__(
        self, path: Path | None, force: bool, resume: Path | None = None, *, is_new_run: bool = True
    ) -> None:
        self._is_new_run = is_new_run
        self.path, self._force, self._resume = path or resume, force, resume
        self._continues = bool(resume and self.path and self.path.resolve() == resume.resolve())
        if path and not (force or self._continues) and path.is_file() and path.stat().st_size:
            raise _exists(path)
        if resume and not earlier_run.has_started(resume):  # it was cut off before its first line
            self._force, self._continues, self._resume = force or self._continues, False, None
        self._file: TextIO | None = None
        self._is_finished, self._held = False, contextlib.ExitStack()

    def earlier(self) -> messages.File | None:
        """Returns what the request's `resume` is to hold."""
        return resume_file(self._resume) if self._resume else None

    def recording(self, events: Iterable[messages.Event]) -> Iterator[messages.Event]:
        """Yields the events as they are written. After `started` come outlines of earlier ones."""
        for event in events:
            if self._resume and event.HasField("started"):
                if not event.started.resumed:
                    raise click.ClickException("the server is too old to resume a run")
                yield event
                yield from earlier_run.outline(self._resume)
                continue
            if event.HasField("started") and self._is_new_run:
                event.started.time = datetime.now(UTC).isoformat(timespec="seconds")
            try:
                self._file = self._file or self._open()
                self._file.write(json_of(event) + "\n")
                self._file.flush()
            except OSError as error:
                raise click.ClickException(f"cannot write {self.path}: {error.strerror}") from None
            self._is_finished = event.HasField("summary") and not event.summary.stopped
            yield event

    def __enter__(self) -> Self:
        if self.path:
            self._lock(self.path)
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._held.callback(signal.signal, signal.SIGTERM, handler)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._held.close()
        if self._file:
            with contextlib.suppress(OSError):  # the write that failed has been reported
                self._file.close()
        elif not (self._continues and isinstance(error, KeyboardInterrupt)):
            return
        if self._is_finished or not error or not (advice := self.how_to_resume()):
            return
        partial = f"\n{self.path} holds a partial run. {advice}"
        if isinstance(error, click.ClickException):
            raise click.ClickException(error.message + partial) from None
        click.echo(partial, err=True)

    def how_to_resume(self) -> str:
        if not (_can_resume() and self.path and self.path.is_file()):
            return ""
        return f"To continue it:\n  {printable(resume_command(self.path))}"

    def _lock(self, path: Path) -> None:
        """Keeps two commands from writing one file, and from paying for the same replies."""
        if path.exists() and not path.is_file():
            return
        name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:24]
        try:
            lock = FileLock(Path(tempfile.gettempdir(), f"driftloop-{name}.lock"), timeout=0)
            self._held.enter_context(lock)
        except Timeout:
            raise click.ClickException(f"another command is writing {path}") from None
        except OSError:
            pass  # the lock is a courtesy, and no reason to refuse a run

    def _open(self) -> TextIO:
        if not self.path:
            return self._open_new()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._resume:
            if not self._continues:
                shutil.copyfile(self._resume, self.path)
            earlier_run.prepare_to_append(self.path)
            return self.path.open("a", encoding="utf-8", newline="\n")
        file = self.path.open("w" if self._force else "a", encoding="utf-8", newline="\n")
        if self.path.is_file() and file.tell():  # written while the model was loading
            file.close()
            raise _exists(self.path)
        return file

    def _open_new(self) -> TextIO:
        while True:
            self.path = Path("runs", time.strftime("%Y%m%d-%H%M%S.jsonl"))
            self.path.parent.mkdir(exist_ok=True)
            try:
                file = self.path.open("x", encoding="utf-8", newline="\n")
            except FileExistsError:
                time.sleep(1)  # another run started in the same second
            else:
                self._lock(self.path)
                return file


def _can_resume() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and "resume" in context.params)


def _exists(path: Path) -> click.ClickException:
    resume = f", or continue it with --resume {path}" * _can_resume()
    return click.ClickException(f"{path} exists. Name another file, or add --force{resume}")
