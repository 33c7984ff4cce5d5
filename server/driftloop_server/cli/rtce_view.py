"""Shows RTCE in the terminal: a progress bar while it runs, and tables when it ends."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from driftloop import messages
from driftloop_server.cli import output
from driftloop_server.cli.output import console, printable
from driftloop_server.experiments import wording
from driftloop_server.experiments.rtce import wording as rtce_wording
from driftloop_server.experiments.rtce.wording import STATUSES, by_task, grouped_by
from driftloop_server.experiments.wording import counted, interval


class Outcome(NamedTuple):
    started: messages.Started
    summary: messages.Summary
    not_invertible: int


def follow(events: Iterable[messages.Event]) -> Outcome:
    started, summary, not_invertible = messages.Started(), messages.Summary(), 0
    with output.progress() as progress:
        bar = progress.add_task("Loading", total=None)
        for event in events:
            if event.HasField("started"):
                started = event.started
                progress.update(bar, description="Answers:", total=started.inversion.attempt_count)
            elif event.HasField("summary"):
                summary = event.summary
            not_invertible += event.HasField("item") and not event.item.invertible
            progress.advance(bar, event.HasField("attempt"))
    return Outcome(started, summary, not_invertible)


def show_run(outcome: Outcome) -> None:
    started, summary, not_invertible = outcome
    title = f"{wording.models_of(started)}: {rtce_wording.design_of(started, summary)}"
    _show(title, summary.metrics, summary.breakdowns)
    if not_invertible:
        console.print(f"\n{rtce_wording.not_invertible(not_invertible, started.inversion.rule)}")
    [whole] = grouped_by(summary.breakdowns, round_=started.inversion.rounds)
    if 2 * (whole.statuses["no_answer"] + whole.statuses["truncated"]) > sum(
        whole.statuses.values()
    ):
        direct = ", or start the answer for it with --direct" * (not started.inversion.direct)
        console.print(f"\nMost replies gave no answer. Raise --max-tokens{direct}.")


def show_scored(scored: messages.ScoreAnswersResponse) -> None:
    passed, rule = (
        sum(result.passed for result in scored.results),
        wording.words(messages.Rule, scored.rule),
    )
    title = f"{passed} of {counted(len(scored.results), 'answer')} right, by the {rule} rule"
    title += ", in the finished items of a partial run" * scored.partial
    _show(title, scored.metrics, scored.breakdowns)


def _show(
    title: str, metrics: Mapping[str, messages.Estimate], breakdowns: Sequence[messages.Breakdown]
) -> None:
    console.print(f"{printable(title)}\n", style="bold")
    table = output.table("metric", "value [95%]", "")
    for name, estimate in wording.in_order(metrics):
        table.add_row(name, interval(estimate, 3), rtce_wording.meaning(name))
    console.print(table)
    last = max(group.round for group in breakdowns)
    if last:
        _show_rounds(grouped_by(breakdowns))
    _show_groups("task", by_task(breakdowns))
    for name in ("codec", "family", "length"):
        if len(groups := grouped_by(breakdowns, name, round_=last)) > 1:
            _show_groups(name, groups)


def _show_rounds(rounds: Sequence[messages.Breakdown]) -> None:
    failures = list(STATUSES.values())[1:]  # with the right ones too, it would not fit 80 columns
    table = output.table("round", "pass@1 [95%]", "fixed", "broken", *failures)
    for group in (rounds[n] for n in wording.cycles_shown(len(rounds) - 1)):
        changes = (str(count) * bool(group.round) for count in (group.fixed, group.broken))
        table.add_row(
            str(group.round), interval(group.metrics["pass_at_1"], 3), *changes, *_counts(group)[1:]
        )
    console.print("", table)


def _show_groups(name: str, groups: Sequence[messages.Breakdown]) -> None:
    k = rtce_wording.largest_k(groups)
    table = output.table(name, "pass@1 [95%]", *[f"pass@{k}"] * (k > 1), *STATUSES.values())
    for group in groups:
        best = [f"{group.metrics[f'pass_at_{k}'].value:.3f}"] * (k > 1)
        first = interval(group.metrics["pass_at_1"], 3)
        table.add_row(printable(getattr(group, name)), first, *best, *_counts(group))
    console.print("", table)


def _counts(group: messages.Breakdown) -> list[str]:
    return [str(group.statuses.get(status, 0)) for status in STATUSES]
