"""Defines a run file: how an event becomes a line of JSON, and how lines become events again.

Everything that reads a run file, here and in the server, takes its lines from `whole_lines`.
"""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.message import Message

from driftloop import messages
from driftloop.file_parts import FilePath

GZIP_MARK = b"\x1f\x8b"
FIRST_EVENTS = "started", "pilot_started"
OF_NO_RUN = "sweep_progress", "sweep_summary", "verdict_summary", "run_info"
_LONGEST_INDENTED = 64 << 20  # bytes, far more than any event has


class RunFileError(ValueError):
    """A file is not a run file, or is damaged. The message names the file."""


class Line(NamedTuple):
    """`number` counts from 1, and `end` is the number of bytes up to the end of the line."""

    number: int
    text: bytes
    end: int


def message_to_dict(message: Message) -> dict[str, Any]:
    """Returns the message as run files and `--json` have it."""
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def format_now() -> str:
    """Returns the present time as events record it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def format_line(event: messages.Event) -> bytes:
    return json.dumps(message_to_dict(event)).encode() + b"\n"


def read_events(path: FilePath) -> Iterator[messages.Event]:
    """Yields the events of a run file, which may be gzipped or cut short."""
    for line in whole_lines(read_lines(path), str(path)):
        try:
            yield parse_event(parse_record(line.text))
        except ValueError as error:
            raise RunFileError(f"{path}, line {line.number}: {error}") from None


def read_lines(source: FilePath | bytes) -> Generator[bytes, None, None]:
    """Yields every line of a file or of its content, and unpacks it if it is gzipped."""
    name = "the recording" if isinstance(source, bytes) else source
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        is_packed = file.read(len(GZIP_MARK)) == GZIP_MARK
        file.seek(0)
        try:
            yield from gzip.GzipFile(fileobj=file) if is_packed else file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise RunFileError(f"{name} is a damaged gzip file: {error}") from None


def whole_lines(lines: Iterable[bytes], name: str) -> Iterator[Line]:
    """Yields the lines that are not blank, except a last one that stops short of being JSON.

    Such a line is torn, since a run may be killed in the middle of a write. A file that was torn in
    its first line thus has no lines. It raises RunFileError if the first line begins no run.
    """
    filled = _unindented(_filled_lines(lines))
    line, following = next(filled, None), next(filled, None)
    if line is None or (following is None and _is_torn_start(line.text)):
        return
    if not _begins_a_run(line.text):
        raise RunFileError(
            f"{name}, line {line.number}: this is not a run file, which is JSON Lines in UTF-8 "
            "and begins with `started`"
        )
    while following is not None:
        yield line
        line, following = following, next(filled, None)
    if not _is_torn(line.text):
        yield line


def parse_record(text: bytes) -> dict[str, Any]:
    """Returns the JSON object on a line, or raises ValueError."""
    try:
        record = json.loads(text.decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8. Save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise ValueError(f"not valid JSON at column {error.pos + 1}: {problem}") from None
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    if not isinstance(record, dict):
        raise ValueError("expected a JSON object, in braces")
    return record


def parse_event(record: dict[str, Any]) -> messages.Event:
    """Returns the event, without any field that a later release added, or raises ValueError."""
    with suppress(ValueError, TypeError, AttributeError):
        return messages.Event(**record)  # many times as fast, and it takes all that we write
    try:
        return json_format.ParseDict(record, messages.Event(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, AttributeError) as error:
        raise ValueError(f"not an event of a run: {str(error)[:200]}") from None


def _filled_lines(lines: Iterable[bytes]) -> Iterator[Line]:
    end = 0
    for number, text in enumerate(lines, start=1):
        end += len(text)
        # Files that were joined with `cat` have byte-order marks on later lines too.
        if content := text.removeprefix(codecs.BOM_UTF8).rstrip():
            yield Line(number, content, end)


def _unindented(lines: Iterator[Line]) -> Iterator[Line]:
    """Makes one line of each object that a tool such as grpcurl or jq has spread over several."""
    for first in lines:
        if first.text != b"{":
            yield first
            continue
        text, end = bytearray(first.text), first.end
        for line in lines:
            text += line.text
            end = line.end
            if line.text == b"}" or len(text) > _LONGEST_INDENTED:
                break
        yield Line(first.number, bytes(text), end)


def _begins_a_run(text: bytes) -> bool:
    try:
        record = parse_record(text)
    except ValueError:
        return False
    return any(record.get(kind) is not None for kind in FIRST_EVENTS)


def _is_torn(text: bytes) -> bool:
    try:
        line = text.decode().lstrip()
        _, end = json.JSONDecoder().raw_decode(line)
    except (json.JSONDecodeError, UnicodeDecodeError):
        return True
    except (ValueError, RecursionError):
        return False  # It is past a limit of Python's, which `parse_record` will report.
    # A crash may leave zeros where data should be, but no write leaves two values on a line.
    return set(line[end:]) == {"\0"}


def _is_torn_start(text: bytes) -> bool:
    """Tells the beginning of a run from someone's one-line file, which must not be replaced."""
    written = text.strip(b"\0\r\n")
    openings = [f'{{"{kind}": '.encode() for kind in FIRST_EVENTS]
    is_like_a_run = any(each.startswith(written) or written.startswith(each) for each in openings)
    return is_like_a_run and _is_torn(text)
