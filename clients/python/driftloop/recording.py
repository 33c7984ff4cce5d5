"""Packs what a run has recorded so far, for the `resume` field of its request."""

import gzip
import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from driftloop import messages

_REASONING_KEPT = 20  # characters, which show that there was some


def resume_file(recorded: str | os.PathLike[str] | Iterable[messages.Event]) -> messages.File:
    """Returns the value for `resume`, given a run file's path or the events received so far.

    It is compressed, and leaves out the reasoning and the test results, which the server does not
    need. So even a run file of gigabytes fits a request.
    """
    if not isinstance(recorded, str | os.PathLike):
        events = (MessageToDict(slimmed(e), preserving_proto_field_name=True) for e in recorded)
        return _packed("the earlier run", (json.dumps(event).encode() + b"\n" for event in events))
    name = os.fsencode(Path(recorded).name).decode(errors="replace")
    with (gzip.open if name.endswith(".gz") else open)(recorded, "rb") as lines:
        return _packed(name, map(_slimmed_line, lines))


def joined(first: messages.File, then: messages.File) -> messages.File:
    """Appends one packed recording to another, which may be plain, or empty, or torn at its end."""
    is_packed = first.content.startswith(b"\x1f\x8b")
    text = gzip.decompress(first.content) if is_packed else first.content
    whole, _, last = text.rstrip().rpartition(b"\n")
    with suppress(ValueError):
        json.loads(last)
        whole = text.rstrip()
    start = _packed(first.name or then.name, [whole, b"\n"])
    return messages.File(name=start.name, content=start.content + then.content)


def slimmed(event: messages.Event) -> messages.Event:
    """Returns a copy that has only what resuming needs."""
    copy = messages.Event()
    copy.CopyFrom(event)
    if copy.step.HasField("execution"):
        copy.step.ClearField("execution")
    bodies = copy.step, copy.prediction, copy.attempt
    for made in (*(body.generation for body in bodies), copy.attempt.critique):
        if made.reasoning:
            made.reasoning = made.reasoning[:_REASONING_KEPT]
    return copy


def _slimmed_line(line: bytes) -> bytes:
    """Leaves a line that it cannot read as it is, for the server to report."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        event = json.loads(line)
        body = event.get("step") or event.get("prediction") or event["attempt"]
        body.pop("execution", None)
        for made in (body[name] for name in ("generation", "critique") if name in body):
            made["reasoning"] = made.get("reasoning", "")[:_REASONING_KEPT]
        return json.dumps(event).encode() + b"\n"
    return line


def _packed(name: str, lines: Iterable[bytes]) -> messages.File:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as file:
        file.writelines(lines)
    return messages.File(name=name, content=packed.getvalue())
