"""Builds the document that compares two runs: the answer, each metric, and what flipped."""

from driftloop import messages
from driftloop_server.present.document import (
    Answer,
    Block,
    Case,
    Caution,
    Cell,
    Document,
    Heading,
    Table,
)
from driftloop_server.present.words import enum_words, interval, ordered_metrics

_HEADLINES = {
    messages.OUTCOME_WORSE: "{b} is worse than {a}.",
    messages.OUTCOME_BETTER: "{b} is better than {a}.",
    messages.OUTCOME_EQUIVALENT: "{b} is equivalent to {a}, within the margin.",
}
_UNDECIDED = "It is inconclusive whether {b} is worse than {a}."


def document(
    comparison: messages.CompareRunsResponse, first: str, second: str, *, strict: bool
) -> Document:
    """With `strict`, the case of an inconclusive comparison fails."""
    headline = _HEADLINES.get(comparison.outcome, _UNDECIDED).format(
        a=f"A ({first})", b=f"B ({second})"
    )
    answer = Answer(headline, [comparison.reason])
    blocks: list[Block] = [answer, *map(Caution, comparison.warnings)]
    blocks.append(_metric_table(comparison))
    if comparison.flipped:
        blocks += _flips(comparison)
    case = gate_case(
        f"{second} against {first}",
        comparison.reason,
        is_worse=comparison.outcome == messages.OUTCOME_WORSE,
        is_undecided=comparison.outcome == messages.OUTCOME_INCONCLUSIVE,
        strict=strict,
    )
    return [*blocks, case]


def gate_case(name: str, message: str, *, is_worse: bool, is_undecided: bool, strict: bool) -> Case:
    if is_worse or (is_undecided and strict):
        return Case(name, "failure", message)
    return Case(name, "skipped" if is_undecided else "passed", message)


def _metric_table(comparison: messages.CompareRunsResponse) -> Table:
    table = Table("metric", "A", "B", "B - A [95%]", "tasks")
    for name in ordered_metrics(comparison.metrics):
        metric = comparison.metrics[name]
        table.add(
            Cell(name, "strong" if name == comparison.metric else ""),
            f"{metric.first:.2f}",
            f"{metric.second:.2f}",
            interval(metric.difference),
            str(metric.difference.count),
        )
    return table


def _flips(comparison: messages.CompareRunsResponse) -> list[Block]:
    has_starts = bool(comparison.flipped[0].start)  # chains have one, and RTCE's answers do not
    names = ["task", "from"] if has_starts else ["task"]
    table = Table(*names, "A", "B", "", total=comparison.flipped_total)
    for flip in comparison.flipped:
        cells = [flip.task_id]
        if has_starts:
            cells.append(enum_words(messages.Modality, flip.start))
        table.add(
            *cells, f"{flip.first:.2g}", f"{flip.second:.2g}", "a copy" if flip.copied else ""
        )
    share = "chains that survive" if has_starts else "answers that pass"
    return [Heading(f"Tasks that flipped, with the share of {share}"), table]
