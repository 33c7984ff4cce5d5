"""Draws curves with their 95% bands, as SVG. Each run has a colour, and its control is dashed."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driftloop import messages
from driftloop_server.experiments.wording import words
from driftloop_server.report.figure import COLOURS, Entry, entries_of, svg_of
from driftloop_server.runs.run import Run

_DRIFT = {
    "code_drift": "Behaviour drift",
    "text_drift": "Text drift",
    "survival": "Every program so far passes",
}
_SIZES = {"words": "Words in the text", "nodes": "Syntax tree nodes", "branches": "Branches"}
_MAX_MARKERS = 12


def drift_chart(runs: Sequence[Run]) -> str:
    return _chart(runs, _DRIFT, of_shares=True)


def size_chart(runs: Sequence[Run]) -> str:
    return _chart(runs, _SIZES, of_shares=False)


def _chart(runs: Sequence[Run], panels: dict[str, str], *, of_shares: bool) -> str:
    """Draws a row for each start, and a column for each of the curves' fields in `panels`."""
    starts = sorted({curves.start for run in runs for curves in run.summary.curves})

    def draw(figure: Figure) -> list[Entry]:
        grid = figure.subplots(len(starts), len(panels), squeeze=False, sharex=True, sharey="col")
        for start, row in zip(starts, grid, strict=True):
            for (field, title), axes in zip(panels.items(), row, strict=True):
                axes.set_title(f"{title}, from {words(messages.Modality, start)}")
                for run, colour in zip(runs, COLOURS, strict=False):
                    _draw_run(axes, run.summary, start, field, colour)
        for axes in grid[-1]:
            axes.set_xlabel("cycle")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set_ylim(*((-0.03, 1.03) if of_shares else (0, None)))
        return _legend(runs, with_baseline="survival" in panels)

    return svg_of(draw, height=2.6 * len(starts) + 0.7)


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


def _legend(runs: Sequence[Run], *, with_baseline: bool) -> list[Entry]:
    entries = entries_of(runs)
    if any(run.summary.control_curves for run in runs):
        entries.append(("control: text to text, or code to code", "#555555", "--"))
        entries += [("signature alone", "#555555", ":")] * with_baseline
    return entries
