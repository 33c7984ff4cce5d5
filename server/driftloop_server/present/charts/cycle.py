"""Draws a study's answers and its curves. Each run has a colour, and its control is dashed."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from driftloop import messages
from driftloop_server.present.charts.figure import (
    COLOURS,
    GREY,
    Entry,
    draw_svg,
    error_bars,
    fit_label,
    run_entries,
)
from driftloop_server.present.words import enum_words
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.asymmetry import TOLERATED_SHARE

_DRIFT = {
    "code_drift": "Behaviour drift",
    "text_drift": "Cosine distance of the text",
    "survival": "Every program so far passes",
}
_SIZES = {"words": "Words in the text", "nodes": "Syntax tree nodes", "branches": "Branches"}
_SOURCES = {
    "right_from_text": ("from the text", COLOURS[0]),
    "right_from_code": ("from the code", COLOURS[1]),
    "right_from_nothing": ("with no function shown", "#777777"),
}
_MAX_MARKERS = 12


def runs_with_answers(runs: Sequence[RunRecord]) -> list[RunRecord]:
    return [run for run in runs if {*_SOURCES, "reading_gap"} <= run.summary.metrics.keys()]


def answer_chart(runs: Sequence[RunRecord]) -> str:
    """Draws a column for each of the runs, which must be `runs_with_answers`."""

    def points(name: str) -> tuple[list[float], list[list[float]]]:
        return error_bars([run.summary.metrics[name] for run in runs])

    def draw(figure: Figure) -> list[Entry]:
        shares, gaps = figure.subplots(1, 2, width_ratios=[3, 2])
        for n, (name, (_, colour)) in enumerate(_SOURCES.items()):
            places = [place + 0.16 * (n - 1) for place in range(len(runs))]
            shares.errorbar(places, *points(name), fmt="o", color=colour, capsize=3, clip_on=False)
        gaps.errorbar(range(len(runs)), *points("reading_gap"), fmt="o", color="#1c2126", capsize=3)
        gaps.axhline(0, color=GREY, linewidth=0.8)
        for place, run in enumerate(runs):
            tolerated = TOLERATED_SHARE * run.summary.metrics["reading_lift"].value
            gaps.hlines(tolerated, place - 0.3, place + 0.3, color=GREY, linestyle=":")
        shares.set(title="Calls answered right", ylim=(0, 1))
        shares.yaxis.set_major_formatter(PercentFormatter(1))
        gaps.set_title("Text minus code")
        names = [fit_label(run.name.removesuffix(".jsonl"), 60 // len(runs)) for run in runs]
        for axes in (shares, gaps):
            axes.set(xticks=range(len(runs)), xticklabels=names, xlim=(-0.5, len(runs) - 0.5))
            axes.grid(axis="x", visible=False)
        sources = [(label, colour, "-") for label, colour in _SOURCES.values()]
        return [*sources, (f"{TOLERATED_SHARE:.0%} of what the text adds", GREY, ":")]

    return draw_svg(draw, height=3.4)


def drift_chart(runs: Sequence[RunRecord]) -> str:
    return _chart(runs, _DRIFT, limits=(-0.03, 1.03))


def size_chart(runs: Sequence[RunRecord]) -> str:
    return _chart(runs, _SIZES, limits=(0, None))


def _chart(
    runs: Sequence[RunRecord], panels: dict[str, str], limits: tuple[float, float | None]
) -> str:
    """Draws a row for each start, and a column for each of the curves' fields in `panels`."""
    starts = sorted({curves.start for run in runs for curves in run.summary.curves})

    def draw(figure: Figure) -> list[Entry]:
        grid = figure.subplots(len(starts), len(panels), squeeze=False, sharex=True, sharey="col")
        for start, row in zip(starts, grid, strict=True):
            for (field, title), axes in zip(panels.items(), row, strict=True):
                axes.set_title(f"{title}, from {enum_words(messages.Modality, start)}")
                for run, colour in zip(runs, COLOURS, strict=False):
                    _draw_run(axes, run.summary, start, field, colour)
        for axes in grid[-1]:
            axes.set_xlabel("cycle")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set_ylim(*limits)
        return _legend(runs, with_baseline="survival" in panels)

    return draw_svg(draw, height=2.6 * len(starts) + 0.7)


def _draw_run(axes: Axes, summary: messages.Summary, start: int, field: str, colour: str) -> None:
    for group, style in ((summary.curves, "-"), (summary.control_curves, "--")):
        for curves in group:
            if curves.start == start:
                _draw_curve(axes, getattr(curves, field), colour, style)
    if field == "survival" and "signature_correctness" in summary.metrics:
        axes.axhline(summary.metrics["signature_correctness"].value, color=colour, linestyle=":")


def _draw_curve(axes: Axes, curve: Iterable[messages.Estimate], colour: str, style: str) -> None:
    if points := [(point.value, point.low, point.high) for point in curve]:
        values, lows, highs = zip(*points, strict=True)
        marker = "o" if len(points) <= _MAX_MARKERS and style == "-" else ""
        axes.plot(values, color=colour, linestyle=style, marker=marker, markersize=4)
        alpha = 0.16 if style == "-" else 0.06
        axes.fill_between(range(len(points)), lows, highs, color=colour, alpha=alpha, linewidth=0)


def _legend(runs: Sequence[RunRecord], *, with_baseline: bool) -> list[Entry]:
    entries = run_entries(runs)
    if any(run.summary.control_curves for run in runs):
        entries.append(("control: text to text, or code to code", GREY, "--"))
        if with_baseline:
            entries.append(("signature alone", GREY, ":"))
    return entries
