"""Draws text against code, for each model and each instrument of the verdict."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from driftloop import messages
from driftloop_server.present.charts.figure import (
    COLOURS,
    GREY,
    Entry,
    draw_svg,
    error_bars,
    fit_label,
)
from driftloop_server.runs.run import RunRecord

_TITLES = (
    "Behaviour:\ncalls answered right",
    "Representation:\ntransplants right",
    "The cycle: facets kept\nin writing text",
    "The cycle: facets kept\nin writing code",
)
_NONE = messages.Summary()

# A panel's shares from text and from code, and what is achieved with no function.
_Shares = tuple[messages.Estimate | None, messages.Estimate | None, messages.Estimate | None]


def verdicts_chart(verdicts: Mapping[str, Mapping[str, RunRecord]]) -> str:
    """Draws a row for each model, from its runs by prediction."""

    def draw(figure: Figure) -> list[Entry]:
        panels = figure.subplots(1, len(_TITLES), sharex=True, sharey=True)
        for row, runs in enumerate(verdicts.values()):
            summaries = {prediction: run.summary for prediction, run in runs.items()}
            for axes, (*sources, floor) in zip(panels, _list_shares(summaries), strict=True):
                for share, shift, colour in zip(sources, (-0.13, 0.13), COLOURS, strict=False):
                    if share:
                        values, errors = error_bars([share])
                        axes.errorbar(values, [row + shift], xerr=errors, fmt="o", color=colour)
                if floor:
                    axes.vlines(floor.value, row - 0.35, row + 0.35, color=GREY, linestyle=":")
        for axes, title in zip(panels, _TITLES, strict=True):
            axes.set(title=title, xlim=(-0.04, 1.04), xticks=(0, 0.5, 1))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(axis="y", visible=False)
        names = [fit_label(name.rpartition("/")[2], 40) for name in verdicts]
        panels[0].set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        return [
            ("from text", COLOURS[0], "-"),
            ("from code", COLOURS[1], "-"),
            ("with no function", GREY, ":"),
        ]

    return draw_svg(draw, height=1.3 + 0.5 * len(verdicts))


def _list_shares(summaries: Mapping[str, messages.Summary]) -> list[_Shares]:
    asked = summaries.get("behaviour", _NONE).metrics
    moved = summaries.get("representation", _NONE)
    table = summaries.get("cycle", _NONE).losses
    chance = next((messages.Estimate(value=each.chance) for each in moved.figures), None)
    return [
        (
            asked.get("right_from_text"),
            asked.get("right_from_code"),
            asked.get("right_from_nothing"),
        ),
        (
            moved.metrics.get("transplant_from_text"),
            moved.metrics.get("transplant_from_code"),
            chance,
        ),
        (_kept(table.paraphrase.loss), _kept(table.describe.loss), _kept(table.signature_loss)),
        (_kept(table.write.loss), _kept(table.rewrite.loss), None),
    ]


def _kept(loss: messages.Estimate) -> messages.Estimate | None:
    if not loss.count:
        return None
    return messages.Estimate(value=1 - loss.value, low=1 - loss.high, high=1 - loss.low)
