"""Implements `driftloop tasks`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--out", type=options.OUTPUT_FILE, required=True, metavar="TASKS.jsonl", help="The task file."
)
@options.force_option
@options.own_code_options
@click.option("--seed", type=options.SEED, default=0, metavar="N", help="For the grown inputs.")
@server_options.sandbox_choice
@server_options.cache_option
@options.json_option
def tasks(
    paths: tuple[str, ...], out: Path, force: bool, seed: int, as_json: bool, **choices: Any
) -> None:
    """Make tasks from your own Python files, folders or installed packages.

    Your code runs only in the sandbox, unless you ask for --pytest.
    """
    from driftloop_server.cli import destinations, own_tasks

    task_file = destinations.Destination(out, own_tasks.SEAL.is_intact)
    destinations.claim([task_file], force=force, inputs=paths)
    made = own_tasks.make(paths, seed, choices)
    if made.tasks:
        with destinations.writing(out):
            out.write_bytes(made.task_file())
    own_tasks.show(made, as_json=as_json)
    made.require_a_task()
    click.echo(f"Task file: {out}", err=as_json)
