"""Builds the blocks of a transplant."""

from collections import Counter

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.experiments.probes.transplant.families import FAMILY_SIZE
from driftloop_server.experiments.probes.transplant.summary import ALIKE_TOKENS
from driftloop_server.present.document import (
    Answer,
    Blocks,
    Cell,
    Column,
    Heading,
    Paragraph,
    Table,
)
from driftloop_server.present.results.probe import figure_table
from driftloop_server.present.words import enum_words, interval
from driftloop_server.runs.run import RunRecord

_MEANINGS = {
    "transplant_from_text": "the receiver prefers the answer of a function read as text",
    "transplant_from_code": "the same, read as code",
    "transplant_from_scrambled": "the same, read as scrambled code",
    "transplant_lift": "text minus chance",
    "transplant_gap": "text minus code",
    "gap_at_own_layers": "the same, if each source picks its own layer",
    "scrambling_gap": "text minus scrambled code, which must lie above 0",
}
_LENGTHS = {
    "shorter": "code is shorter",
    "alike": f"within {ALIKE_TOKENS} tokens",
    "longer": "code is longer",
}


def design(run: RunRecord) -> str:
    asked = run.started.probe
    operations = counted(asked.item_count * FAMILY_SIZE, "operation")
    return f"{operations} in families of {FAMILY_SIZE}, seed {asked.seed}"


def figures(run: RunRecord, all_metrics: bool) -> Blocks:
    if run.summary.partial:
        return
    yield share_table(run.summary)
    yield Paragraph(describe_picks(run))
    yield Heading("The gap, in parts")
    yield part_table(run.summary)
    yield Paragraph("A positive gap means that text does better.")


def answers(run: RunRecord) -> list[Answer]:
    return [] if run.summary.partial else [answer(run.summary)]


def answer(summary: messages.Summary) -> Answer:
    finding = enum_words(messages.Finding, summary.verdict.finding)
    return Answer(f"Representation: {finding}", [summary.verdict.reason])


def share_table(summary: messages.Summary) -> Table:
    return figure_table([each for each in summary.figures if each.name in _MEANINGS], _MEANINGS)


def describe_picks(run: RunRecord) -> str:
    picks = Counter(find_figure(run.summary, "transplant_gap").picked_layers).most_common()
    listed = ", ".join(f"layer {layer} for {count}" for layer, count in picks)
    return (
        "Each family counts at the layer that the families before it picked, from text and code "
        f"pooled: {listed}. The model has {run.started.probe.layers} layers."
    )


def part_table(summary: messages.Summary) -> Table:
    table = Table(
        "", "", Column("text minus code [95%]", "unbroken"), Column("operations", "faint")
    )
    for kind, parts in split_gap(summary).items():
        for place, (name, part) in enumerate(parts.items()):
            table.add(Cell("" if place else kind, "strong"), name, interval(part), str(part.count))
    return table


def split_gap(summary: messages.Summary) -> dict[str, dict[str, messages.Estimate]]:
    gap = find_figure(summary, "transplant_gap")
    lengths = {said: gap.by_length[key] for key, said in _LENGTHS.items() if key in gap.by_length}
    return {
        "Form of code": dict(sorted(gap.by_form.items())),
        "Register of text": dict(sorted(gap.by_register.items())),
        "Length": lengths,
    }


def find_figure(summary: messages.Summary, name: str) -> messages.ProbeFigure:
    return next((each for each in summary.figures if each.name == name), messages.ProbeFigure())
