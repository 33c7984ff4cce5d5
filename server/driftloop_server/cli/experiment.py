"""Conducts a command that runs one experiment: it opens, resumes or estimates, and follows."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from driftloop import Client, messages
from driftloop.request_builder import M, set_flags
from driftloop_server.cli import connection
from driftloop_server.cli.flags import build_request, list_inputs, reading_inputs, take_settings
from driftloop_server.core.settings import QUICK_START_MODEL, Settings
from driftloop_server.workspace import run_file


def conduct(
    kind: type[M],
    run: Callable[[Client, M], Iterable[messages.Event]],
    estimate: Callable[[Client, M], messages.CostEstimate],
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
    server: str | None,
    detach: bool,
    key: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Takes all of the command's flags. Those not named here are for the server or the request."""
    if detach or key is not None:
        from driftloop_server.cli import detaching

        detaching.require_fitting_flags(server, detach=detach, key=key)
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
        wanted: Any = build_request(kind, flags, settings)
        with connection.connected(server, settings) as client:
            detaching.start(client, wanted, key, as_json)
        return
    with run_file.opened(
        out, force=force, resume=resume, inputs=list_inputs(kind, flags)
    ) as run_writer:
        request = build_request(kind, flags, settings)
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
            followed = run_output.follow(run_writer.recording(run(client, request)))
    if kind is messages.RunStudyRequest:
        run_output.conclude_study(followed, run_writer, as_json, all_metrics)
    else:
        run_output.conclude(followed, run_writer, as_json, all_metrics)
