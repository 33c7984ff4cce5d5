"""Starts a command's run on a server that keeps it, and shows what such a run has come to."""

import time
from contextlib import closing, suppress

import click

from driftloop import Client, UnavailableError, messages
from driftloop.base_client import Detachable
from driftloop_server.cli import output, run_output
from driftloop_server.core import shell
from driftloop_server.present import kinds
from driftloop_server.present.document import Document, Paragraph, printable
from driftloop_server.present.results import detached, sweep, verdict
from driftloop_server.workspace.given_flags import was_typed
from driftloop_server.workspace.run_file import EXIT_STOPPED

_OF_A_LOCAL_RUN = "out", "resume", "force", "dry_run", "markdown", "junit", "sarif"
_REFRESH_SECONDS = 0.5


def require_fitting_flags(server: str | None, *, detach: bool, key: str | None) -> None:
    if key is not None and not detach:
        raise click.UsageError("--key goes with --detach")
    if not detach:
        return
    if not server:
        raise click.UsageError("--detach needs the --server that is to keep the run")
    for option in click.get_current_context().command.params:
        if option.name in _OF_A_LOCAL_RUN and was_typed(option.name):
            raise click.UsageError(f"{option.opts[0]} does not go with --detach")


def start(client: Client, request: Detachable, key: str | None, as_json: bool) -> None:
    """Prints only the id on standard output, for a script to keep."""
    info = client.start_run(request, key=key or "")
    if as_json:
        output.print_json(info)
    else:
        click.echo(printable(info.run_id))
    server = click.get_current_context().params["server"]
    command = shell.joined(["driftloop", "runs", "watch", info.run_id, "--server", server])
    click.echo(f"To follow it:\n  {printable(command)}", err=True)


def wait_for_end(client: Client, run_id: str) -> messages.GetRunResponse:
    """Shows the run's progress. It follows the events, since their stream survives a restart."""
    found, shown_at = client.get_run(run_id), 0.0
    events = client.watch_run(run_id, after=max(0, found.run.last_event - 1))
    with output.progress() as bars, closing(events):
        bar = bars.add_task("Waiting", total=None)
        for _ in events:
            if time.monotonic() > shown_at + _REFRESH_SECONDS:
                with suppress(UnavailableError):
                    info, shown_at = client.get_run(run_id).run, time.monotonic()
                    description, total = printable(info.progress or "Waiting"), info.total or None
                    bars.update(bar, description=description, completed=info.done, total=total)
    return client.get_run(run_id)


def show_standing(info: messages.RunInfo, as_json: bool) -> None:
    output.show([Paragraph(detached.describe(info))], info, as_json)


def show_result(client: Client, found: messages.GetRunResponse, as_json: bool) -> None:
    result: Document = []
    if found.sweep_summary.candidates:
        result = sweep.document(found.sweep_summary, all_metrics=False)
    elif found.HasField("verdict_summary"):
        result = verdict.document(found.verdict_summary)
    elif found.run.state == messages.STATE_FINISHED and found.HasField("summary"):
        result = kinds.run_document(run_output.follow(client.watch_run(found.run.run_id)))
    output.show([Paragraph(detached.describe(found.run)), *result], found, as_json)


def exit_unless_finished(info: messages.RunInfo) -> None:
    if info.state == messages.STATE_STOPPED:
        raise click.exceptions.Exit(EXIT_STOPPED)
    if info.state != messages.STATE_FINISHED:
        raise click.exceptions.Exit(1)
