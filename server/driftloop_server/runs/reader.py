"""Reads a run file, and checks that its events fit together."""

from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

from google.protobuf import json_format

from driftloop import messages
from driftloop_server.core.errors import BadFileError, TornFileError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import located, records_in
from driftloop_server.runs import attempts, chains, predictions, probed
from driftloop_server.runs.places import generations, locate
from driftloop_server.runs.run import FORMAT_VERSION, Kind, Run
from driftloop_server.runs.upgrade import upgrade

_PARTS: dict[str, ModuleType] = {Kind.CYCLE: chains, Kind.RTCE: attempts, Kind.PROBE: probed}
_FIRST_EVENTS = {"started", "pilot_started"}


def read_run(file: File, *, with_steps: bool = True, to_resume: bool = False) -> Run:
    """Raises a BadRequestError that names the first bad line.

    A run that was cut short keeps its finished tasks, and gets a summary that is only `partial`.
    One that is read `to_resume` keeps its unfinished tasks too.
    """
    run = Run(file.name)
    try:
        for place, record in records_in(replace(file, is_run_file=True)):
            with located(place):
                if not run.started.format_version and not record.keys() & _FIRST_EVENTS:
                    raise BadFileError("this is not a run file, which begins with `started`")
                if with_steps or "step" not in record:
                    add(run, event := _event(record))
                if with_steps and event.HasField("chain_finished"):
                    chains.require_steps(run, event.chain_finished)
    except OSError as error:
        raise BadFileError(f"cannot read {file.name}: {error.strerror or error}") from None
    except TornFileError:
        if not run.started.format_version or (run.summary.ListFields() and not to_resume):
            raise
    if not run.started.format_version:
        raise BadFileError(f"{file.name} is empty")
    if to_resume:
        return run
    if run.is_in_pilot:
        raise BadFileError(f"{file.name} was cut short in its pilot. Finish it with --resume")
    parts = _PARTS.get(run.kind)
    if run.summary.stopped or not run.summary.ListFields():
        finished = parts.keep_finished(run) if parts else 0
        run.summary = messages.Summary(partial=True, task_count=finished)
    elif parts:
        parts.require_whole(run)
    if run.summary.partial:
        run.name += " (partial)"
    return run


def _event(record: dict[str, Any]) -> messages.Event:
    with suppress(ValueError, TypeError, AttributeError):
        return messages.Event(**record)  # many times as fast, and it takes all that we write
    try:
        return json_format.ParseDict(record, messages.Event(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, AttributeError) as error:
        raise BadFileError(f"not an event of a run: {str(error)[:200]}") from None


def add(run: Run, event: messages.Event) -> None:
    """Adds the run's next event."""
    upgrade(event, run.started)
    for made in generations(event):
        run.last_reply_time = max(run.last_reply_time, made.exchange.time)
    place = locate(event)
    if place and not (event.HasField("chain_error") or event.prediction.error):
        run.places.add(place)
    run.unused_tokens += event.chain_error.unused_tokens + event.prediction.unused_tokens
    has_started = run.started.format_version and not run.is_in_pilot
    match kind := event.WhichOneof("event"):
        case "started" if event.started.resumed and has_started:
            run.summary = messages.Summary()
        case "started" | "pilot_started":
            if has_started:
                raise BadFileError("a second run starts here. Keep each in a file of its own")
            run.started, run.summary = _checked_start(getattr(event, kind)), messages.Summary()
            run.is_in_pilot = kind == "pilot_started"
        case "pilot_answer":
            run.pilot_answers[predictions.question_id(event.pilot_answer)] = event.pilot_answer
        case "summary":
            run.summary = event.summary
        case _ if run.kind in _PARTS:
            _PARTS[run.kind].add(run, event)
        case _ if place:
            run.other_events[place] = event


def _checked_start(started: messages.Started) -> messages.Started:
    if started.format_version != FORMAT_VERSION:
        raise BadFileError(
            f"its format is version {started.format_version}, and this driftloop reads "
            f"version {FORMAT_VERSION}"
        )
    require_within("cycles", started.cycles, "`cycles`")
    return started
