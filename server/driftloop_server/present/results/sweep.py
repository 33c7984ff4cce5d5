"""Builds the document that says how several runs stand to a baseline."""

from collections.abc import Iterator, Sequence

from driftloop import messages
from driftloop_server.core.words import counted, describe_duration
from driftloop_server.present.document import (
    Answer,
    Block,
    Caution,
    Cell,
    Document,
    Paragraph,
    Table,
    printable,
)
from driftloop_server.present.results.comparison import gate_case
from driftloop_server.present.words import enum_words, interval, name_metric, ordered_metrics

QUESTION = "What should I ship?"
NOISE = "rounding alone"
NOISE_NOTE = (
    f'"{NOISE.capitalize()}" is the baseline again, with nothing changed but how its sums round. A '
    "change of that size is noise."
)
_FIRST_LOOK_NOTE = (
    "Where later looks end a chain at its first failure, only survival and flips count their "
    "tasks. --json gives each metric's count."
)


def document(
    summary: messages.SweepSummary, *, strict: bool = False, all_metrics: bool = False
) -> Document:
    """With `strict`, the case of an undecided candidate fails."""
    blocks: list[Block] = [answer(summary), *map(Caution, summary.warnings)]
    blocks.append(standing_table(summary))
    blocks.append(cost_table(summary))
    blocks.append(metric_table(summary, ["kl_divergence", "top_token_agreement"]))
    blocks.append(metric_table(summary, ["kl_divergence_p99", "kl_divergence_p999"]))
    blocks.append(metric_table(summary, ["flips", "flips_to_fail", "flips_to_pass"]))
    if all_metrics:
        names = ordered_metrics(name for _, run in _labelled(summary) for name in run.metrics)
        for first in range(0, len(names), 2):  # two fit the width of a terminal
            blocks.append(metric_table(summary, names[first : first + 2]))
        blocks.append(Paragraph(_FIRST_LOOK_NOTE))
    if summary.HasField("noise"):
        blocks.append(Paragraph(NOISE_NOTE))
    for each in summary.candidates:
        case = gate_case(
            f"{each.name} against {summary.baseline.name}",
            f"{_standing_cell(each).text}: {_describe_loss(each)}",
            is_worse=each.standing == messages.STANDING_WORSE,
            is_undecided=each.standing == messages.STANDING_UNDECIDED,
            strict=strict,
        )
        blocks.append(case)
    return blocks


def answer(summary: messages.SweepSummary) -> Answer:
    words = summary.recommendation or f"{summary.baseline.name}, the baseline"
    words += "." if summary.decided else ", on what is known so far."
    reasons = [summary.reason]
    if summary.HasField("tasks_needed") and not summary.stopped:
        reasons.append(
            f"If the next candidate's loss is what it seems, some {summary.tasks_needed:,} tasks "
            "would decide it."
        )
    return Answer(words, reasons, QUESTION)


def describe_progress(progress: messages.SweepProgress) -> str:
    """Says what is known before a look, and what that look will cost."""
    summary = progress.so_far
    time = describe_duration(progress.seconds)
    if progress.guessed:
        time += ", if each reply takes a second"
    look = f"{counted(progress.task_count, 'task')}, for {', '.join(progress.models)}"
    if not any(each.HasField("loss") for each in summary.candidates):
        if summary.baseline.name not in progress.models:
            return printable(f"The rest of the first look takes {time}.")
        return printable(
            f"The first look is at {look}. It takes {time}. Fewer than {progress.fewest_tasks:,} "
            f"tasks can certify nothing at a margin of {summary.margin:g}."
        )
    bounds = "; ".join(f"{each.name} {_describe_loss(each)}" for each in summary.candidates)
    best = summary.recommendation or summary.baseline.name
    return printable(f"So far, ship {best}: {bounds}. Next: {look}. That takes {time}.")


def standing_table(summary: messages.SweepSummary) -> Table:
    table = Table(
        "", "tasks", f"loss in {name_metric(summary.metric)} [95%]", "at most", "standing"
    )
    for label, run in _labelled(summary):
        if label.run == 0:
            score = run.metrics.get(summary.metric)
            cells = [str(score.count), f"baseline, at {score.value:.2f}"] if score else ["", ""]
        else:
            cells = [str(run.loss.count), interval(run.loss, 3) if run.HasField("loss") else ""]
        at_most = f"{run.loss_at_most:z.3f}" if run.HasField("loss_at_most") else ""
        table.add(label, *cells, at_most, _standing_cell(run))
    return table


def cost_table(summary: messages.SweepSummary) -> Table:
    """Has a row for each model whose size is known."""
    table = Table("", "file", "memory at 4,096 tokens", "tokens a second, batched")
    for label, run in _labelled(summary):
        if run.model.weights_bytes and not run.model.other_rounding:
            speed = f"{run.tokens_per_second:,.0f}" if run.tokens_per_second else ""
            table.add(label, *map(_format_size, (run.model.weights_bytes, run.memory_bytes)), speed)
    return table


def metric_table(summary: messages.SweepSummary, names: Sequence[str]) -> Table:
    """Has a row for each run that measured any of these metrics."""
    table = Table("", *map(name_metric, names))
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


def _describe_loss(run: messages.Candidate) -> str:
    if not run.HasField("loss_at_most"):
        return "has not been judged"
    return f"loses at most {run.loss_at_most:z.3f}"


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
