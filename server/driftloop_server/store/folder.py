"""Keeps one detached run on disk, in a folder whose files only ever grow.

Beside its run files the folder has the request, and a journal of the events that belong to no run
file. Every event has its number, by which the files merge into the run's one stream.
"""

import heapq
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from google.protobuf import json_format

from driftloop import messages
from driftloop.run_file import OF_NO_RUN, format_line, parse_event, parse_record
from driftloop_server.core.errors import BadFileError, NoRoomError
from driftloop_server.core.records import located

REQUEST, JOURNAL = "request.json", "journal.log"
UNFINISHED_MARK = ".part-"  # begins the name of a folder that is being made or removed
_NUMBER = re.compile(rb'"number": (\d+)\}\s*$')
_BATCH_BYTES = 1 << 20


class _Line(NamedTuple):
    number: int
    file: int
    text: bytes


def create(folder: Path, request: messages.StartRunRequest, first: messages.Event) -> None:
    """Makes the folder whole or not at all, and safe from a loss of power."""
    draft = folder.with_name(UNFINISHED_MARK + folder.name)
    request_text = json_format.MessageToJson(request, preserving_proto_field_name=True)
    with _writing():
        draft.mkdir()
        for name, content in {REQUEST: request_text.encode(), JOURNAL: format_line(first)}.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        draft.rename(folder)


def remove(folder: Path) -> None:
    if folder.exists():
        with _writing():
            shutil.rmtree(folder.rename(folder.with_name(UNFINISHED_MARK + folder.name)))


def read_request(folder: Path) -> messages.StartRunRequest:
    try:
        return json_format.Parse((folder / REQUEST).read_bytes(), messages.StartRunRequest())
    except (OSError, ValueError, json_format.ParseError) as error:
        raise BadFileError(f"cannot read the run's {REQUEST}: {error}") from None


def append(folder: Path, names: Sequence[str], event: messages.Event) -> None:
    """Adds a numbered event to the journal or to its run's file, which `names` has by its id."""
    name = JOURNAL if event.WhichOneof("event") in OF_NO_RUN else names[event.id.run]
    event.ClearField("id")
    with _writing(), (folder / name).open("ab", buffering=0) as file:
        end, line = file.tell(), format_line(event)
        if file.write(line) < len(line):
            file.truncate(end)
            raise NoRoomError("the server's --runs-dir is full")


def cut_torn_lines(folder: Path, names: Sequence[str]) -> None:
    """Removes what a kill left of each file's last line."""
    for path in (folder / name for name in (*names, JOURNAL)):
        if path.exists():
            with _writing(), path.open("r+b") as file:
                file.truncate(sum(map(len, _whole_lines(file))))


def read_last(path: Path, *kinds: str) -> messages.Event | None:
    """Returns the file's last event of those kinds."""
    openings, found = tuple(f'{{"{kind}": '.encode() for kind in kinds), None
    if path.exists():
        with path.open("rb") as file:
            for line in _whole_lines(file):
                if line.startswith(openings):
                    found = line
    with located(path.name):
        return parse_event(parse_record(found)) if found else None


def measure_files(folder: Path, names: Sequence[str]) -> dict[Path, int]:
    """Returns the size of each of those files that has begun."""
    paths = (folder / name for name in names)
    return {path: size for path in paths if path.exists() and (size := path.stat().st_size)}


class EventReader:
    """This reads a run's stream, and goes on where it stopped as the files grow."""

    def __init__(self, folder: Path, names: Sequence[str], after: int = 0) -> None:
        self._paths = [folder / name for name in (*names, JOURNAL)]
        self._offsets = [0] * len(self._paths)
        self._after = after

    def read(self, until: int | None = None) -> list[messages.Event]:
        """Returns the next events up to that number, or none if there are no more."""
        events, size = list[messages.Event](), 0
        with ExitStack() as held:
            files = {
                place: held.enter_context(path.open("rb"))
                for place, path in enumerate(self._paths)
                if path.exists()
            }
            for line in heapq.merge(*map(self._read_lines, files, files.values())):
                if size > _BATCH_BYTES or (until is not None and line.number > until):
                    break
                self._offsets[line.file] += len(line.text)
                if line.number > self._after:
                    events.append(self._parse(line))
                    size += len(line.text)
        return events

    def _read_lines(self, place: int, file: IO[bytes]) -> Iterator[_Line]:
        file.seek(self._offsets[place])
        for text in _whole_lines(file):
            if not (number := _NUMBER.search(text[-40:])):
                raise BadFileError(f"{self._paths[place].name} has been edited, or is damaged")
            yield _Line(int(number[1]), place, text)

    def _parse(self, line: _Line) -> messages.Event:
        path = self._paths[line.file]
        with located(path.name):
            event = parse_event(parse_record(line.text))
        if line.file and path.name != JOURNAL:
            event.id.run = line.file
        return event


def _whole_lines(file: IO[bytes]) -> Iterator[bytes]:
    for line in file:
        if not line.endswith(b"\n"):
            return  # what follows would be the rest of this line, if it is being written
        yield line


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoRoomError(f"the server cannot write its --runs-dir: {error.strerror}") from None
