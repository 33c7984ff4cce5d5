"""Draws the size of each run of a sweep against its loss and its divergence."""

from collections.abc import Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from driftloop import messages
from driftloop_server.present.charts.figure import (
    COLOURS,
    GREY,
    Entry,
    draw_svg,
    error_bars,
    fit_label,
)
from driftloop_server.present.results.sweep import NOISE
from driftloop_server.present.words import name_metric

_NONE = messages.Estimate()
_RED = "#b3261e"


def loss_chart(summary: messages.SweepSummary) -> str:
    runs = [summary.baseline, *summary.candidates]
    if all(run.memory_bytes for run in runs):
        measure, sizes = "memory", [run.memory_bytes / 2**20 for run in runs]
    else:
        measure, sizes = "size", [run.model.weights_bytes / 2**20 for run in runs]
    places = sizes if all(sizes) else [float(n) for n in range(len(runs))]
    has_divergence = any(
        run.metrics.get("kl_divergence", _NONE).value for run in summary.candidates
    )

    def draw(figure: Figure) -> list[Entry]:
        panels = figure.subplots(1, 2 if has_divergence else 1, squeeze=False, sharex=True)[0]
        _draw_losses(panels[0], summary, places)
        if has_divergence:
            _draw_divergences(panels[1], summary, places)
        for axes in panels:
            axes.margins(x=0.12, y=0.14)
            axes.set_xlabel(f"{measure}, MiB" if all(sizes) else "")
            axes.tick_params(bottom=all(sizes), labelbottom=all(sizes))
        entries = [(run.name, colour, "-") for run, colour in zip(runs, cycle(COLOURS))]
        entries.append(("margin", _RED, "--"))
        if summary.HasField("noise"):
            entries.append((NOISE, GREY, ":"))
        return entries

    return draw_svg(draw, height=3.9)


def _draw_losses(axes: Axes, summary: messages.SweepSummary, places: Sequence[float]) -> None:
    axes.set_title(f"Loss in {fit_label(name_metric(summary.metric))} (▽ at most)")
    axes.axhline(summary.margin, color=_RED, linestyle="--", linewidth=1)
    if summary.HasField("noise"):
        axes.axhline(summary.noise.loss.value, color=GREY, linestyle=":")
    for run, place, colour in zip([summary.baseline, *summary.candidates], places, cycle(COLOURS)):
        if run.HasField("loss") or not run.standing:  # the baseline has neither
            _draw_point(axes, place, run.loss, colour)
            _draw_name(axes, run.name, (place, max(run.loss.high, run.loss_at_most)), colour)
        if run.HasField("loss_at_most"):
            axes.plot([place], [run.loss_at_most], color=colour, marker="v", fillstyle="none")


def _draw_divergences(axes: Axes, summary: messages.SweepSummary, places: Sequence[float]) -> None:
    axes.set_title("KL divergence from the baseline, nats a token")
    axes.set_yscale("log")
    # Its labels would be in mathematical notation, which the style turns off.
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    if noise := summary.noise.metrics.get("kl_divergence", _NONE).value:
        axes.axhline(noise, color=GREY, linestyle=":")
    for index, run in enumerate(summary.candidates, start=1):  # the baseline is 0
        if (found := run.metrics.get("kl_divergence", _NONE)).value:
            colour = COLOURS[index % len(COLOURS)]
            _draw_point(axes, places[index], found, colour)
            _draw_name(axes, run.name, (places[index], found.high), colour)


def _draw_point(axes: Axes, place: float, found: messages.Estimate, colour: str) -> None:
    cap = 3 if found.count else 0  # the baseline has no interval
    axes.errorbar([place], *error_bars([found]), color=colour, marker="o", capsize=cap)


def _draw_name(axes: Axes, name: str, above: tuple[float, float], colour: str) -> None:
    if len(name) <= 12:  # longer ones would run into each other, and the legend has them all
        offset = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
        axes.annotate(fit_label(name), above, color=colour, **offset)
