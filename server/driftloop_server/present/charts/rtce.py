"""Draws the share of right answers in each group of RTCE's questions."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftloop_server.present.charts.figure import COLOURS, Entry, draw_svg, fit_label, run_entries
from driftloop_server.present.results import rtce
from driftloop_server.runs.run import RunRecord

_MAX_GROUPS = 12
_MAX_COLUMNS = 3


def group_chart(runs: Sequence[RunRecord]) -> str:
    splits = rtce.splits([run.summary.breakdowns for run in runs])
    rows = math.ceil(len(splits) / _MAX_COLUMNS)
    columns = math.ceil(len(splits) / rows)

    def draw(figure: Figure) -> list[Entry]:
        for place, (name, groups) in enumerate(splits.items(), start=1):
            axes = figure.add_subplot(rows, columns, place)
            axes.set_title(f"pass@1 by {name}")
            _draw_groups(axes, groups, len(runs))
        return run_entries(runs)

    return draw_svg(draw, height=2.4 * rows + 0.6)


def _draw_groups(axes: Axes, groups: rtce.Groups, run_count: int) -> None:
    names = list(groups)[:_MAX_GROUPS]
    for row, name in enumerate(names):
        for index, group in groups[name].items():
            point = group.metrics["pass_at_1"]
            height = row + 0.6 * ((index + 0.5) / run_count - 0.5)  # the runs share the row
            axes.plot([point.low, point.high], [height, height], color=COLOURS[index])
            axes.plot(point.value, height, "o", color=COLOURS[index], markersize=4)
    axes.set_yticks(range(len(names)), [fit_label(name, 20) for name in names])
    axes.set(xlim=(-0.03, 1.03), ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
