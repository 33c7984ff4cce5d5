"""Arranges RTCE runs for the page: groups side by side, their chart, and each item's attempts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftloop import messages
from driftloop_server.experiments.rtce.wording import by_task, grouped_by
from driftloop_server.experiments.wording import cycles_shown
from driftloop_server.report.figure import COLOURS, Entry, entries_of, label_of, svg_of
from driftloop_server.runs.ids import TrialId
from driftloop_server.runs.run import Run

_Groups = dict[str, list[messages.Breakdown | None]]  # by name, with one for each run
_MAX_CHARTED = 12


def groups_of(runs: Sequence[Run], split: str) -> _Groups:
    groups: _Groups = defaultdict(lambda: [None] * len(runs))
    for index, run in enumerate(runs):
        for breakdown in _breakdowns(run, split):
            groups[str(getattr(breakdown, split))][index] = breakdown
    if split in ("length", "round"):
        return dict(sorted(groups.items(), key=lambda group: (len(group[0]), group[0])))
    return groups


def grid_of(run: Run) -> dict[str, dict[str, messages.Breakdown]]:
    """Returns the run's breakdowns by codec, and then by task."""
    grid = defaultdict[str, dict[str, messages.Breakdown]](dict)
    for breakdown in by_task(run.summary.breakdowns, "codec"):
        grid[breakdown.codec][breakdown.task] = breakdown
    return grid


def splits_of(runs: Sequence[Run]) -> dict[str, _Groups]:
    every = {name: groups_of(runs, name) for name in ("task", "round", "codec", "family", "length")}
    return {name: groups for name, groups in every.items() if len(groups) > 1 or name == "task"}


def chart(runs: Sequence[Run]) -> str:
    splits = splits_of(runs)
    rows = -(-len(splits) // 3)

    def draw(figure: Figure) -> list[Entry]:
        for place, (name, groups) in enumerate(splits.items(), start=1):
            axes = figure.add_subplot(rows, -(-len(splits) // rows), place)
            axes.set_title(f"pass@1 by {name}")
            _draw_groups(axes, dict(list(groups.items())[:_MAX_CHARTED]))
        return entries_of(runs)

    return svg_of(draw, height=2.4 * rows + 0.6)


def attempts_by_item(run: Run) -> Iterator[tuple[messages.Item, list[messages.Attempt]]]:
    order = {task: place for place, task in enumerate(run.started.inversion.tasks)}
    keys = defaultdict[str, list[TrialId]](list)
    for key in sorted(run.attempts, key=lambda key: (order[key.task], key.sample)):
        keys[key.item_id].append(key)
    for id_, item in run.items.items():
        if id_ in keys:
            yield item, [attempt for key in keys[id_] for attempt in run.attempts[key]]


def items_shown(run: Run, most: int) -> Iterator[tuple[messages.Item, list[messages.Attempt]]]:
    """Yields the first `most` items of each codec, with the attempts of their first sample."""
    counts = defaultdict[str, int](int)
    for item, attempts in attempts_by_item(run):
        counts[item.codec] += 1
        if counts[item.codec] <= most:
            yield item, [attempt for attempt in attempts if not attempt.sample]


def _breakdowns(run: Run, split: str) -> list[messages.Breakdown]:
    every, last = run.summary.breakdowns, run.started.inversion.rounds
    if split == "round":
        shown = cycles_shown(last) if last else [0]
        return [breakdown for breakdown in grouped_by(every) if breakdown.round in shown]
    return by_task(every) if split == "task" else grouped_by(every, split, round_=last)


def _draw_groups(axes: Axes, groups: _Groups) -> None:
    for row, of_runs in enumerate(groups.values()):
        for index, breakdown in enumerate(of_runs):
            if breakdown is not None:
                point = breakdown.metrics["pass_at_1"]
                height = row + 0.6 * ((index + 0.5) / len(of_runs) - 0.5)
                axes.plot([point.low, point.high], [height] * 2, color=COLOURS[index])
                axes.plot(point.value, height, "o", color=COLOURS[index], markersize=4)
    axes.set_yticks(range(len(groups)), [label_of(name, 20) for name in groups])
    axes.set(xlim=(-0.03, 1.03), ylim=(len(groups) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)
