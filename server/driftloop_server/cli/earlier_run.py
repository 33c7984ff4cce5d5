"""Makes ready a run file that a command is to continue."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from google.protobuf import json_format

from driftloop import messages

_STARTS = b'{"started": ', b'{"pilot_started": '
_COUNTED = {"step", "task", "item", "attempt", "chain_finished", "prediction", "pilot_answer"}


def first_event(path: Path) -> messages.Event | None:
    """Returns the event that starts the run, or None if the file was cut off inside that line.

    It refuses a file that cannot be appended to.
    """
    try:
        with path.open("rb") as file:
            lines = filter(bytes.strip, file)
            first, is_alone = next(lines, b""), not next(lines, b"")
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
    if (record := _record(first)).keys() & {"started", "pilot_started"}:
        with suppress(json_format.ParseError, TypeError, AttributeError):
            return json_format.ParseDict(record, messages.Event(), ignore_unknown_fields=True)
    torn = first.strip(b"\0\r\n")
    if is_alone and not record and any(each.startswith(torn[: len(each)]) for each in _STARTS):
        return None
    if first.startswith(b"\x1f\x8b"):
        raise click.ClickException(f"{path} is gzipped. Unpack it, so that it can be continued")
    raise click.ClickException(
        f"{path}, line 1: this is not a run file in UTF-8, which has `started` on its first line"
    )


def outline(path: Path) -> Iterator[messages.Event]:
    """Yields as much of the file's events as a progress bar needs."""
    with path.open("rb") as file:
        for record in map(_record, file):
            for kind in record.keys() & _COUNTED:
                names = record[kind].keys() & {"index", "set_aside_reason", "invertible"}
                fields: dict[str, Any] = {kind: {name: record[kind][name] for name in names}}
                yield messages.Event(**fields)


def prepare_to_append(path: Path) -> None:
    """Removes a torn last line, and a summary that is about to be written again."""
    with path.open("r+b") as file:
        last, end = deque[tuple[int, bytes]](maxlen=2), 0
        for line in file:
            last.extend([(end, line)] * bool(line.strip()))
            end += len(line)
        for start, line in reversed(last):
            if (record := _record(line)) and "summary" not in record:
                break
            end = start
        file.truncate(end)
        file.seek(end - 1)
        if file.read(1) != b"\n":
            file.write(b"\n")


def _record(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
