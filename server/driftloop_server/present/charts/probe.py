"""Draws the accuracy of the linear probes by layer."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driftloop import messages
from driftloop_server.present.charts.figure import COLOURS, GREY, Entry, draw_svg
from driftloop_server.runs.run import RunRecord

_TEXT, _CODE = COLOURS[0], COLOURS[1]
# For each panel, the figure that was tested on text and the one that was tested on code.
_PANELS = {
    "Learned in the same modality": ("features_text_to_text", "features_code_to_code"),
    "Learned in the other modality": ("features_code_to_text", "features_text_to_code"),
    "Paraphrased text, renamed code": ("features_paraphrased", "features_renamed"),
}


def layer_chart(run: RunRecord) -> str:
    figures = {figure.name: figure for figure in run.summary.figures}

    def draw(figure: Figure) -> list[Entry]:
        for axes, (title, names) in zip(
            figure.subplots(1, len(_PANELS), sharey=True), _PANELS.items(), strict=True
        ):
            axes.set(title=title, xlabel="layer")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.axhline(0.5, color=GREY, linewidth=0.8)
            for name, colour in zip(names, (_TEXT, _CODE), strict=True):
                draw_layers(axes, figures.get(name, messages.ProbeFigure()), colour)
        figure.axes[0].set_ylabel("balanced accuracy (chance is 0.5)")
        figure.axes[0].set_ylim(min(0.4, figure.axes[0].get_ylim()[0]), 1.01)
        return [
            ("tested on text", _TEXT, "-"),
            ("tested on code", _CODE, "-"),
            ("bag of tokens", GREY, "--"),
            ("shuffled labels", GREY, ":"),
        ]

    return draw_svg(draw, height=3.4)


def draw_layers(axes: Axes, figure: messages.ProbeFigure, colour: str) -> None:
    def layers(curve: Sequence[messages.Estimate]) -> Sequence[int]:
        return (figure.layers or range(1, len(curve) + 1))[: len(curve)]

    real, shuffled = figure.by_layer, figure.shuffled_by_layer
    axes.plot(layers(real), [point.value for point in real], color=colour)
    lows, highs = [point.low for point in real], [point.high for point in real]
    axes.fill_between(layers(real), lows, highs, color=colour, alpha=0.16, linewidth=0)
    axes.plot(layers(shuffled), [point.value for point in shuffled], color=colour, linestyle=":")
    if bag := figure.baselines.get("bag_of_tokens"):
        axes.axhline(bag.value, color=colour, linestyle="--", linewidth=1)
