"""Implements `driftloop verdict`."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option
from driftloop_server.core.settings import QUICK_START_MODEL

if TYPE_CHECKING:
    from driftloop.messages import Event, VerdictSummary
    from driftloop_server.workspace.verdict_folder import VerdictFolder


@command(example="verdict --model model.gguf --out verdict")
@options.model_option
@options.writer_option
@option(
    "--limit",
    type=click.IntRange(4, 2**31),
    metavar="N",
    help="The most tasks. It also looks at a quarter and at half of them.  [default: 300]",
)
@option(
    "--difficulty",
    type=click.IntRange(1, 10),
    metavar="1..10",
    help="The difficulty of the tasks.  [default: a pilot picks it]",
)
@option("--task-seed", type=options.SEED, metavar="N", help="For the tasks.  [default: 1000]")
@options.max_minutes_option
@options.sampling_options
@options.max_tokens_option
@options.folder_options
@options.config_option
@options.token_options
@options.detach_options
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def verdict(
    model: str | None,
    writer: str | None,
    out: Path | None,
    force: bool,
    dry_run: bool,
    server: str | None,
    detach: bool,
    key: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Say whether a model grasps code less well than text.

    It judges behaviour, representation and the cycle, and stops each when it knows. The same
    command goes on from wherever it was stopped.
    """
    from driftloop import DriftloopError
    from driftloop.messages import RunVerdictRequest, VerdictSummary
    from driftloop_server.cli import connection, detaching, output, report_files, run_output
    from driftloop_server.cli.flags import build_request, take_settings
    from driftloop_server.present.results import verdict as shown
    from driftloop_server.workspace import destinations
    from driftloop_server.workspace.resume_command import how_to_continue
    from driftloop_server.workspace.run_file import EXIT_STOPPED
    from driftloop_server.workspace.run_folder import PAGE, locking_folder
    from driftloop_server.workspace.verdict_folder import VerdictFolder

    detaching.require_fitting_flags(server, detach=detach, key=key)
    settings = take_settings(RunVerdictRequest, flags, server)
    if server:
        flags |= {"model": model, "writer": writer}
    else:
        settings["models"] = [QUICK_START_MODEL if model is None else model]
        if writer and writer not in settings["models"]:
            settings["models"].append(writer)
    request = build_request(RunVerdictRequest, flags, settings)
    if detach:
        with connection.connected(server, settings) as client:
            detaching.start(client, request, key, as_json)
        return
    out = click.get_current_context().with_resource(locking_folder(out))
    destinations.claim([report_files.page_at(out / PAGE)], force=force)
    folder, summary = VerdictFolder(out, force=force), VerdictSummary()

    with connection.connected(server, settings) as client, folder.held():
        if len(settings.get("models", ())) > 1:
            request.writer = client.get_info().models[-1].alias
        request.earlier_runs.extend(folder.pack_earlier_runs())
        if dry_run:
            run_output.show_estimate(client.estimate_verdict(request), as_json)
            return
        try:
            with output.progress() as bars:
                bars.add_task("Loading and checking the model", total=None)
                stream = iter(client.run_verdict(request))
                whole = chain([next(stream)], stream)
            for title, events in folder.split_looks(_keep_summaries(whole, summary)):
                run_output.follow(events, client, title=title)
        except (KeyboardInterrupt, DriftloopError):
            if summary.HasField("model") and not as_json:
                output.show(shown.answers(summary), summary, as_json)
            raise

    click.echo(f"Run files: {out}", err=True)
    _write_report(folder, summary)
    output.show(shown.document(summary), summary, as_json)
    if summary.stopped:
        limit = "--max-minutes" if summary.out_of_time else "--max-total-tokens"
        click.echo(f"\nStopped at {limit}. {how_to_continue(out)}", err=True)
        if not summary.out_of_time:
            raise click.exceptions.Exit(EXIT_STOPPED)


def _keep_summaries(events: Iterable["Event"], latest: "VerdictSummary") -> Iterator["Event"]:
    """Lets the events of the runs through, and shows what each look has found."""
    from driftloop_server.present.document import printable
    from driftloop_server.present.results.verdict import describe_progress

    for event in events:
        if not event.HasField("verdict_summary"):
            yield event
            continue
        found = event.verdict_summary
        if not (found.finished or found.stopped):
            click.echo(printable(describe_progress(found)), err=True)
        latest.CopyFrom(found)


def _write_report(folder: "VerdictFolder", summary: "VerdictSummary") -> None:
    """Reports the runs that have finished a look, if any has."""
    from driftloop_server.cli import report_files
    from driftloop_server.workspace.run_folder import PAGE

    if summary.measured:
        paths = [folder.locate(prediction) for prediction in summary.measured]
        runs = report_files.read_runs(paths, summary.measured)
        report_files.write_page(runs, folder.path / PAGE, None, summary)
        click.echo(f"Report: {folder.path / PAGE}", err=True)
