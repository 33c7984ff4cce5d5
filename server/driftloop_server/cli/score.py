"""Implements `driftloop score`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options


@click.command()
@click.argument("file", type=options.INPUT_FILE)
@click.option(
    "--out", type=options.OUTPUT_FILE, metavar="RUN.jsonl", help="Keep the result as a run file."
)
@options.force_option
@options.entailment_option
@options.all_metrics_option
@options.client_options
@server_options.scoring_settings
@server_options.sandbox_settings
@server_options.cache_option
def score(
    file: Path,
    out: Path | None,
    force: bool,
    entailment: bool,
    all_metrics: bool,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Score recorded chains again, without a model.

    FILE is a run file, or a file of IdentityChain's chains. Every program is run again.
    """
    from driftloop import messages
    from driftloop_server.cli import connection, run_output
    from driftloop_server.workspace import run_file

    request = messages.ScoreChainsRequest(entailment=entailment)
    with (
        run_file.opened(out, force=force, inputs=[file], is_new_run=False) as writer,
        connection.connected(server, settings) as client,
    ):
        events = client.score_chain_file(file, request)
        run = run_output.follow(writer.recording(events))
    run_output.conclude_study(run, writer, as_json, all_metrics)
