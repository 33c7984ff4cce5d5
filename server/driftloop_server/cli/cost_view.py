"""Shows in the terminal what a run would use, or has used."""

import click

from driftloop import messages
from driftloop_server.cli import output
from driftloop_server.cli.output import console, printable
from driftloop_server.cli.run_file import EXIT_STOPPED, how_to_resume
from driftloop_server.cli.run_writer import RunWriter
from driftloop_server.experiments import wording


def show_estimate(estimate: messages.CostEstimate, as_json: bool) -> None:
    if as_json:
        return output.print_json(estimate)
    table = output.table("", "estimate", "")
    table.columns[1].justify = "right"
    total = estimate.prompt_tokens + estimate.reply_tokens
    for name, count, meaning in (
        ("requests", estimate.requests, "fewer if chains fail or reach a fixed point"),
        ("prompt tokens", estimate.prompt_tokens, ""),
        ("reply tokens", estimate.reply_tokens, "a model that explains itself writes more"),
        ("total tokens", total, "without reasoning"),
        ("total at most", estimate.most_tokens, "if every reply reaches --max-tokens"),
        ("reasoning at most", estimate.most_reasoning_tokens, "on top, if the model thinks"),
    ):
        table.add_row(name, f"{count:,.0f}", meaning)
    console.print("Dry run: the run can start. No model was asked.\n", style="bold")
    return console.print(table)


def exit_if_stopped(summary: messages.Summary, writer: RunWriter, as_json: bool) -> None:
    if not summary.stopped:
        return
    if as_json:
        output.print_json(summary)
    used = wording.usage_of(summary)
    click.echo(f"Stopped at --max-total-tokens. So far the run has used {used}", err=True)
    click.echo(f"{writer.path} holds a partial run. {how_to_resume(writer)}", err=True)
    raise click.exceptions.Exit(EXIT_STOPPED)


def show_warnings(
    summary: messages.Summary | messages.CompareRunsResponse | messages.SweepSummary, as_json: bool
) -> None:
    """Prints them before the results, or beside them on standard error if those are JSON."""
    for warning in summary.warnings:
        if as_json:
            click.echo(printable(f"Warning: {warning}"), err=True)
        else:
            console.print(printable(f"Warning: {warning}") + "\n", style="bold yellow")


def show_usage(summary: messages.Summary) -> None:
    if summary.HasField("usage"):
        console.print(f"\nUsed {wording.usage_of(summary)}")
    if len(summary.served) == len({served.alias for served in summary.served}):
        for served in summary.served:
            console.print(printable(f"{wording.served_of(served)}."))
    if summary.refused_fields:
        refused = ", ".join(summary.refused_fields)
        console.print(printable(f"Not sent, since the endpoint refused them: {refused}."))
