"""Prints docs/commands.md, from the commands' own help and the metrics' definitions."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

import click

from driftloop_server.cli.help import HEADINGS, Command, find_heading
from driftloop_server.cli.main import SECTIONS
from driftloop_server.experiments.cycle.metrics import METRICS

INTRODUCTION = """# Commands and metrics

`make proto` writes this page from the source. `driftloop NAME --help` shows one command's flags."""
ON_METRICS = """## Metrics

These are the metrics of a study. [The method](method.md) says how they are estimated. Those of
[sweeps](sweep.md), [benchmarks](benchmarks.md) and [probes](verdict.md) are on their own pages.

| Metric | Meaning |
|---|---|"""


def list_commands() -> Iterator[tuple[str, Command]]:
    for command in (each for section in SECTIONS.values() for each in section):
        if isinstance(command, Command):
            yield str(command.name), command
        elif isinstance(command, click.Group):
            for name, inner in command.commands.items():
                assert isinstance(inner, Command)
                yield f"{command.name} {name}", inner


def write_page() -> Iterator[str]:
    yield INTRODUCTION
    users = {heading: defaultdict[tuple[str, str], list[str]](list) for heading in HEADINGS}
    for name, command in list_commands():
        context = click.Context(command)
        yield f"## driftloop {name}"
        yield f"    driftloop {name} {' '.join(command.collect_usage_pieces(context))}"
        for paragraph in (command.help or "").split("\n\n"):
            yield textwrap.fill(" ".join(paragraph.split()), 100, break_on_hyphens=False)
        yield f"Example: `{command.example}`"
        for flag in (each for each in command.params if isinstance(each, click.Option)):
            if record := flag.get_help_record(context):
                users[find_heading(flag)][record].append(name)
    yield "## Flags"
    for heading, flags in users.items():
        rows = [
            f"| `{escape(flag)}` | {escape(meaning)} | {', '.join(names)} |"
            for (flag, meaning), names in sorted(flags.items())
        ]
        yield f"### {heading}"
        yield "\n".join(["| Flag | Meaning | Commands |", "|---|---|---|", *rows])
    rows = [f"| `{name}` | {metric.description} |" for name, metric in METRICS.items()]
    yield "\n".join([ON_METRICS, *rows])


def escape(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    print("\n\n".join(write_page()))
