"""Implements `driftloop compare`."""

from pathlib import Path

import click

from driftloop_server.cli import options

_EXIT_WORSE, _EXIT_INCONCLUSIVE = 3, 4


@click.command()
@click.argument("first", metavar="A.jsonl", type=options.INPUT_FILE)
@click.argument("second", metavar="B.jsonl", type=options.INPUT_FILE)
@click.option(
    "--metric",
    metavar="NAME",
    help="The metric that decides.  [default: drift_code, or for RTCE pass_at_1]",
)
@click.option(
    "--margin", type=float, help="The largest difference that does not matter.  [default: 0.05]"
)
@click.option("--strict", is_flag=True, help="Also fail, with 4, if the answer is inconclusive.")
@options.client_options
def compare(
    first: Path,
    second: Path,
    metric: str | None,
    margin: float | None,
    strict: bool,
    server: str | None,
    as_json: bool,
) -> None:
    """Say whether run B does worse than run A. Exits with 3 if B is worse."""
    from driftloop import messages
    from driftloop_server.cli import compare_view, connection, cost_view, output

    one, other = (messages.File(name=name) for name in connection.names_of([first, second]))
    request = messages.CompareRunsRequest(
        first=one, second=other, metric=metric or "", margin=margin
    )
    with connection.connected(server, {}) as client:
        comparison = client.compare_run_files(first, second, request)
    cost_view.show_warnings(comparison, as_json)
    if as_json:
        output.print_json(comparison)
    else:
        compare_view.show(comparison, one.name, other.name)
    if comparison.outcome == messages.OUTCOME_WORSE:
        raise click.exceptions.Exit(_EXIT_WORSE)
    if strict and comparison.outcome == messages.OUTCOME_INCONCLUSIVE:
        raise click.exceptions.Exit(_EXIT_INCONCLUSIVE)
