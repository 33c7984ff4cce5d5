"""Shows a comparison in the terminal: the answer, each metric, and the tasks that flipped."""

from driftloop import messages
from driftloop_server.cli import output
from driftloop_server.cli.output import console, printable
from driftloop_server.experiments.wording import in_order, interval, words

_MAX_FLIPS = 30


def show(comparison: messages.CompareRunsResponse, first: str, second: str) -> None:
    outcome = words(messages.Outcome, comparison.outcome)
    console.print(printable(f"B ({second}) against A ({first}): {outcome}"), style="bold")
    console.print(f"{comparison.reason}\n")
    table = output.table("metric", "A", "B", "B - A [95%]", "tasks")
    for name, metric in in_order(comparison.metrics):
        change = interval(metric.difference), str(metric.difference.count)
        style = "bold" if name == comparison.metric else None
        table.add_row(name, f"{metric.first:.2f}", f"{metric.second:.2f}", *change, style=style)
    console.print(table)
    if not comparison.flipped:
        return
    of_chains = bool(comparison.flipped[0].start)
    passing = "last programs" if of_chains else "answers"
    console.print(f"\nTasks that flipped, with the share of {passing} that pass", style="bold")
    flips = output.table("task", *["from"] * of_chains, "A", "B")
    for flip in comparison.flipped[:_MAX_FLIPS]:
        start = [words(messages.Modality, flip.start)] * of_chains
        flips.add_row(printable(flip.task_id), *start, f"{flip.first:.2g}", f"{flip.second:.2g}")
    console.print(flips)
    if (hidden := comparison.flipped_total - _MAX_FLIPS) > 0:
        console.print(f"and {hidden} more. --json lists {len(comparison.flipped)}")
