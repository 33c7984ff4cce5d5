"""Packs what a run has recorded so far, for the `resume` field of its request."""

import gzip
import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from google.protobuf.json_format import MessageToDict

from driftloop import messages, run_file
from driftloop.file_parts import FilePath, name_files

_REASONING_KEPT = 20  # characters, which show that there was some
_UNNAMED = "the earlier run"


def resume_file(recorded: FilePath | Iterable[messages.Event]) -> messages.File:
    """Returns the value for `resume`, given a run file's path or the events received so far.

    It is compressed, and leaves out the reasoning and the test results, which the server does not
    need. So even a run file of gigabytes fits a request.
    """
    if isinstance(recorded, str | os.PathLike):
        [name] = name_files([recorded])
        return _pack(name, map(_slim_line, run_file.read_lines(recorded)))
    return _pack(_UNNAMED, map(format_slim_line, recorded))


def append_lines(recording: messages.File, lines: Iterable[bytes]) -> messages.File:
    """Returns the recording with more lines. It may be plain, or empty, or torn at its end."""
    name = recording.name or _UNNAMED
    whole = run_file.whole_lines(run_file.read_lines(recording.content), name)
    return _pack(name, chain((line.text + b"\n" for line in whole), lines))


def format_slim_line(event: messages.Event) -> bytes:
    """Returns the event as a line that has only what resuming needs."""
    return _format_slim(MessageToDict(event, preserving_proto_field_name=True))


def _slim_line(line: bytes) -> bytes:
    """Leaves a line that it cannot read as it is, for the server to report by its number."""
    with suppress(ValueError, TypeError, AttributeError):
        return _format_slim(run_file.parse_record(line))
    return line


def _format_slim(record: dict[str, Any]) -> bytes:
    for kind in record.keys() & {"step", "prediction", "attempt"}:
        body = record[kind]
        body.pop("execution", None)
        for name in body.keys() & {"generation", "critique", "first_try"}:
            if reasoning := body[name].get("reasoning"):
                body[name]["reasoning"] = reasoning[:_REASONING_KEPT]
    return json.dumps(record).encode() + b"\n"


def _pack(name: str, lines: Iterable[bytes]) -> messages.File:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as file:
        file.writelines(lines)
    return messages.File(name=name, content=packed.getvalue())
