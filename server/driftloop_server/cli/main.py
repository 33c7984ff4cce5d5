"""Gathers the commands into the `driftloop` group."""

import io
import os
import sys

import click
import cloup

from driftloop_server.cli.cause import cause
from driftloop_server.cli.check import check
from driftloop_server.cli.compare import compare
from driftloop_server.cli.doctor import doctor
from driftloop_server.cli.health import health
from driftloop_server.cli.probe import probe
from driftloop_server.cli.report import report
from driftloop_server.cli.rtce import rtce
from driftloop_server.cli.run import run
from driftloop_server.cli.runs import runs
from driftloop_server.cli.score import score
from driftloop_server.cli.serve import serve
from driftloop_server.cli.sweep import sweep
from driftloop_server.cli.tasks import tasks
from driftloop_server.cli.try_function import try_function
from driftloop_server.cli.tune import tune
from driftloop_server.cli.verdict import verdict

SECTIONS: dict[str, list[click.Command]] = {
    "Measure a model": [try_function, run, sweep, verdict, rtce, probe],
    "Read the results": [report, compare, score],
    "Work with tasks": [tasks, check],
    "Train": [tune, cause],
    "Run the service": [serve, runs, health, doctor],
}


@cloup.group(
    sections=[cloup.Section(title, commands) for title, commands in SECTIONS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="To begin, try `driftloop run`. Each command has its own --help.",
)
@click.version_option(package_name="driftloop")
def main() -> None:
    """Measure how much meaning a model loses on round trips between text and code."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its failures reach us as exceptions
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="replace")  # Windows redirects in a code page that lacks Δ
