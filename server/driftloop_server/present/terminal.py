"""Prints a document in the terminal."""

import re
import textwrap

import click
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from driftloop_server.present.document import (
    Answer,
    Block,
    Case,
    Caution,
    Document,
    Failure,
    Heading,
    Listing,
    Paragraph,
    Table,
    printable,
)

# Ids and details come from files and programs, so they are never read as markup.
_console = Console(markup=False, highlight=False, emoji=False)
_MOST_LISTED = 30
_INTERVAL = re.compile(r"\d \[-?[\d.]+, -?[\d.]+\]")


def print_document(document: Document) -> None:
    """Prints the failures last and on standard error, and all else on standard output."""
    previous = None
    for block in filter(_is_output, document):
        if previous and not _belong_together(previous, block):
            _console.print()
        _print_block(block)
        previous = block
    print_cautions([block for block in document if isinstance(block, Failure)])


def print_cautions(document: Document) -> None:
    """Prints only the cautions, on standard error."""
    for block in document:
        if isinstance(block, Caution):
            click.echo(printable(f"Warning: {block.text}"), err=True)
        if isinstance(block, Failure):
            for detail in block.details:
                click.echo(printable(f"  {detail}"), err=True)


def _is_output(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows)
    return not isinstance(block, Case | Failure)


def _belong_together(first: Block, second: Block) -> bool:
    if isinstance(first, Heading):
        return not isinstance(second, Heading)
    if isinstance(first, Paragraph) and first.text.endswith(":"):
        return True
    is_flush = isinstance(first, Paragraph) and not _find_indent(first.text)
    return is_flush and isinstance(second, Paragraph)


def _print_block(block: Block) -> None:
    match block:
        case Heading():
            _print_wrapped(block.text, "bold")
        case Paragraph():
            _print_wrapped(block.text, hanging=_find_indent(block.text))
        case Listing():
            for line in block.lines:
                _print_wrapped(line, hanging=f"{_find_indent(line)}  ")
        case Caution():
            _print_wrapped(f"Warning: {block.text}", "bold yellow")
        case Answer():
            _print_wrapped(block.headline, "bold")
            for reason in block.reasons:
                _print_wrapped(reason)
        case Table():
            _print_table(block)


def _find_indent(text: str) -> str:
    return " " * (len(text) - len(text.lstrip()))


def _print_wrapped(text: str, style: str | None = None, hanging: str = "") -> None:
    """Breaks no path, no flag and no interval, so that each can be copied or searched for."""
    whole = _INTERVAL.sub(lambda found: found[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        whole,
        _console.width,
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    _console.print("\n".join(lines).replace("\0", " "), style=style, soft_wrap=True)


def _print_table(table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    shown = {n: column for n, column in enumerate(table.columns) if column.style != "optional"}
    for column in shown.values():
        drawn.add_column(
            printable(column.heading),
            overflow="fold",
            justify="right" if column.style == "right" else "left",
            no_wrap=column.style == "unbroken",
        )
    rows, left_out = table.cut(_MOST_LISTED)
    for row in rows:
        style = "bold" if row[0].style == "strong" else None
        drawn.add_row(*(printable(row[n].text) for n in shown), style=style)
    _console.print(drawn)
    if left_out:
        _console.print(f"and {left_out} more. --json lists {len(table.rows)}")
