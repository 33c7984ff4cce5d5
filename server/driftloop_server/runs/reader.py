"""Reads a run file, and checks that its events fit together."""

from dataclasses import replace
from types import ModuleType

from driftloop import messages
from driftloop.run_file import RunFileError, parse_event, parse_record, whole_lines
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.json_values import require_shallow
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import located
from driftloop_server.runs import attempts, chains, predictions, probed, transplanted
from driftloop_server.runs.places import generations, locate
from driftloop_server.runs.run import FORMAT_VERSION, Kind, RunRecord
from driftloop_server.runs.upgrade import upgrade

_PARTS: dict[str, ModuleType] = {
    Kind.CYCLE: chains,
    Kind.RTCE: attempts,
    Kind.PROBE: probed,
    Kind.TRANSPLANT: transplanted,
}


def read_run(file: File, *, with_steps: bool = True, to_resume: bool = False) -> RunRecord:
    """Raises a BadRequestError that names the first bad line.

    A run that was cut short keeps its finished tasks, and gets a summary that is only `partial`.
    One that is read `to_resume` keeps its unfinished tasks too.
    """
    run = RunRecord(file.name)
    try:
        for line in whole_lines(replace(file, is_run_file=True).lines(), file.name):
            with located(f"{file.name}, line {line.number}"):
                record = parse_record(line.text)
                require_shallow(record, line.text.count(b"[") + line.text.count(b"{"), "it")
                run.has_quotes = run.has_quotes or _has_quote(record.get("step"))
                if with_steps or "step" not in record:
                    add(run, event := parse_event(record))
                if with_steps and event.HasField("chain_finished"):
                    chains.require_steps(run, event.chain_finished)
    except OSError as error:
        raise BadFileError(f"cannot read {file.name}: {error.strerror or error}") from None
    except RunFileError as error:
        raise BadFileError(str(error)) from None
    if not run.started.format_version:
        raise BadFileError(f"{file.name} is empty, or was cut short in its first line")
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


def add(run: RunRecord, event: messages.Event) -> None:
    """Adds the run's next event."""
    upgrade(event, run.started)
    for made in generations(event):
        run.last_reply_time = max(run.last_reply_time, made.exchange.time)
        run.retried_tokens += made.exchange.retried_tokens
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
            if kind == "started":
                run.places.clear()  # a pilot's answers are recorded again after it
            run.is_in_pilot = kind == "pilot_started"
        case "pilot_answer":
            run.pilot_answers[predictions.question_id(event.pilot_answer)] = event.pilot_answer
        case "summary":
            run.summary = event.summary
            # The summary also knows of errors that left no event.
            unused = int(event.summary.usage.retried_tokens) - run.retried_tokens
            run.unused_tokens = max(run.unused_tokens, unused)
        case _ if run.kind in _PARTS:
            _PARTS[run.kind].add(run, event)
        case _ if place:
            run.other_events[place] = event


def _has_quote(step: object) -> bool:
    """Reads the step as JSON, since a comparison does not parse steps."""
    if not isinstance(step, dict) or step.get("route") in (
        "ROUTE_SAME_MODALITY",
        "ROUTE_PARAPHRASE",
        "ROUTE_REWRITE",
        "ROUTE_WRITER_PARAPHRASE",
    ):
        return False
    return any(map(step.get, ("copying", "with_quotes", "withQuotes")))


def _checked_start(started: messages.Started) -> messages.Started:
    if started.format_version != FORMAT_VERSION:
        raise BadFileError(
            f"its format is version {started.format_version}, and this driftloop reads "
            f"version {FORMAT_VERSION}"
        )
    require_within("cycles", started.cycles, "`cycles`")
    return started
