"""Shows a study in the terminal: a progress bar while it runs, and tables when it ends."""

from collections.abc import Iterable

import click

from driftloop import messages
from driftloop_server.cli import cost_view, output
from driftloop_server.cli.output import console, printable
from driftloop_server.cli.run_file import how_to_resume
from driftloop_server.cli.run_writer import RunWriter
from driftloop_server.experiments import wording
from driftloop_server.experiments.cycle import wording as cycle_wording
from driftloop_server.experiments.wording import counted, interval, words

_MAX_ERRORS = 10


def follow(
    events: Iterable[messages.Event], *, title: str = ""
) -> tuple[messages.Started, messages.Summary]:
    started, summary = messages.Started(), messages.Summary()
    with output.progress() as progress:
        bar = progress.add_task(f"{title}Loading", total=None)
        total = steps = answers = tokens = piloted = 0
        for event in events:
            if event.WhichOneof("event") in ("pilot_started", "pilot_answer"):
                piloted += event.HasField("pilot_answer")
                if not started.format_version:
                    progress.update(bar, description=f"{title}Pilot: {counted(piloted, 'answer')}")
                continue
            if event.HasField("started"):
                started = event.started
                total = started.task_count * started.chains_per_task
            elif event.task.set_aside_reason:
                total -= started.chains_per_task
            elif event.HasField("summary"):
                summary = event.summary
            steps += event.step.index > 0
            finished = event.WhichOneof("event") in ("chain_finished", "chain_error")
            answers += event.HasField("prediction")
            made = (event.prediction if event.HasField("prediction") else event.step).generation
            tokens += made.prompt_tokens + made.reply_tokens + made.reasoning_tokens
            used = f"{counted(answers, 'answer')}, " * bool(
                answers
            ) + f"{tokens:,} tokens, " * bool(tokens)
            description = f"{title}{counted(steps, 'step')}, {used}chains finished:"
            progress.update(bar, description=description, total=total, advance=finished)
    return started, summary


def conclude(
    started: messages.Started,
    summary: messages.Summary,
    writer: RunWriter,
    as_json: bool,
    all_metrics: bool,
) -> None:
    cost_view.show_warnings(summary, as_json)
    if as_json:
        output.print_json(summary)
    else:
        _show(started, summary, all_metrics)
        cost_view.show_usage(summary)
    if summary.error_total:
        click.echo(f"Warning: {cycle_wording.errors_of(summary.error_total)}", err=True)
    for error in summary.errors[:_MAX_ERRORS]:
        click.echo(printable(f"  {error.task_id}: {error.reason}"), err=True)
    if summary.error_total and (advice := how_to_resume(writer)):
        click.echo(f"Resuming the run tries those chains again. {advice}", err=True)
    if writer.path:
        click.echo(f"Run file: {writer.path}", err=as_json)
    if not summary.task_count:
        raise click.ClickException("every task was set aside, so nothing was measured")


def _show(started: messages.Started, summary: messages.Summary, all_metrics: bool) -> None:
    title = f"{wording.models_of(started)}: {cycle_wording.design_of(started, summary)}"
    console.print(f"{printable(title)}\n", style="bold")
    if started.HasField("pilot"):
        console.print(f"{cycle_wording.pilot_of(started.pilot)}\n")
    if summary.metrics:
        _show_metrics(summary, all_metrics)
    if all_metrics:
        _show_details(started, summary)
    output.show_set_aside("Set aside", summary)
    if summary.metrics:
        answer = cycle_wording.answer_of(started, summary)
        console.print(f"\n{cycle_wording.QUESTION} {answer.words}", style="bold")
        console.print(f"{answer.reason} {summary.verdict.diagnosis_reason}".strip())


def _show_metrics(summary: messages.Summary, all_metrics: bool) -> None:
    table = output.table("metric", "value [95%]", "")
    shown = summary.metrics if all_metrics else cycle_wording.main_metrics(summary)
    for name, estimate in wording.in_order(shown):
        table.add_row(name, interval(estimate), cycle_wording.description_of(name))
    console.print(table)
    if "drift_text" in shown:
        console.print("Text and code are on different scales: do not subtract one from the other.")
    if not all_metrics:
        console.print(
            f"--all-metrics shows {len(summary.metrics) - len(shown)} more, and the curves."
        )


def _show_details(started: messages.Started, summary: messages.Summary) -> None:
    if gaps := cycle_wording.gaps_by_style(summary):
        console.print("\nreading_gap by form of code and register of text", style="bold")
        table = output.table("", "", "value [95%]", "tasks")
        for (kind, name), gap in gaps.items():
            table.add_row(kind, printable(name), interval(gap), str(gap.count))
        console.print(table)
    for curves in summary.curves:
        _show_curves(curves, started)
    if summary.HasField("attractor"):
        console.print(f"\nAt equal depth, chains end {cycle_wording.nearer_of(summary.attractor)}.")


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
