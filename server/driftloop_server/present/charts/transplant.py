"""Draws the transplant's curves by layer, and its gap in parts."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driftloop import messages
from driftloop_server.present.charts.figure import (
    COLOURS,
    GREY,
    Entry,
    draw_svg,
    error_bars,
    fit_label,
)
from driftloop_server.present.charts.probe import draw_layers
from driftloop_server.present.results.transplant import find_figure, split_gap
from driftloop_server.runs.run import RunRecord

_SOURCES = {"text": COLOURS[0], "code": COLOURS[1], "scrambled": COLOURS[2]}
_FEWEST_OPERATIONS = 12  # in a part, or its interval would dwarf the others


def transplant_chart(run: RunRecord) -> str:
    def draw(figure: Figure) -> list[Entry]:
        curves, gaps = figure.subplots(1, 2, width_ratios=[3, 2])
        _draw_curves(curves, run)
        _draw_gaps(gaps, run.summary)
        return [
            ("from text", _SOURCES["text"], "-"),
            ("from code", _SOURCES["code"], "-"),
            ("from scrambled code", _SOURCES["scrambled"], "-"),
            ("shuffled donors", GREY, ":"),
        ]

    return draw_svg(draw, height=3.8)


def _draw_curves(axes: Axes, run: RunRecord) -> None:
    chance = find_figure(run.summary, "transplant_from_text").chance
    axes.set(
        title="Right transplants by layer",
        xlabel=f"layer, of {run.started.probe.layers}",
        ylabel=f"share (chance is {chance:.2f})",
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.axhline(chance, color=GREY, linewidth=0.8)
    for source, colour in _SOURCES.items():
        draw_layers(axes, find_figure(run.summary, f"transplant_from_{source}"), colour)


def _draw_gaps(axes: Axes, summary: messages.Summary) -> None:
    groups = [{"all": summary.metrics["transplant_gap"]}, *split_gap(summary).values()]
    names: list[str] = []
    places, gaps = [], []
    for number, parts in enumerate(groups):
        for name, gap in parts.items():
            if number and gap.count < _FEWEST_OPERATIONS:
                continue
            places.append(len(names) + 0.6 * number)
            names.append(fit_label(name, 20))
            gaps.append(gap)
    values, errors = error_bars(gaps)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.errorbar(values, places, xerr=errors, fmt="o", color=GREY, markersize=4)
    axes.set(title="The gap by form, register and length", xlabel="text minus code")
    axes.set_yticks(places, names)
    axes.invert_yaxis()
