"""Writes the report as one HTML file that needs no script and no network."""

import base64
import operator
from collections.abc import Sequence
from pathlib import Path

import jinja2

from driftloop import messages
from driftloop_server.experiments import wording
from driftloop_server.experiments.cycle import wording as cycle_wording
from driftloop_server.experiments.probes import wording as probe_wording
from driftloop_server.experiments.rtce import wording as rtce_wording
from driftloop_server.experiments.sweep import wording as sweep_wording
from driftloop_server.report import answers, charts, figure, findings, probes, rtce
from driftloop_server.report import comparison as compared
from driftloop_server.report.chains import MAX_CHAINS, chains_by_task, first_loss
from driftloop_server.runs.differences import differences
from driftloop_server.runs.run import Kind, Run

MAX_RUNS = len(figure.COLOURS)
BEGINNING = (
    r'<!doctype html>\s*<html lang="en">\s*<head>\s*(<(meta|link) [^>]*>\s*)+<title>driftloop: '
)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write(runs: Sequence[Run], path: Path, comparison: messages.SweepSummary | None = None) -> None:
    """Writes the page. Each kind of run has a section, in which its runs are overlaid.

    The cycle's opens with `comparison`, if there is one, and its run of noise is not overlaid.
    """
    if comparison:
        names = {each.name for each in (comparison.baseline, *comparison.candidates)}
        runs = [run for run in runs if run.name in names or run.kind != Kind.CYCLE]
    sections = [
        (kind, of_kind) for kind in Kind if (of_kind := [run for run in runs if run.kind == kind])
    ]
    template = _templates.get_template("page.html")
    page = template.stream(every_run=runs, sections=sections, comparison=comparison)
    page.dump(str(path), encoding="utf-8")


def _metric_names(runs: Sequence[Run]) -> list[str]:
    names = {name: None for run in runs for name in run.summary.metrics}
    return [name for name, _ in wording.in_order(names)]


def _image(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


_templates.filters.update(interval=wording.interval, image=_image)
_templates.tests.update(contains=operator.contains)
_templates.globals.update(
    m=messages,
    wording=wording,
    cycle_wording=cycle_wording,
    rtce_wording=rtce_wording,
    probe_wording=probe_wording,
    sweep_wording=sweep_wording,
    compared=compared,
    findings=findings,
    max_runs=MAX_RUNS,
    colours=figure.COLOURS,
    answers=answers,
    charts=charts,
    rtce=rtce,
    probes=probes,
    chains_by_task=chains_by_task,
    first_loss=first_loss,
    max_chains=MAX_CHAINS,
    differences=differences,
    metric_names=_metric_names,
)
