"""Prints for every command: results on standard output, and progress on standard error."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import click
from google.protobuf.message import Message
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from driftloop.run_file import message_to_dict
from driftloop_server.core import shell
from driftloop_server.present import terminal
from driftloop_server.present.document import Document, printable

_FIRST_LINE_SECONDS, _LINE_SECONDS = 3.0, 30.0


def print_json(value: Message | dict[str, Any]) -> None:
    fields = message_to_dict(value) if isinstance(value, Message) else value
    click.echo(json.dumps(fields, indent=2, sort_keys=True))  # protobuf shuffles its maps


def show(document: Document, fields: Message | dict[str, Any], as_json: bool) -> None:
    """Prints the document, or else its fields as JSON with its warnings on standard error."""
    if as_json:
        terminal.print_cautions(document)
        print_json(fields)
    else:
        terminal.print_document(document)


def suggest(purpose: str, *arguments: object, as_json: bool) -> None:
    """Ends a command's output with the next one to try."""
    if not as_json:
        command = shell.joined(["driftloop", *map(str, arguments)])
        click.echo(f"Next, {purpose}:\n  {printable(command)}")


@contextmanager
def progress() -> Iterator[Progress]:
    """Shows a bar on a terminal, and anywhere else a plain line now and then."""
    errors, finished = Console(stderr=True), threading.Event()
    columns = TextColumn("{task.description}", markup=False), BarColumn(None), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=errors,
        transient=True,
        refresh_per_second=2,
        disable=not errors.is_terminal,
    ) as bars:
        # As a daemon, since Ctrl-C may come between any two of these lines.
        lines = threading.Thread(target=_print_lines, args=(bars, finished), daemon=True)
        try:
            if not errors.is_terminal:
                lines.start()
            yield bars
        finally:
            finished.set()
            if lines.is_alive():
                lines.join()


def _print_lines(bars: Progress, finished: threading.Event) -> None:
    pause = _FIRST_LINE_SECONDS
    while not finished.wait(pause):
        for task in bars.tasks:
            count = f" {task.completed:.0f}/{task.total}" if task.total else ""
            elapsed = timedelta(seconds=round(task.elapsed or 0))
            click.echo(f"{task.description}{count} {elapsed}", err=True)
        pause = min(2 * pause, _LINE_SECONDS)
