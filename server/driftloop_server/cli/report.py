"""Implements `driftloop report`."""

import codecs
import os
from pathlib import Path

import click

from driftloop_server.cli import options

_MAX_RUNS = 6  # the charts have that many colours which are easy to tell apart


@click.command()
@click.argument("files", metavar="RUN.jsonl...", nargs=-1, required=True, type=options.INPUT_FILE)
@click.option(
    "--out",
    type=options.OUTPUT_FILE,
    metavar="FILE.html",
    help="The page.  [default: beside the first run, unless only CSV is asked for]",
)
@click.option(
    "--csv",
    type=options.OUTPUT_FILE,
    metavar="FILE",
    help="Export every step, question, attempt or candidate.",
)
@click.option(
    "--metrics-csv", type=options.OUTPUT_FILE, metavar="FILE", help="Export metrics and curves."
)
def report(
    files: tuple[Path, ...], out: Path | None, csv: Path | None, metrics_csv: Path | None
) -> None:
    """Write one self-contained HTML page about a run, or about several laid over each other."""
    from driftloop_server.cli import connection, output
    from driftloop_server.core.errors import BadRequestError
    from driftloop_server.core.files import File
    from driftloop_server.report import page, tables
    from driftloop_server.runs.reader import read_run

    if len(files) > _MAX_RUNS:
        raise click.UsageError(f"a report takes up to {_MAX_RUNS} runs")
    if out and out.suffix.lower() == ".csv":
        raise click.UsageError("--out is the HTML page. For a table, use --csv or --metrics-csv")
    if not (out or csv or metrics_csv):
        out = files[0].with_suffix(".html")
    for path in (out, csv, metrics_csv):
        if path and _holds_json(path):
            raise click.UsageError(f"{path} may be a run file, and writing it would lose that")
    output.refuse_to_replace(files, [out, csv, metrics_csv])
    try:
        runs = [
            read_run(File(name, path))
            for name, path in zip(connection.names_of(files), files, strict=True)
        ]
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None
    if (csv or metrics_csv) and len({run.kind for run in runs}) > 1:
        raise click.UsageError("a CSV file takes runs of one kind")
    for path, write in ((out, page.write), (csv, tables.steps), (metrics_csv, tables.metrics)):
        if path:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write(runs, path)
            except OSError as error:
                raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
            click.echo(f"Wrote {path}")


def _holds_json(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"{", codecs.BOM_UTF8 + b"{", b"\x1f\x8b"))
