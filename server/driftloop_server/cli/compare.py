"""Implements `driftloop compare`."""

from pathlib import Path

import click

from driftloop_server.cli import options
from driftloop_server.cli.help import command, option

_EXIT_WORSE, _EXIT_INCONCLUSIVE = 3, 4
_SEE_FLIPS = "to see them side by side"


@command(example="compare baseline.jsonl candidate.jsonl")
@click.argument("first", metavar="A.jsonl", type=options.INPUT_FILE)
@click.argument("second", metavar="B.jsonl", type=options.INPUT_FILE)
@click.argument("more", metavar="[C.jsonl]...", nargs=-1, type=options.INPUT_FILE)
@options.decision_options
@options.vary_option
@option("--strict", is_flag=True, help="Also fail, with 4, if the answer is inconclusive.")
@options.gate_options
@options.force_option
@options.client_options
def compare(
    first: Path,
    second: Path,
    more: tuple[Path, ...],
    metric: str | None,
    margin: float | None,
    vary: str | None,
    strict: bool,
    markdown: Path | None,
    junit: Path | None,
    force: bool,
    server: str | None,
    as_json: bool,
) -> None:
    """Say whether run B does worse than run A. Exits with 3 if B is worse.

    Given more runs, say which can stand in for A, and exit with 3 if any is worse.
    """
    from driftloop import messages
    from driftloop.file_parts import name_files
    from driftloop_server.cli import connection, output
    from driftloop_server.cli.report_files import GateFiles
    from driftloop_server.present.results.comparison import document as comparison_document
    from driftloop_server.present.results.sweep import document as sweep_document
    from driftloop_server.workspace import destinations

    gate = GateFiles("compare", markdown, junit)
    destinations.claim(gate.destinations, force=force, inputs=[first, second, *more])
    varied = ["--vary", vary] if vary else []
    if more:
        with connection.connected(server, {}) as client:
            summary = client.compare_several(
                [first, second, *more], metric=metric or "", margin=margin, vary=vary or ""
            )
        document = sweep_document(summary, strict=strict)
        gate.write(document)
        output.show(document, summary, as_json)
        output.suggest(_SEE_FLIPS, "report", first, second, *more, *varied, as_json=as_json)
        standings = {candidate.standing for candidate in summary.candidates}
        _exit(
            messages.STANDING_WORSE in standings,
            strict and messages.STANDING_UNDECIDED in standings,
        )
        return
    one, other = (messages.File(name=name) for name in name_files([first, second]))
    request = messages.CompareRunsRequest(
        first=one, second=other, metric=metric or "", margin=margin, vary=vary or ""
    )
    with connection.connected(server, {}) as client:
        comparison = client.compare_run_files(first, second, request)
    document = comparison_document(comparison, one.name, other.name, strict=strict)
    gate.write(document)
    output.show(document, comparison, as_json)
    output.suggest(_SEE_FLIPS, "report", first, second, *varied, as_json=as_json)
    outcome = comparison.outcome
    _exit(outcome == messages.OUTCOME_WORSE, strict and outcome == messages.OUTCOME_INCONCLUSIVE)


def _exit(is_worse: bool, is_unsure: bool) -> None:
    if is_worse or is_unsure:
        raise click.exceptions.Exit(_EXIT_WORSE if is_worse else _EXIT_INCONCLUSIVE)
