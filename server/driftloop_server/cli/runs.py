"""Implements `driftloop runs`."""

from pathlib import Path

import click
import cloup

from driftloop_server.cli import options
from driftloop_server.cli.help import Command, option
from driftloop_server.core.settings import Listener

_run_id = click.argument("run_id")
_connection = options.together(
    option(
        "--server",
        metavar="HOST:PORT",
        default=Listener.listen,
        show_default=True,
        envvar="DRIFTLOOP_SERVER",
        help="The server that has the runs.",
    ),
    options.json_option,
)


@cloup.group()
def runs() -> None:
    """List, watch, get or cancel the runs that were started with --detach."""


@runs.command("list", cls=Command, example="runs list --server 127.0.0.1:50051")
@_connection
def list_runs(server: str, as_json: bool) -> None:
    """List the server's runs, the newest first."""
    from driftloop_server.cli import connection, output
    from driftloop_server.present.results import detached

    with connection.connected(server, {}) as client:
        listed = client.list_runs()
    output.show(detached.list_runs(listed.runs), listed, as_json)


@runs.command(cls=Command, example="runs watch RUN_ID")
@_run_id
@option("--events", is_flag=True, help="Print each event as a line of JSON.")
@option("--after", type=options.SEED, metavar="N", help="The same, from after event N.")
@_connection
def watch(run_id: str, events: bool, after: int | None, server: str, as_json: bool) -> None:
    """Follow a run to its end, and show its result. Ctrl-C leaves it running."""
    from driftloop.run_file import format_line
    from driftloop_server.cli import connection, detaching

    with connection.connected(server, {}) as client:
        if events or after is not None:
            for event in client.watch_run(run_id, after=after or 0):
                click.echo(format_line(event), nl=False)
            found = client.get_run(run_id)
        else:
            found = detaching.wait_for_end(client, run_id)
            detaching.show_result(client, found, as_json)
    detaching.exit_unless_finished(found.run)


@runs.command(cls=Command, example="runs get RUN_ID --out run.jsonl")
@_run_id
@option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="The run file, or the folder of a sweep or a verdict.  [default: under runs]",
)
@options.force_option
@_connection
def get(run_id: str, out: Path | None, force: bool, server: str, as_json: bool) -> None:
    """Fetch a run's files as they are now, and show its result if it has one."""
    from driftloop_server.cli import connection, detaching
    from driftloop_server.workspace.fetching import save_run

    with connection.connected(server, {}) as client:
        found = client.get_run(run_id)
        saved = save_run(found.run, client.fetch_run(run_id), out, force=force)
        detaching.show_result(client, found, as_json)
    if saved:
        click.echo(f"{'Run files' if saved.is_dir() else 'Run file'}: {saved}", err=as_json)


@runs.command(cls=Command, example="runs cancel RUN_ID")
@_run_id
@_connection
def cancel(run_id: str, server: str, as_json: bool) -> None:
    """End a run, and keep what it has."""
    from driftloop_server.cli import connection, detaching

    with connection.connected(server, {}) as client:
        detaching.show_standing(client.cancel_run(run_id), as_json)


@runs.command(cls=Command, example="runs resume RUN_ID")
@_run_id
@_connection
def resume(run_id: str, server: str, as_json: bool) -> None:
    """Go on with a run that has ended, and try again what ended in an error."""
    from driftloop_server.cli import connection, detaching

    with connection.connected(server, {}) as client:
        detaching.show_standing(client.resume_run(run_id), as_json)


@runs.command(cls=Command, example="runs delete RUN_ID")
@_run_id
@_connection
def delete(run_id: str, server: str, as_json: bool) -> None:
    """Remove a run that has ended, with its files."""
    from driftloop_server.cli import connection, output
    from driftloop_server.present.document import Paragraph

    with connection.connected(server, {}) as client:
        info = client.delete_run(run_id)
    output.show([Paragraph(f"Run {info.run_id} is deleted.")], info, as_json)
