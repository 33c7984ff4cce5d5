"""Implements `driftloop score`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option


@command(example="score chains.json --tasks MbppPlus.jsonl")
@click.argument("file", type=options.INPUT_FILE)
@option(
    "--out", type=options.OUTPUT_FILE, metavar="RUN.jsonl", help="Keep the result as a run file."
)
@options.force_option
@option(
    "--tasks",
    metavar="TASKS",
    multiple=True,
    help="The task file of chains that were recorded without their tests.",
)
@option("--cycles", type=options.COUNT, metavar="N", help="With --tasks, score only N round trips.")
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
    tasks: tuple[str, ...],
    cycles: int | None,
    entailment: bool,
    all_metrics: bool,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Score recorded chains again, without a model.

    FILE is a run file, or holds IdentityChain's or EvaLooop's chains, or has lines such as
    {"task_id": "a", "steps": [{"text": "..."}, {"code": "..."}]}. Every program is run again.
    """
    from driftloop import messages
    from driftloop_server.cli import connection, run_output
    from driftloop_server.cli.flags import build_request
    from driftloop_server.workspace import run_file

    request = messages.ScoreChainsRequest(entailment=entailment, cycles=cycles)
    if tasks:
        listing = build_request(messages.ListTasksRequest, {"tasks": tasks}, settings)
        request.task_set.CopyFrom(listing.task_set)
    inputs = [file, *map(Path, tasks)]
    with (
        run_file.opened(out, force=force, inputs=inputs, is_new_run=False) as writer,
        connection.connected(server, settings) as client,
    ):
        events = client.score_chain_file(file, request)
        run = run_output.follow(writer.recording(events))
    run_output.conclude_study(run, writer, as_json, all_metrics)
