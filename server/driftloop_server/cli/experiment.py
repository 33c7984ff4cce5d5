"""Conducts a command that runs one experiment: it opens, resumes or estimates, and follows."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from driftloop import Client, messages
from driftloop.request_builder import M, set_flags
from driftloop.run_file import FIRST_EVENTS
from driftloop.run_writer import RunWriter
from driftloop_server.cli import connection
from driftloop_server.cli.flags import (
    NothingChanged,
    build_request,
    list_inputs,
    reading_inputs,
    take_settings,
)
from driftloop_server.core.settings import QUICK_START_MODEL, Settings
from driftloop_server.workspace import destinations, run_file

Run = Callable[[Client, M], Iterable[messages.Event]]
Estimate = Callable[[Client, M], messages.CostEstimate]


def conduct(kind: type[M], run: Run[M], estimate: Estimate[M], /, **flags: Any) -> None:
    """Takes all of the command's flags."""
    if flags["detach"] or flags["key"] is not None:
        from driftloop_server.cli import detaching

        detaching.require_fitting_flags(flags["server"], detach=flags["detach"], key=flags["key"])
    if flags["resume"]:
        from driftloop_server.cli.resuming import recall_flags

        flags = recall_flags(flags["resume"], flags)
    _conduct(kind, run, estimate, flags, **flags)


def _conduct(
    kind: type[M],
    run: Run[M],
    estimate: Estimate[M],
    every_flag: dict[str, Any],
    /,
    *,
    model: str | None,
    describer: str | None = None,
    writer: str | None = None,
    out: Path | None,
    force: bool,
    resume: Path | None,
    dry_run: bool,
    all_metrics: bool = False,
    sarif: Path | None = None,
    server: str | None,
    detach: bool,
    key: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """The flags that are not named here are for the server or the request."""
    settings = take_settings(kind, flags, server)
    main = QUICK_START_MODEL if model is None and not server else model
    roles = {"describer": describer, "writer": writer}
    others = {role: source for role, source in roles.items() if source and source != main}
    if server:
        flags |= {"model": model, **others}
    else:
        settings["models"] = list(dict.fromkeys([main, *others.values()]))
        if len(settings["models"]) > Settings.max_loaded:
            settings["max_loaded"] = len(settings["models"])

    if detach:
        from driftloop_server.cli import detaching

        wanted: Any = build_request(kind, flags, settings)
        with connection.connected(server, settings) as client:
            detaching.start(client, wanted, key, as_json)
        return
    inputs = list_inputs(kind, flags)
    with run_file.opened(out, force=force, resume=resume, inputs=inputs) as run_writer:
        if sarif:
            from driftloop_server.cli import report_files

            outputs = [report_files.sarif_at(sarif)]
            destinations.claim(outputs, force=force, inputs=[*inputs, out, resume])
        try:
            request = build_request(kind, flags, settings)
        except NothingChanged:
            if sarif:
                report_files.write_sarif([], sarif)
            raise
        with connection.connected(server, settings) as client:
            from driftloop_server.cli import run_output  # while the model's process starts

            if others and not server:
                served = dict(zip(settings["models"], client.get_info().models, strict=True))
                set_flags(request, {role: served[source].alias for role, source in others.items()})
            with reading_inputs():
                set_flags(request, {"resume": run_writer.pack_earlier_run()})
            if dry_run:
                run_output.show_estimate(estimate(client, request), as_json)
                return
            events = run_writer.recording(run(client, request))
            followed = run_output.follow(
                _remembering(events, run_writer, request, every_flag), client
            )
    if sarif and not followed.summary.stopped:
        report_files.write_sarif([followed], sarif)
    if kind is messages.RunStudyRequest:
        run_output.conclude_study(followed, run_writer, as_json, all_metrics)
    else:
        run_output.conclude(followed, run_writer, as_json, all_metrics)


def _remembering(
    events: Iterable[messages.Event], writer: RunWriter, request: Any, flags: dict[str, Any]
) -> Iterator[messages.Event]:
    """Keeps what `--resume` will need, and the run file must not hold."""
    from driftloop_server.cli.resuming import find_memo, list_memorable

    memo = None
    for event in events:
        kind = event.WhichOneof("event")
        if kind in FIRST_EVENTS and writer.path and not getattr(event, kind).resumed:
            task_set = getattr(request, "task_set", messages.TaskSet())
            memo = find_memo(getattr(event, kind), writer.path)
            memo.write(list_memorable(flags), task_set if task_set.HasField("file") else None)
        elif kind == "summary" and memo and not event.summary.partial:
            memo.forget_tasks()
        yield event
