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
@click.option("--force", is_flag=True, help="Replace a file that this command did not write.")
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
    from driftloop_server.cli import output, own_tasks

    if not force and not own_tasks.may_replace(out):
        raise click.ClickException(f"{out} exists. Name another file, or add --force")
    made = own_tasks.make(paths, seed, choices)
    if made.tasks:
        with output.writing(out):
            out.write_bytes(made.task_file())
    own_tasks.show(made, as_json=as_json)
    made.require_a_task()
    click.echo(f"Task file: {out}", err=as_json)
