"""Shows in the terminal how several runs stand to a baseline."""

from driftloop import messages
from driftloop_server.cli import cost_view, output
from driftloop_server.cli.output import console, printable
from driftloop_server.experiments.sweep import wording
from driftloop_server.experiments.wording import in_order, interval


def show(summary: messages.SweepSummary, *, as_json: bool, all_metrics: bool = False) -> None:
    cost_view.show_warnings(summary, as_json)
    if as_json:
        return output.print_json(summary)
    rows = [(printable(name), run) for name, run in wording.rows_of(summary)]
    table = output.table("", "size", f"loss in {summary.metric} [95%]", "at most", "")
    for name, run in rows:
        loss = interval(run.loss) if run.HasField("loss") else "baseline"
        bound = f"{run.loss_at_most:z.3f}" if run.HasField("loss_at_most") else ""
        table.add_row(name, wording.size_of(run), loss, bound, wording.standing_of(run))
    console.print(table)
    _show_metrics(rows[1:], ["kl_divergence", "top_token_agreement"])
    _show_metrics(rows[1:], ["flips", "flips_to_fail", "flips_to_pass"])
    if all_metrics:
        names = [name for name, _ in in_order({n: None for _, run in rows for n in run.metrics})]
        for first in range(0, len(names), 2):
            _show_metrics(rows, names[first : first + 2])
    if summary.HasField("noise"):
        console.print(f"\n{wording.NOISE_NOTE}")
    console.print(f"\n{wording.QUESTION} {printable(wording.answer_of(summary))}", style="bold")
    return console.print(printable(summary.reason))


def _show_metrics(rows: list[tuple[str, messages.Candidate]], names: list[str]) -> None:
    table = output.table("", *names)
    for label, run in rows:
        if any(figures := [wording.figure_of(run, name) for name in names]):
            table.add_row(label, *figures)
    if table.row_count:
        console.print()
        console.print(table)
