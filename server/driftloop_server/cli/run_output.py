"""Shows a run of any kind: a progress bar while it streams, and its result when it ends."""

from collections.abc import Iterable

import click

from driftloop import messages
from driftloop.run_writer import RunWriter
from driftloop_server.cli import output
from driftloop_server.present import kinds
from driftloop_server.present.progress import Counts
from driftloop_server.present.results import general
from driftloop_server.present.words import describe_usage
from driftloop_server.runs.run import RunRecord
from driftloop_server.workspace.run_file import EXIT_STOPPED, how_to_resume


def show_estimate(found: messages.CostEstimate, as_json: bool) -> None:
    output.show(general.dry_run(found), found, as_json)


def follow(events: Iterable[messages.Event], *, title: str = "") -> RunRecord:
    """Returns what the run's document needs: its start, its summary and any items of RTCE."""
    run, counts = RunRecord(""), Counts()
    with output.progress() as bars:
        bar = bars.add_task(f"{title}Loading", total=None)
        for event in events:
            counts.add(event)
            if event.HasField("started"):
                run.started = event.started
            elif event.HasField("summary"):
                run.summary = event.summary
            elif event.HasField("item"):
                run.items[event.item.id] = event.item
            now = kinds.find_progress(run.started if counts.events["started"] else None, counts)
            bars.update(
                bar, description=title + now.description, completed=now.done, total=now.total
            )
    return run


def conclude(run: RunRecord, writer: RunWriter, as_json: bool, all_metrics: bool = False) -> None:
    """Shows the result, or exits if the run stopped at its token limit."""
    summary = run.summary
    if summary.stopped:
        if as_json:
            output.print_json(summary)
        used = describe_usage(summary.usage)
        click.echo(f"Stopped at --max-total-tokens. So far the run has used {used}", err=True)
        click.echo(f"{writer.path} holds a partial run. {how_to_resume(writer)}", err=True)
        raise click.exceptions.Exit(EXIT_STOPPED)
    output.show(kinds.run_document(run, all_metrics=all_metrics), summary, as_json)
    if summary.error_total and (advice := how_to_resume(writer)):
        click.echo(f"Resuming the run tries those again. {advice}", err=True)
    if writer.path:
        click.echo(f"Run file: {writer.path}", err=as_json)


def conclude_study(run: RunRecord, writer: RunWriter, as_json: bool, all_metrics: bool) -> None:
    conclude(run, writer, as_json, all_metrics)
    if not run.summary.task_count:
        raise click.ClickException("every task was set aside, so nothing was measured")
