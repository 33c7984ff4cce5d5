"""Shows a run of any kind: a progress bar while it streams, and its result when it ends."""

from collections.abc import Iterable

import click

from driftloop import Client, messages
from driftloop.run_writer import RunWriter
from driftloop_server.cli import output
from driftloop_server.cli.run_progress import showing_progress
from driftloop_server.present import kinds
from driftloop_server.present.results import general
from driftloop_server.present.words import describe_usage
from driftloop_server.runs.chains import chain_id
from driftloop_server.runs.run import RunRecord
from driftloop_server.workspace.run_file import EXIT_STOPPED, how_to_resume


def show_estimate(found: messages.CostEstimate, as_json: bool) -> None:
    output.show(general.dry_run(found), found, as_json)


def follow(
    events: Iterable[messages.Event], client: Client | None = None, *, title: str = ""
) -> RunRecord:
    """Returns what the run's document needs. `client` is asked how busy its models are."""
    run = RunRecord("")
    with showing_progress(title, client) as count:
        for event in events:
            _keep(run, event)
            count(event)
    return run


def _keep(run: RunRecord, event: messages.Event) -> None:
    match event.WhichOneof("event"):
        case "started":
            run.started = event.started
        case "summary":
            run.summary = event.summary
        case "item":
            run.items[event.item.id] = event.item
        case "task":
            run.tasks.add(event.task.task.id, event.task)
        case "step":
            run.steps.append(chain_id(event.step), event.step)
        case "chain_finished":
            run.chains[chain_id(event.chain_finished)] = event.chain_finished
        case "chain_error":
            run.errors[chain_id(event.chain_error)] = event.chain_error
            run.chains.pop(chain_id(event.chain_error), None)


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
        output.suggest("for a page with every step", "report", writer.path, as_json=as_json)


def conclude_study(run: RunRecord, writer: RunWriter, as_json: bool, all_metrics: bool) -> None:
    conclude(run, writer, as_json, all_metrics)
    if not run.summary.task_count:
        raise click.ClickException("every task was set aside, so nothing was measured")
