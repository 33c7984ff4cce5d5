"""Writes the files that show a result: the page, CSV, and Markdown and JUnit XML for a CI gate."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.present import kinds, page, sarif, spreadsheet
from driftloop_server.present.document import Document
from driftloop_server.present.junit import to_junit
from driftloop_server.present.markdown import to_markdown
from driftloop_server.present.page.findings import has_own_code
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.workspace.destinations import Destination, Seal, begins_with, writing


@dataclass(frozen=True)
class GateFiles:
    command: str
    markdown: Path | None
    junit: Path | None

    @property
    def destinations(self) -> list[Destination]:
        own_suite = (
            rf'<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite [^>]*"driftloop {self.command}"'
        )
        return [
            Destination(self.markdown, Seal(self.command).is_intact),
            Destination(self.junit, begins_with(own_suite)),
        ]

    def write(self, document: Document) -> None:
        if self.markdown:
            seal = Seal(self.command)
            text = f"{to_markdown(document)}\n<!-- {seal.blank} -->\n"
            with writing(self.markdown):
                self.markdown.write_bytes(seal.applied(text.encode()))
        if self.junit:
            with writing(self.junit):
                self.junit.write_text(to_junit(document, f"driftloop {self.command}"), "utf-8")


def page_at(path: Path | None) -> Destination:
    return Destination(path, begins_with(page.BEGINNING))


def table_at(path: Path | None) -> Destination:
    return Destination(path, begins_with(spreadsheet.BEGINNING))


def sarif_at(path: Path | None) -> Destination:
    return Destination(path, begins_with(sarif.BEGINNING))


def write_sarif(runs: Sequence[RunRecord], path: Path) -> None:
    if runs and not has_own_code(runs):
        raise click.UsageError(
            "--sarif needs tasks from your own code, which have a file and a line"
        )
    with writing(path):
        path.write_text(sarif.to_sarif(runs, _locate_in_repository), "utf-8")


def _locate_in_repository(file: str) -> str:
    """A task names its file from the folder in which it was made, which may be a subfolder."""
    here = Path.cwd()
    root = next((each for each in here.parents if (each / ".git").exists()), None)
    if root and not (here / ".git").exists() and os.path.isfile(file):
        return (here.relative_to(root) / file).as_posix()
    return file


def read_runs(paths: Sequence[Path], names: Sequence[str]) -> list[RunRecord]:
    try:
        return [read_run(File(name, path)) for name, path in zip(names, paths, strict=True)]
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None


def compare_for_page(
    runs: Sequence[RunRecord], metric: str | None, margin: float | None, vary: str | None
) -> messages.SweepSummary | None:
    """Also refuses more runs than a page can overlay."""
    from driftloop_server.present.page.report import MAX_RUNS, compare_cycles
    from driftloop_server.present.page.verdicts import sort_verdicts

    try:
        comparison = compare_cycles(runs, metric or "", margin, vary or "")
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None
    overlaid = [run for run in runs if run.kind != Kind.CYCLE or not comparison]
    if len(overlaid) > MAX_RUNS and (comparison or not sort_verdicts(runs)):
        raise click.UsageError(f"a report takes up to {MAX_RUNS} runs that are not compared")
    return comparison


def write_page(
    runs: Sequence[RunRecord],
    path: Path,
    comparison: messages.SweepSummary | None,
    verdict: messages.VerdictSummary | None = None,
) -> None:
    from driftloop_server.present.page import report  # only now, since matplotlib is slow to import

    with writing(path):
        report.write(runs, path, comparison, verdict)


def write_tables(runs: Sequence[RunRecord], records: Path | None, metrics: Path | None) -> None:
    """The runs must be of one kind."""
    view = kinds.find_view(runs[0])
    for path, sheet in ((records, view.records), (metrics, view.metrics)):
        if path:
            with writing(path):
                sheet.write(runs, path)
