"""Implements `driftloop tasks`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option

if TYPE_CHECKING:
    from driftloop_server.workspace.own_tasks import MadeTasks


@command(example="tasks src/shop --pytest --out tasks.jsonl")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@option(
    "--out", type=options.OUTPUT_FILE, required=True, metavar="TASKS.jsonl", help="The task file."
)
@options.force_option
@options.own_code_options
@option("--seed", type=options.SEED, default=0, metavar="N", help="For the grown inputs.")
@server_options.sandbox_choice
@server_options.cache_option
@options.json_option
def tasks(
    paths: tuple[str, ...], out: Path, force: bool, seed: int, as_json: bool, **choices: Any
) -> None:
    """Make tasks from your own Python code.

    Each PATH is a file, a folder or an installed package. Your code runs only in the sandbox,
    unless you ask for --pytest.
    """
    from driftloop_server.cli import output
    from driftloop_server.workspace import destinations, own_tasks

    task_file = destinations.Destination(out, own_tasks.SEAL.is_intact)
    destinations.claim([task_file], force=force, inputs=paths)
    made = make_with_progress(paths, seed, choices)
    # With nothing changed, an earlier file must not pass for this one.
    if made.tasks or made.is_unchanged:
        with destinations.writing(out):
            out.write_bytes(made.task_file())
    _show(made, as_json)
    if not made.is_unchanged:
        made.require_a_task()
        click.echo(f"Task file: {out}", err=as_json)
        output.suggest("to run a model on them", "run", out, "--skip-weak", as_json=as_json)


def make_with_progress(paths: Sequence[str], seed: int, choices: dict[str, Any]) -> "MadeTasks":
    from driftloop_server.cli import output
    from driftloop_server.present.document import printable
    from driftloop_server.workspace import own_tasks

    with output.progress() as progress:
        made = own_tasks.make(paths, seed, choices, progress)
    for warning in made.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    return made


def _show(made: "MadeTasks", as_json: bool) -> None:
    from driftloop_server.cli import output
    from driftloop_server.present.results.own_tasks import document, totals

    records = [record | {"test_count": len(record["tests"])} for record in made.list_records()]
    shown = "id", "defined_at", "test_count", "test_strength", "marks"
    fields = {
        **totals(made),
        "tasks": [{name: record.get(name, []) for name in shown} for record in records],
        "skipped": list(map(asdict, made.skipped)),
        "warnings": made.warnings,
    }
    output.show(document(made, made.since), fields, as_json)
