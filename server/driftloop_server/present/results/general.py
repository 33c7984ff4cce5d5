"""Builds the blocks that any run has, which are all that is shown of an unknown experiment."""

from collections.abc import Callable, Mapping, Sequence

from driftloop import messages
from driftloop_server.core.words import counted, describe_duration
from driftloop_server.present.document import (
    Answer,
    Blocks,
    Caution,
    Cell,
    Column,
    Document,
    Heading,
    Listing,
    Paragraph,
    Table,
)
from driftloop_server.present.words import (
    describe_served,
    describe_usage,
    interval,
    ordered_metrics,
)
from driftloop_server.runs.run import RunRecord

VALUE = Column("value [95%]")
Metrics = Mapping[str, messages.Estimate]


def design(run: RunRecord) -> str:
    if run.summary.task_count:
        return f"{run.kind}, {counted(run.summary.task_count, 'task')}"
    return run.kind


def cautions(run: RunRecord) -> list[Caution]:
    return [Caution(warning) for warning in run.summary.warnings]


def figures(run: RunRecord, all_metrics: bool) -> Blocks:
    yield metric_table({VALUE: run.summary.metrics})
    yield from set_aside("Set aside", run.summary)


def answer(run: RunRecord) -> Answer:
    return Answer(f"{counted(len(run.summary.metrics), 'metric')} measured")


def metric_table(
    columns: Mapping[Column, Metrics], meaning: Callable[[str], str] = lambda _: "", digits: int = 3
) -> Table:
    """Has a row for each metric that any of the columns measured."""
    table = Table("metric", *columns, Column("", "meanings"))
    for name in ordered_metrics(name for metrics in columns.values() for name in metrics):
        cells = [
            Cell(interval(metrics[name], digits), note=str(metrics[name].count))
            if name in metrics
            else ""
            for metrics in columns.values()
        ]
        table.add(Cell(name, "code"), *cells, meaning(name))
    return table


def metrics_by_run(runs: Sequence[RunRecord], field: str = "metrics") -> dict[Column, Metrics]:
    """Returns the columns of a `metric_table` that sets the runs side by side."""
    return {Column(run.name, run=n): getattr(run.summary, field) for n, run in enumerate(runs)}


def set_aside(heading: str, summary: messages.Summary | messages.CheckSummary) -> Blocks:
    lines = [f"  {task.task_id}: {task.reason}" for task in summary.set_aside]
    if summary.set_aside_total > len(lines):
        lines.append(f"  and {summary.set_aside_total - len(lines)} more")
    if lines:
        yield Heading(heading)
        yield Listing(lines)


def usage(summary: messages.Summary) -> Blocks:
    if summary.HasField("usage"):
        yield Paragraph(f"Used {describe_usage(summary.usage)}")
    # If one alias answered under several names, a warning has already listed them.
    if len(summary.served) == len({served.alias for served in summary.served}):
        for served in summary.served:
            yield Paragraph(f"{describe_served(served)}.")
    if summary.refused_fields:
        yield Paragraph(f"{describe_refused(summary)}.")


def describe_refused(summary: messages.Summary) -> str:
    return f"Not sent, since the endpoint refused them: {', '.join(summary.refused_fields)}"


def dry_run(estimate: messages.CostEstimate) -> Document:
    """Says what a run would use."""
    table = Table("", Column("estimate", "right"), Column("", "meanings"))
    for name, count, meaning in (
        ("requests", estimate.requests, "fewer if chains fail or reach a fixed point"),
        ("prompt tokens", estimate.prompt_tokens, ""),
        ("reply tokens", estimate.reply_tokens, "a model that explains itself writes more"),
        ("total tokens", estimate.prompt_tokens + estimate.reply_tokens, "without reasoning"),
        ("total at most", estimate.most_tokens, "if every reply reaches --max-tokens"),
        ("reasoning at most", estimate.most_reasoning_tokens, "on top, if the model thinks"),
    ):
        table.add(name, f"{count:,.0f}", meaning)
    if not estimate.HasField("seconds"):
        return [Answer("Dry run: the run can start. No model was asked."), table]
    words = f"Dry run: the run can start, and would take {describe_duration(estimate.seconds)}."
    return [Answer(words, ["That is from a short trial of the model, without reasoning."]), table]
