"""Implements `driftloop report`."""

from pathlib import Path

import click

from driftloop_server.cli import options
from driftloop_server.cli.help import command, option


@command(example="report run.jsonl --out run.html")
@click.argument("files", metavar="RUN.jsonl...", nargs=-1, required=True, type=options.INPUT_FILE)
@option(
    "--out",
    type=options.OUTPUT_FILE,
    metavar="FILE.html",
    help="The page.  [default: beside the first run, unless only CSV or SARIF is asked for]",
)
@option(
    "--csv",
    type=options.OUTPUT_FILE,
    metavar="FILE",
    help="Export every step, question, attempt or candidate.",
)
@option(
    "--metrics-csv", type=options.OUTPUT_FILE, metavar="FILE", help="Export metrics and curves."
)
@options.sarif_option
@options.force_option
@options.decision_options
@options.vary_option
def report(
    files: tuple[Path, ...],
    out: Path | None,
    csv: Path | None,
    metrics_csv: Path | None,
    sarif: Path | None,
    force: bool,
    metric: str | None,
    margin: float | None,
    vary: str | None,
) -> None:
    """Write one HTML page about a run, or about several."""
    from driftloop.file_parts import name_files
    from driftloop_server.cli import report_files
    from driftloop_server.workspace import destinations

    if out and out.suffix.lower() == ".csv":
        raise click.UsageError("--out is the HTML page. For a table, use --csv or --metrics-csv")
    if not (out or csv or metrics_csv or sarif):
        out = files[0].with_suffix(".html")
    tables = map(report_files.table_at, (csv, metrics_csv))
    outputs = [report_files.page_at(out), *tables, report_files.sarif_at(sarif)]
    destinations.claim(outputs, force=force, inputs=files)
    runs = report_files.read_runs(files, name_files(files))
    if (csv or metrics_csv) and len({run.kind for run in runs}) > 1:
        raise click.UsageError("a CSV file takes runs of one kind")
    if sarif:
        report_files.write_sarif(runs, sarif)
    if out:
        report_files.write_page(
            runs, out, report_files.compare_for_page(runs, metric, margin, vary)
        )
    report_files.write_tables(runs, csv, metrics_csv)
    for path in filter(None, (out, csv, metrics_csv, sarif)):
        click.echo(f"Wrote {path}")
