"""Writes a run's events to its file as they arrive, or continues the file of an earlier try."""

import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from driftloop import messages, run_file
from driftloop.claims import claiming, locking, require_replaceable
from driftloop.file_parts import FilePath
from driftloop.recording import resume_file

# A resumed run gives these events again, or tries again what they record.
_SUPERSEDED_EVENTS = *run_file.FIRST_EVENTS, "chain_error", "summary"
# These fields are most of a file, and their tokens were used by an earlier try.
_BULKY_FIELDS = "critique", "execution", "first_try", "generation"


@contextmanager
def claiming_run_file(
    out: Path | None, resume: Path | None, *, force: bool, inputs: Iterable[FilePath]
) -> Iterator[None]:
    """Claims the file to write and locks the one to resume, which may be the same."""
    with ExitStack() as held:
        if path := out or resume:
            continues = _is_same_file(path, resume)
            held.enter_context(claiming(path, force=force or continues, inputs=inputs))
            if resume and not continues:
                held.enter_context(locking(resume))
        yield


class RunWriter:
    """Records events. The file opens at the first, so a refused request leaves nothing behind.

    Its caller has claimed `path`, and without one nothing is written. With `resume`, it continues
    that file, or a copy of it if `path` is another. It `replaces` what `path` holds only if it is
    told to. Only a run that `is_new_run` gets the present time.

    Attributes:
        continues: Whether `path` is the file that is resumed.
        summary: The run's summary, once that has been recorded.
    """

    def __init__(
        self,
        path: Path | None,
        resume: Path | None = None,
        *,
        replaces: bool = False,
        is_new_run: bool = True,
    ) -> None:
        self.path = path
        self.continues = _is_same_file(path, resume)
        self.summary: messages.Summary | None = None
        self._replaces, self._is_new_run = replaces, is_new_run
        start = read_start(resume) if resume else None
        self._resume = resume if start else None
        self._is_in_pilot = start is not None and start.HasField("pilot_started")
        self._file: BinaryIO | None = None

    @property
    def has_written(self) -> bool:
        return self._file is not None

    def pack_earlier_run(self) -> messages.File | None:
        """Returns what the request's `resume` is to hold."""
        return resume_file(self._resume) if self._resume else None

    def record(self, event: messages.Event) -> Iterable[messages.Event]:
        """Writes the event, and returns the events that a display is now to follow.

        Those are the event itself, and after the start of a resumed run outlines of earlier ones.
        """
        if self._resume and (event.started.resumed or event.pilot_started.resumed):
            return _outline_run(event, self._resume)
        if (kind := event.WhichOneof("event")) in run_file.FIRST_EVENTS and self._is_new_run:
            getattr(event, str(kind)).time = run_file.format_now()
        self._write(event)
        if event.HasField("summary"):
            self.summary = event.summary
        return [event]

    def recording(self, events: Iterable[messages.Event]) -> Iterator[messages.Event]:
        """Records each event, and yields what `record` returns."""
        for event in events:
            yield from self.record(event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with suppress(OSError):  # each line is flushed, so the failure was already raised
                self._file.close()

    def _write(self, event: messages.Event) -> None:
        if not self.path:
            return
        if not self._file:
            self._file = self._open(self.path)
        if event.HasField("pilot_started"):
            self._is_in_pilot = True
        elif event.HasField("started") and self._is_in_pilot and self.path.is_file():
            # The pilot's answers come again, after the line that must be the first.
            self._file.seek(0)
            self._file.truncate()
        self._file.write(run_file.format_line(event))
        self._file.flush()

    def _open(self, path: Path) -> BinaryIO:
        if not (self._replaces or self.continues):
            require_replaceable(path)  # again, as it may have been written while the model loaded
        if not self._resume:
            return path.open("wb")
        if not self.continues:
            shutil.copyfile(self._resume, path)
        _prepare_to_append(path)
        return path.open("ab")


def read_start(path: Path) -> messages.Event | None:
    """Returns the event that starts the run, or None if the file was cut off inside that line.

    It raises RunFileError for a file that cannot be appended to.
    """
    with path.open("rb") as file:
        if file.read(len(run_file.GZIP_MARK)) == run_file.GZIP_MARK:
            raise run_file.RunFileError(
                f"{path} is gzipped. Unpack it, so that it can be continued"
            )
    return next(run_file.read_events(path), None)


def _outline_run(start: messages.Event, path: Path) -> Iterator[messages.Event]:
    """Yields `start`, and then the file's events without their replies and passing tests."""
    yield start
    for line in run_file.whole_lines(run_file.read_lines(path), str(path)):
        for kind, body in run_file.parse_record(line.text).items():
            if kind not in _SUPERSEDED_EVENTS and isinstance(body, dict):
                outline = {name: body[name] for name in body if name not in _BULKY_FIELDS}
                execution = body.get("execution")
                if isinstance(execution, dict) and not execution.get("passed"):
                    outline["execution"] = execution  # a display may show this failure
                yield run_file.parse_event({kind: outline})


def _prepare_to_append(path: Path) -> None:
    """Removes a torn last line, and a summary that is about to be written again."""
    with path.open("r+b") as file:
        last_lines = deque(run_file.whole_lines(file, str(path)), maxlen=2)
        if "summary" in run_file.parse_record(last_lines[-1].text):
            last_lines.pop()
        end = last_lines[-1].end
        file.truncate(end)
        file.seek(end - 1)
        if file.read(1) != b"\n":
            file.write(b"\n")


def _is_same_file(path: Path | None, other: Path | None) -> bool:
    return path is not None and other is not None and path.resolve() == other.resolve()
