"""Writes a command's result for a CI system, as Markdown and as JUnit XML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from driftloop_server.cli.destinations import Destination, Seal, begins_with, writing
from driftloop_server.cli.output import printable

# What Markdown, or GitHub's links, mentions and mathematics, would take for more than text.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_MOST_ROWS = 200


class Case(NamedTuple):
    """A case is one test of JUnit's. Its outcome is "failure", "skipped", or "" if it passed."""

    name: str
    outcome: str
    message: str


@dataclass(frozen=True)
class Result:
    """A result has a title and paragraphs, then tables whose first row is the heading."""

    command: str
    title: str
    paragraphs: Sequence[str]
    tables: Sequence[Sequence[Sequence[str]]]
    cases: Sequence[Case]


@dataclass(frozen=True)
class GateFiles:
    command: str
    markdown: Path | None
    junit: Path | None

    @property
    def destinations(self) -> list[Destination]:
        own_suite = (
            rf'<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite [^>]*"driftloop {self.command}"'
        )
        return [
            Destination(self.markdown, Seal(self.command).is_intact),
            Destination(self.junit, begins_with(own_suite)),
        ]

    def write(self, result: Result) -> None:
        if self.markdown:
            seal = Seal(self.command)
            page = f"{_markdown(result)}\n<!-- {seal.blank} -->\n"
            with writing(self.markdown):
                self.markdown.write_bytes(seal.applied(page.encode()))
        if self.junit:
            with writing(self.junit):
                self.junit.write_text(_junit(result), encoding="utf-8")


def _markdown(result: Result) -> str:
    parts = [f"## {_as_text(result.title)}", *map(_as_text, result.paragraphs)]
    for heading, *rows in filter(lambda table: table[1:], result.tables):
        lines = [f"| {' | '.join(map(_as_text, row))} |" for row in [heading, *rows[:_MOST_ROWS]]]
        parts.append("\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]))
        parts += [f"And {len(rows) - _MOST_ROWS} more."] * (len(rows) > _MOST_ROWS)
    return "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)  # or it would begin a list


def _junit(result: Result) -> str:
    outcomes = [case.outcome for case in result.cases]
    counts = {"tests": len(outcomes), "failures": outcomes.count("failure"), "errors": 0}
    totals = {name: str(n) for name, n in (counts | {"skipped": outcomes.count("skipped")}).items()}
    root, name = ElementTree.Element("testsuites", totals), f"driftloop {result.command}"
    suite = ElementTree.SubElement(root, "testsuite", totals, name=name)
    for case in result.cases:
        test = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(case.name))
        if case.outcome:
            ElementTree.SubElement(test, case.outcome, message=printable(case.message))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
