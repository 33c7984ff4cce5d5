"""Conducts a command that runs one experiment: it opens, resumes or estimates, and follows."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from driftloop import Client, messages
from driftloop.request_builder import M, set_flags
from driftloop_server.cli import connection
from driftloop_server.cli.flags import build_request, list_inputs, reading_inputs, take_settings
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.workspace import run_file


def conduct(
    kind: type[M],
    run: Callable[[Client, M], Iterable[messages.Event]],
    estimate: Callable[[Client, M], messages.CostEstimate],
    /,
    *,
    model: str | None,
    describer: str | None = None,
    out: Path | None,
    force: bool,
    resume: Path | None,
    dry_run: bool,
    all_metrics: bool = False,
    server: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Takes all of the command's flags. Those not named here are for the server or the request."""
    settings = take_settings(kind, flags, server)
    if server:
        flags |= {"model": model, "describer": describer or None}
    else:
        settings["models"] = [QUICK_START_MODEL if model is None else model]
        if describer and describer not in settings["models"]:
            settings["models"].append(describer)

    with run_file.opened(
        out, force=force, resume=resume, inputs=list_inputs(kind, flags)
    ) as writer:
        request = build_request(kind, flags, settings)
        with connection.connected(server, settings) as client:
            from driftloop_server.cli import run_output  # while the model's process starts

            if describer and not server:
                set_flags(request, {"describer": client.get_info().models[-1].alias})
            with reading_inputs():
                set_flags(request, {"resume": writer.pack_earlier_run()})
            if dry_run:
                run_output.show_estimate(estimate(client, request), as_json)
                return
            followed = run_output.follow(writer.recording(run(client, request)))
    if kind is messages.RunStudyRequest:
        run_output.conclude_study(followed, writer, as_json, all_metrics)
    else:
        run_output.conclude(followed, writer, as_json, all_metrics)
