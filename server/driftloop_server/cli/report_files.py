"""Reads run files, and writes their page and their tables."""

from collections.abc import Sequence
from pathlib import Path

import click

from driftloop import messages
from driftloop_server.cli.destinations import Destination, begins_with, writing
from driftloop_server.core.errors import BadRequestError, NotComparableError
from driftloop_server.core.files import File
from driftloop_server.experiments.sweep.summary import sweep_summary
from driftloop_server.report import page, tables
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run


def page_at(path: Path | None) -> Destination:
    return Destination(path, begins_with(page.BEGINNING))


def table_at(path: Path | None) -> Destination:
    return Destination(path, begins_with(tables.BEGINNING))


def runs_in(paths: Sequence[Path], names: Sequence[str]) -> list[Run]:
    try:
        return [read_run(File(name, path)) for name, path in zip(names, paths, strict=True)]
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None


def comparison_of(
    runs: Sequence[Run], metric: str | None, margin: float | None
) -> messages.SweepSummary | None:
    """Compares the runs of the cycle, if there are several and they measure the same thing."""
    cycles, comparison = [run for run in runs if run.kind == Kind.CYCLE], None
    try:
        if len(cycles) > 1:
            comparison = sweep_summary(cycles, metric or "", margin)
    except NotComparableError:
        pass  # the page says why
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None
    if len(runs) - len(cycles) * bool(comparison) > page.MAX_RUNS:
        raise click.UsageError(f"a report takes up to {page.MAX_RUNS} runs that are not compared")
    return comparison


def write_page(runs: Sequence[Run], path: Path, comparison: messages.SweepSummary | None) -> None:
    with writing(path):
        page.write(runs, path, comparison)


def write_tables(runs: Sequence[Run], steps: Path | None, metrics: Path | None) -> None:
    for path, write in ((steps, tables.steps), (metrics, tables.metrics)):
        if path:
            with writing(path):
                write(runs, path)
