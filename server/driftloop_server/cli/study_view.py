"""Shows a study in the terminal: a progress bar while it runs, and tables when it ends."""

from collections.abc import Iterable

import click

from driftloop import messages
from driftloop_server.cli import cost_view, output
from driftloop_server.cli.output import console, printable
from driftloop_server.cli.run_file import RunFile
from driftloop_server.experiments import wording
from driftloop_server.experiments.cycle import wording as cycle_wording
from driftloop_server.experiments.wording import counted, interval, words

_MAX_ERRORS = 10


def follow(events: Iterable[messages.Event]) -> tuple[messages.Started, messages.Summary]:
    started, summary = messages.Started(), messages.Summary()
    with output.progress() as progress:
        bar = progress.add_task("Loading", total=None)
        total = steps = tokens = 0
        for event in events:
            if event.HasField("started"):
                started = event.started
                total = started.task_count * started.chains_per_task
            elif event.task.set_aside_reason:
                total -= started.chains_per_task
            elif event.HasField("summary"):
                summary = event.summary
            steps += event.step.index > 0
            finished = event.WhichOneof("event") in ("chain_finished", "chain_error")
            made = event.step.generation
            tokens += made.prompt_tokens + made.reply_tokens + made.reasoning_tokens
            used = f"{tokens:,} tokens, " * bool(tokens)
            description = f"{counted(steps, 'step')}, {used}chains finished:"
            progress.update(bar, description=description, total=total, advance=finished)
    return started, summary


def conclude(
    started: messages.Started, summary: messages.Summary, run_file: RunFile, as_json: bool
) -> None:
    cost_view.show_warnings(summary, as_json)
    if as_json:
        output.print_json(summary)
    else:
        _show(started, summary)
        cost_view.show_usage(summary)
    if summary.error_total:
        click.echo(f"Warning: {cycle_wording.errors_of(summary.error_total)}", err=True)
    for error in summary.errors[:_MAX_ERRORS]:
        click.echo(printable(f"  {error.task_id}: {error.reason}"), err=True)
    if summary.error_total and (advice := run_file.how_to_resume()):
        click.echo(f"Resuming the run tries those chains again. {advice}", err=True)
    if run_file.path:
        click.echo(f"Run file: {run_file.path}", err=as_json)
    if not summary.task_count:
        raise click.ClickException("every task was set aside, so nothing was measured")


def _show(started: messages.Started, summary: messages.Summary) -> None:
    title = f"{wording.models_of(started)}: {cycle_wording.design_of(started, summary)}"
    console.print(f"{printable(title)}\n", style="bold")
    metrics = output.table("metric", "value [95%]", "")
    for name, estimate in wording.in_order(summary.metrics):
        metrics.add_row(name, interval(estimate), cycle_wording.description_of(name))
    if summary.metrics:
        console.print(metrics)
        console.print("Text and code are on different scales: do not subtract one from the other.")
    for curves in summary.curves:
        _show_curves(curves, started)
    output.show_set_aside("Set aside", summary)
    if summary.metrics:
        finding = words(messages.Finding, summary.verdict.finding)
        console.print(f"\nDoes reading code lose more than writing it? {finding}", style="bold")
        console.print(summary.verdict.reason)


def _show_curves(curves: messages.Curves, started: messages.Started) -> None:
    start, cycles = words(messages.Modality, curves.start), started.cycles
    console.print(f"\nFrom {start} ({cycle_wording.endings_of(curves, started)})", style="bold")
    table = output.table("n", "text drift", "Δ", "code drift", "Δ", "programs that pass")
    for n in wording.cycles_shown(cycles):
        table.add_row(
            str(n),
            interval(curves.text_drift[n]),
            f"{curves.text_delta[n].value:+z.2f}" if n < cycles else "",
            interval(curves.code_drift[n]),
            f"{curves.code_delta[n].value:+z.2f}" if n < cycles else "",
            interval(curves.pass_rate[n]),
        )
    console.print(table)
    if curves.HasField("attractor"):
        console.print(f"These end {cycle_wording.nearer_of(curves.attractor)}.")
