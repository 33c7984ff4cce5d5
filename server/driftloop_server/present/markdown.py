"""Draws a document as Markdown, for a CI job's summary or a comment."""

import re
from collections.abc import Iterable, Iterator

from driftloop_server.present.document import (
    Answer,
    Block,
    Caution,
    Document,
    Heading,
    Listing,
    Paragraph,
    Table,
    printable,
)

# What Markdown, or GitHub's links, mentions and mathematics, would take for more than text.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_MOST_LISTED = 200


def to_markdown(document: Document) -> str:
    return "\n\n".join(part for block in document for part in _parts(block)) + "\n"


def _parts(block: Block) -> Iterator[str]:
    match block:
        case Answer():
            yield f"## {_escape(block.headline)}"
            yield from map(_escape, block.reasons)
        case Heading():
            yield f"### {_escape(block.text)}"
        case Paragraph():
            yield _escape(block.text)
        case Caution():
            yield f"**Warning:** {_escape(block.text)}"
        case Listing():
            yield "\n".join(f"- {_escape(line)}" for line in block.lines)
        case Table() if block.rows:
            rows, left_out = block.cut(_MOST_LISTED)
            heading = _table_line(column.heading for column in block.columns)
            rule = "|---" * len(block.columns) + "|"
            lines = [_table_line(cell.text for cell in row) for row in rows]
            yield "\n".join([heading, rule, *lines])
            if left_out:
                yield f"And {left_out} more."


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape, cells))} |"


def _escape(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    return re.sub(r"^(\d*)([-+.)])(?=[ -]|$)", r"\1\\\2", escaped)  # or it is a list or a rule
