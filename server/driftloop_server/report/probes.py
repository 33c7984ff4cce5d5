"""Arranges probe runs for the page: accuracy by layer, and what they say about a cycle run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driftloop import messages
from driftloop_server.experiments.probes import with_cycle
from driftloop_server.experiments.wording import words
from driftloop_server.report.figure import COLOURS, Entry, svg_of
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.runs.run import Kind, Run
from driftloop_server.stats.estimate import Estimate

_TEXT, _CODE = COLOURS[:2]
# For each panel, the figure that was tested on text and the one that was tested on code.
_PANELS = {
    "Learned in the same modality": ("features_text_to_text", "features_code_to_code"),
    "Learned in the other modality": ("features_code_to_text", "features_text_to_code"),
    "Paraphrased text, renamed code": ("features_paraphrased", "features_renamed"),
}


class Reading(NamedTuple):
    cycle: Run
    cause: str
    reason: str
    prediction: str


def layer_chart(run: Run) -> str:
    figures = {figure.name: figure for figure in run.summary.figures}

    def draw(figure: Figure) -> list[Entry]:
        for axes, (title, names) in zip(
            figure.subplots(1, len(_PANELS), sharey=True), _PANELS.items(), strict=True
        ):
            axes.set(title=title, xlabel="layer")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.axhline(0.5, color="#555555", linewidth=0.8)
            for name, colour in zip(names, (_TEXT, _CODE), strict=True):
                _draw_layers(axes, figures.get(name, messages.ProbeFigure()), colour)
        figure.axes[0].set_ylabel("balanced accuracy (chance is 0.5)")
        figure.axes[0].set_ylim(min(0.4, figure.axes[0].get_ylim()[0]), 1.01)
        return [
            ("tested on text", _TEXT, "-"),
            ("tested on code", _CODE, "-"),
            ("bag of tokens", "#555555", "--"),
            ("shuffled labels", "#555555", ":"),
        ]

    return svg_of(draw, height=3.4)


def readings_of(probe: Run, runs: Sequence[Run]) -> Iterator[Reading]:
    """Yields a reading for each cycle run in which the probed model both wrote and described."""
    metrics = {name: _estimate(metric) for name, metric in probe.summary.metrics.items()}
    by_tokens = {
        figure.name: bag.value
        for figure in probe.summary.figures
        if (bag := figure.baselines.get("bag_of_tokens"))
    }
    for cycle in (run for run in runs if not run.summary.partial):
        if cycle.kind == Kind.CYCLE and _weights(cycle.started) == _weights(probe.started):
            cause, reason = with_cycle.cause_of(
                words(messages.Diagnosis, cycle.summary.verdict.diagnosis), metrics, by_tokens
            )
            yield Reading(cycle, cause, reason, with_cycle.prediction_of([*_drifted(probe, cycle)]))


def _draw_layers(axes: Axes, figure: messages.ProbeFigure, colour: str) -> None:
    def layers(curve: Sequence[messages.Estimate]) -> range:
        return range(1, len(curve) + 1)

    real, shuffled = figure.by_layer, figure.shuffled_by_layer
    axes.plot(layers(real), [point.value for point in real], color=colour)
    lows, highs = [point.low for point in real], [point.high for point in real]
    axes.fill_between(layers(real), lows, highs, color=colour, alpha=0.16, linewidth=0)
    axes.plot(layers(shuffled), [point.value for point in shuffled], color=colour, linestyle=":")
    if bag := figure.baselines.get("bag_of_tokens"):
        axes.axhline(bag.value, color=colour, linestyle="--", linewidth=1)


def _drifted(probe: Run, cycle: Run) -> Iterator[with_cycle.Drifted]:
    drifts = defaultdict[str, list[float]](list)
    for key, chain in cycle.chains.items():
        if (key.route, key.start) == (Route.CYCLE, Modality.CODE):
            drifts[key.task_id] += (1 - last for last in chain.code_similarity[-1:])
    for id_, item in probe.probed.items():
        ran = cycle.tasks.get(id_, messages.TaskChecked()).task
        is_same = (ran.text, ran.code) == (item.task.text, item.task.code)
        if is_same and drifts[id_] and item.outputs_given_text:
            gap = with_cycle.gap_of(item.outputs_given_text, item.outputs_given_code, item.place)
            yield with_cycle.Drifted(item.group, gap, fmean(drifts[id_]))


def _weights(started: messages.Started) -> set[tuple[str, str]]:
    models = [started.model, *[started.describer] * started.HasField("describer")]
    return {(model.weights_sha256, model.adapter_sha256) for model in models}


def _estimate(message: messages.Estimate) -> Estimate:
    return Estimate(message.value, message.low, message.high, message.count)
