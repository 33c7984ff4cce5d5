"""Arranges the evidence for a verdict: a chart of answers by source, and one real example."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from driftloop import messages
from driftloop_server.experiments.cycle.verdict import MARGIN
from driftloop_server.report.figure import COLOURS, Entry, label_of, svg_of
from driftloop_server.runs.ids import QuestionId, Source
from driftloop_server.runs.run import Run

_SOURCES = {
    "right_from_text": ("from the text", COLOURS[0]),
    "right_from_code": ("from the code", COLOURS[1]),
    "right_from_nothing": ("with no function shown", "#777777"),
}


class Example(NamedTuple):
    """An example is one call asked from both sources. `tally` counts calls by which were right."""

    from_text: messages.Prediction
    from_code: messages.Prediction
    tally: Counter[tuple[bool, bool]]


def asked(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if {*_SOURCES, "reading_gap"} <= run.summary.metrics.keys()]


def chart(runs: Sequence[Run]) -> str:
    """Draws a column for each of the runs, which must have been asked."""

    def draw(figure: Figure) -> list[Entry]:
        shares, gaps = figure.subplots(1, 2, width_ratios=[3, 2])
        for n, (name, (_, colour)) in enumerate(_SOURCES.items()):
            places = [place + 0.16 * (n - 1) for place in range(len(runs))]
            shares.errorbar(
                places, *_points(runs, name), fmt="o", color=colour, capsize=3, clip_on=False
            )
        gaps.errorbar(
            range(len(runs)), *_points(runs, "reading_gap"), fmt="o", color="#1c2126", capsize=3
        )
        gaps.axhline(0, color="#555555", linewidth=0.8)
        gaps.axhline(MARGIN, color="#555555", linestyle=":")
        shares.set(title="Calls answered right", ylim=(0, 1))
        shares.yaxis.set_major_formatter(PercentFormatter(1))
        gaps.set_title("reading_gap: text minus code")
        names = [label_of(run.name.removesuffix(".jsonl"), 60 // len(runs)) for run in runs]
        for axes in (shares, gaps):
            axes.set(xticks=range(len(runs)), xticklabels=names, xlim=(-0.5, len(runs) - 0.5))
            axes.grid(axis="x", visible=False)
        sources = [(label, colour, "-") for label, colour in _SOURCES.values()]
        return [*sources, ("the smallest gap that matters", "#555555", ":")]

    return svg_of(draw, height=3.4)


def example_of(run: Run) -> Example | None:
    """Chooses the first call on which the sources differ in the commoner way, if any do."""
    rights = {
        key: tuple(run.statuses[each] == messages.STATUS_PASSED for each in (key, _from_code(key)))
        for key in sorted(run.statuses)
        if key.source == Source.TEXT and all(map(run.has_answer, (key, _from_code(key))))
    }
    if not rights:
        return None
    tally = Counter((text, code) for text, code in rights.values())
    wanted = max((True, False), (False, True), key=tally.__getitem__)
    key = min(rights, key=lambda key: rights[key] != wanted)
    return Example(run.predictions[key][-1], run.predictions[_from_code(key)][-1], tally)


def _from_code(key: QuestionId) -> QuestionId:
    return replace(key, source=Source.CODE)


def _points(runs: Sequence[Run], name: str) -> tuple[list[float], list[list[float]]]:
    found = [run.summary.metrics[name] for run in runs]
    below, above = (
        [max(0, e.value - e.low) for e in found],
        [max(0, e.high - e.value) for e in found],
    )
    return [each.value for each in found], [below, above]
