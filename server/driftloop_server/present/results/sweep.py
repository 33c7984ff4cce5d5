"""Builds the document that says how several runs stand to a baseline."""

from collections.abc import Iterator, Sequence

from driftloop import messages
from driftloop_server.present.document import (
    Answer,
    Block,
    Caution,
    Cell,
    Column,
    Document,
    Paragraph,
    Table,
)
from driftloop_server.present.results.comparison import gate_case
from driftloop_server.present.words import enum_words, interval, ordered_metrics

QUESTION = "Which candidate can stand in for the baseline?"
NOISE = "rounding alone"
NOISE_NOTE = (
    f'"{NOISE.capitalize()}" is the baseline again, with nothing changed but how its sums round. A '
    "change of that size is noise."
)


def document(
    summary: messages.SweepSummary, *, strict: bool = False, all_metrics: bool = False
) -> Document:
    """With `strict`, the case of an undecided candidate fails."""
    blocks: list[Block] = [Caution(warning) for warning in summary.warnings]
    blocks.append(standing_table(summary))
    blocks.append(metric_table(summary, ["kl_divergence", "top_token_agreement"]))
    blocks.append(metric_table(summary, ["flips", "flips_to_fail", "flips_to_pass"]))
    if all_metrics:
        names = ordered_metrics(name for _, run in _labelled(summary) for name in run.metrics)
        for first in range(0, len(names), 2):  # two fit the width of a terminal
            blocks.append(metric_table(summary, names[first : first + 2]))
    if summary.HasField("noise"):
        blocks.append(Paragraph(NOISE_NOTE))
    blocks.append(answer(summary))
    for each in summary.candidates:
        case = gate_case(
            f"{each.name} against {summary.baseline.name}",
            f"{_standing_cell(each).text}: it loses {interval(each.loss)}",
            is_worse=each.standing == messages.STANDING_WORSE,
            is_undecided=each.standing == messages.STANDING_UNDECIDED,
            strict=strict,
        )
        blocks.append(case)
    return blocks


def answer(summary: messages.SweepSummary) -> Answer:
    if summary.recommendation:
        words = f"{summary.recommendation}."
    elif all(each.standing == messages.STANDING_WORSE for each in summary.candidates):
        words = "None: each is worse."
    elif summary.HasField("tasks_needed"):
        words = f"Not known yet. About {summary.tasks_needed:,} tasks would tell."
    else:
        words = "These runs cannot tell."
    return Answer(words, [summary.reason], QUESTION)


def standing_table(summary: messages.SweepSummary) -> Table:
    tasks_needed = Column("tasks that would tell", "optional")
    table = Table(
        "", "size", f"loss in {summary.metric} [95%]", "at most", "standing", tasks_needed
    )
    for label, run in _labelled(summary):
        table.add(
            label,
            _format_size(run.model.weights_bytes),
            interval(run.loss) if run.HasField("loss") else "baseline",
            f"{run.loss_at_most:z.3f}" if run.HasField("loss_at_most") else "",
            _standing_cell(run),
            f"{run.tasks_needed:,}" if run.tasks_needed else "",
        )
    return table


def metric_table(summary: messages.SweepSummary, names: Sequence[str]) -> Table:
    """Has a row for each run that measured any of these metrics."""
    table = Table("", *names)
    for label, run in _labelled(summary):
        cells = [_format_metric(run, name) for name in names]
        if any(cells):
            table.add(label, *cells)
    return table


def _labelled(summary: messages.SweepSummary) -> Iterator[tuple[Cell, messages.Candidate]]:
    yield Cell(summary.baseline.name, run=0), summary.baseline
    if summary.HasField("noise"):
        yield Cell(NOISE), summary.noise
    for index, each in enumerate(summary.candidates, start=1):
        yield Cell(each.name, run=index), each


def _standing_cell(run: messages.Candidate) -> Cell:
    words = enum_words(messages.Standing, run.standing) if run.standing else ""
    if run.standing == messages.STANDING_WITHIN_MARGIN:
        return Cell(words, "good")
    return Cell(words, "bad" if run.standing == messages.STANDING_WORSE else "")


def _format_size(size_bytes: float) -> str:
    mebibytes = size_bytes / 2**20
    if not mebibytes:
        return ""
    return f"{mebibytes:,.0f} MiB" if mebibytes >= 10 else f"{mebibytes:.2f} MiB"


def _format_metric(run: messages.Candidate, name: str) -> str:
    if name not in run.metrics:
        return ""
    found = run.metrics[name]
    if not name.startswith("kl_divergence"):
        return interval(found, 3 if name.startswith("top_token") else 2)
    if not found.value:
        return interval(found, 0)
    digits = 3  # a divergence may be tiny, so add digits until two of them count
    while digits < 9 and found.value * 10**digits < 10:
        digits += 1
    return interval(found, digits)
