"""Implements `driftloop probe`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options


@click.command()
@options.model_option
@click.option(
    "--limit",
    type=options.COUNT,
    metavar="N",
    help="Items, rounded up to groups of four.  [default: 200]",
)
@click.option("--task-seed", type=options.SEED, metavar="N", help="For the items.  [default: 0]")
@options.operations_option
@click.option(
    "--probe",
    "probes",
    type=click.Choice(["answer", "matching", "features"]),
    multiple=True,
    help="Repeat it.  [default: all]",
)
@options.run_file_options
@options.client_options
@server_options.model_settings
def probe(
    model: str | None,
    limit: int | None,
    task_seed: int | None,
    operations: int | None,
    probes: tuple[str, ...],
    out: Path | None,
    force: bool,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Look inside the model: does it hold a function as well from code as from text?"""
    from driftloop import messages
    from driftloop_server.cli import connection, run_file, run_output

    alias, _ = connection.choose_model(server, model, settings)
    request = messages.RunProbeRequest(
        model=alias, limit=limit, seed=task_seed or 0, operations=operations, probes=probes
    )
    with (
        run_file.opened(out, force=force) as writer,
        connection.connected(server, settings) as client,
    ):
        run = run_output.follow(writer.recording(client.run_probe(request)))
    run_output.conclude(run, writer, as_json)
