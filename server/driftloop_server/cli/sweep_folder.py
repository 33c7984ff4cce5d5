"""Keeps a sweep's folder, which has a run file for each model and the report."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from driftloop import Client, messages
from driftloop_server.cli import report_files, study_view
from driftloop_server.cli.output import printable
from driftloop_server.cli.resume_command import resume_command
from driftloop_server.cli.run_file import EXIT_STOPPED, RunFile
from driftloop_server.experiments.sweep.wording import NOISE


class SweepFolder:
    """The files' names sort in the order of the runs, so `DIR/*.jsonl` begins with the baseline."""

    def __init__(
        self, path: Path | None, aliases: Sequence[str], *, with_noise: bool, force: bool
    ) -> None:
        self.path = path or Path("runs", time.strftime("%Y%m%d-%H%M%S"))
        self._titles, self._force = [*aliases, *[NOISE] * with_noise], force
        safe = [re.sub(r"[^\w.-]+", "-", alias)[-80:] for alias in aliases]
        stems = [f"{number:02}-{name}" for number, name in enumerate(safe)]
        stems += [f"rounding-{safe[0]}"] * with_noise
        self._paths = [self.path / f"{stem}.jsonl" for stem in stems]
        self._summary = messages.SweepSummary()
        self._files = [
            RunFile(each, force, each if each.is_file() and not force else None)
            for each in self._paths
        ]

    def earlier_runs(self) -> list[messages.File]:
        return [file.earlier() or messages.File() for file in self._files]

    def estimate(self, client: Client, study: messages.RunStudyRequest) -> messages.CostEstimate:
        """Sums what each run would use."""
        total = messages.CostEstimate()
        for file in self._files:
            request = messages.RunStudyRequest(resume=file.earlier())
            request.MergeFrom(study)
            for field, value in client.estimate_study(request).ListFields():
                setattr(total, field.name, getattr(total, field.name) + value)
        return total

    def record(self, events: Iterator[messages.Event]) -> messages.SweepSummary:
        """Writes each run to its file, and returns the sweep's summary."""
        try:
            for number, (title, file) in enumerate(zip(self._titles, self._files, strict=True)):
                place = f"{printable(title)} ({number + 1} of {len(self._files)}): "
                with file:
                    _, summary = study_view.follow(
                        file.recording(self._one_run(events)), title=place
                    )
                if summary.stopped:
                    click.echo("Stopped at --max-total-tokens.", err=True)
                    raise click.exceptions.Exit(EXIT_STOPPED)
            for _ in self._one_run(events):
                pass
        except BaseException:
            if not self._force and any(path.is_file() for path in self._paths):
                command = printable(resume_command(self.path))
                click.echo(
                    f"\n{self.path} holds a partial sweep. To continue it:\n  {command}", err=True
                )
            raise
        return self._summary

    def write_report(self, summary: messages.SweepSummary) -> Path:
        runs = [summary.baseline, *summary.candidates]
        page, names = self.path / "report.html", [run.name for run in runs]
        report_files.write_page(
            report_files.runs_in(self._paths[: len(names)], names), page, summary
        )
        return page

    def _one_run(self, events: Iterable[messages.Event]) -> Iterator[messages.Event]:
        for event in events:
            if event.HasField("sweep_summary"):
                self._summary = event.sweep_summary
                return
            if self._force:  # only now, so that a refused request loses nothing
                self._force = False
                for path in self._paths:
                    path.unlink(missing_ok=True)
            yield event
            if event.HasField("summary"):
                return
