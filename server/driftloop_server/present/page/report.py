"""Writes the report as one HTML file that needs no script and no network."""

import base64
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from driftloop import messages
from driftloop_server.core.errors import NotComparableError
from driftloop_server.core.words import FINISH_IT, counted
from driftloop_server.experiments.comparison import read_vary
from driftloop_server.experiments.sweep.summary import Standings
from driftloop_server.present import kinds, words
from driftloop_server.present.charts import cycle as cycle_charts
from driftloop_server.present.charts.figure import COLOURS
from driftloop_server.present.charts.probe import layer_chart
from driftloop_server.present.charts.rtce import group_chart
from driftloop_server.present.charts.sweep import loss_chart
from driftloop_server.present.charts.transplant import transplant_chart
from driftloop_server.present.charts.verdicts import verdicts_chart
from driftloop_server.present.page import chains, example, findings, flips, readings
from driftloop_server.present.page.environment import make_environment
from driftloop_server.present.page.verdicts import sort_verdicts
from driftloop_server.present.results import (
    cycle,
    detached,
    general,
    losses,
    probe,
    rtce,
    survival,
    sweep,
    transplant,
)
from driftloop_server.present.results import verdict as verdict_view
from driftloop_server.runs.differences import differences
from driftloop_server.runs.run import PREDICTIONS, Kind, RunRecord

MAX_RUNS = len(COLOURS)


def compare_cycles(
    runs: Sequence[RunRecord], metric: str, margin: float | None, vary: str
) -> messages.SweepSummary | None:
    """Compares the runs of the cycle, if there are several and they measure the same thing."""
    cycles = [run for run in runs if run.kind == Kind.CYCLE]
    if len(cycles) < 2 or any(run.started.only_losses for run in cycles):
        return None
    try:
        return Standings(cycles, metric, margin, read_vary(vary)).summarize()
    except NotComparableError:
        return None  # the page says why


def write(
    runs: Sequence[RunRecord],
    path: Path | IO[bytes],
    comparison: messages.SweepSummary | None = None,
    verdict: messages.VerdictSummary | None = None,
    stored: messages.RunInfo | None = None,
) -> None:
    """Writes the page. Each kind of run has a section, in which its runs are overlaid.

    The cycle's opens with `comparison`, if there is one, and its run of noise is not overlaid.
    The page opens with `verdict`, if the runs are those of one. Those of several models' verdicts
    get an overview, and nothing else if they are too many to overlay. That of a `stored` run
    says where it stands.
    """
    if comparison:
        names = {each.name for each in (comparison.baseline, *comparison.candidates)}
        runs = [run for run in runs if run.name in names or run.kind != Kind.CYCLE]
    by_kind: dict[str, list[RunRecord]] = {kind: [] for kind in kinds.VIEWS}
    for run in runs:
        by_kind.setdefault(run.kind, []).append(run)
    sections = [of_kind for of_kind in by_kind.values() if of_kind]
    if (verdicts := sort_verdicts(runs)) and len(runs) > MAX_RUNS and not comparison:
        sections = []
    template = _templates.get_template("page.html")
    page = template.stream(
        every_run=runs,
        sections=sections,
        comparison=comparison,
        verdict=verdict,
        verdicts=verdicts,
        stored=stored,
    )
    page.dump(str(path) if isinstance(path, Path) else path, encoding="utf-8")


def _items_shown(
    run: RunRecord, most: int
) -> Iterator[tuple[messages.Item, list[messages.Attempt]]]:
    """Yields RTCE's first `most` items of each codec, with the attempts of their first sample."""
    counts = Counter[str]()
    for item, attempts in rtce.attempts_by_item(run):
        counts[item.codec] += 1
        if counts[item.codec] <= most:
            yield item, [attempt for attempt in attempts if not attempt.sample]


def _image_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


_templates = make_environment()
_templates.filters.update(interval=words.interval, image_url=_image_url)
_templates.tests.update(contains=operator.contains)
_templates.globals.update(
    m=messages,
    words=words,
    counted=counted,
    finish_it=FINISH_IT,
    find_view=kinds.find_view,
    general=general,
    cycle=cycle,
    losses=losses,
    detached=detached,
    rtce=rtce,
    probe=probe,
    sweep=sweep,
    verdict_view=verdict_view,
    predictions=PREDICTIONS,
    transplant=transplant,
    transplant_chart=transplant_chart,
    verdicts_chart=verdicts_chart,
    colours=COLOURS,
    cycle_charts=cycle_charts,
    group_chart=group_chart,
    layer_chart=layer_chart,
    loss_chart=loss_chart,
    chains_by_task=chains.chains_by_task,
    survival=survival,
    most_findings=findings.MOST_SHOWN,
    max_chains=chains.MAX_CHAINS,
    max_runs=MAX_RUNS,
    choose_example=example.choose_example,
    findings=findings,
    flips=flips,
    probe_answers=readings.probe_answers,
    items_shown=_items_shown,
    differences=differences,
)
