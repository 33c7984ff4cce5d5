"""Draws the gap, and the two readouts that make it, against the share of code-first pairs."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftloop_server.present.charts.figure import COLOURS, GREY, Entry, draw_svg, error_bars
from driftloop_server.training.cause.design import Arm, CauseDesign, Control
from driftloop_server.training.cause.folder import UNTRAINED
from driftloop_server.training.cause.summary import BAG, CauseSummary

_PANELS = {
    "gap": "The gap: from text minus from code",
    "from_text": "Readout from text (chance is 0.5)",
    "from_code": "Readout from code",
}
_ARMS = dict(zip((None, *Control), COLOURS, strict=False))
_BASELINES = {UNTRAINED: ("untrained model", "--"), BAG: ("bag of tokens", ":")}


def gap_chart(design: CauseDesign, summary: CauseSummary) -> str:
    kinds = {kind: [arm for arm in design.all_arms if arm.control is kind] for kind in _ARMS}
    kinds = {kind: arms for kind, arms in kinds.items() if arms}

    def draw(figure: Figure) -> list[Entry]:
        panels = figure.subplots(1, len(_PANELS), width_ratios=(3, 2, 2))
        panels[2].sharey(panels[1])
        for axes, (name, title) in zip(panels, _PANELS.items(), strict=True):
            axes.set(title=title, xlabel="pairs with the code first, %", xticks=range(0, 101, 25))
            for kind, arms in kinds.items():
                _draw_arms(axes, summary, name, arms, _ARMS[kind])
            for baseline, (_, style) in _BASELINES.items():
                level = summary.baselines[baseline][name]
                axes.axhline(level.value, color=GREY, linestyle=style, linewidth=1)
                axes.axhspan(level.low, level.high, color=GREY, alpha=0.08, linewidth=0)
        entries = [(f"{kind or 'matched'} pairs", _ARMS[kind], "-") for kind in kinds]
        return entries + [(label, GREY, style) for label, style in _BASELINES.values()]

    return draw_svg(draw, height=3.6)


def _draw_arms(axes: Axes, summary: CauseSummary, name: str, arms: list[Arm], colour: str) -> None:
    # A control stands a little to the right, or it would hide the arm of the same share.
    places = [arm.share + 2 if arm.control else arm.share for arm in arms]
    points = error_bars([summary.arms[arm.name][name] for arm in arms])
    axes.errorbar(places, *points, color=colour, marker="o", markersize=4, capsize=2)
