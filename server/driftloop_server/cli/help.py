"""Lays out each command's help: its flags under headings, the common ones first, and an example."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import cloup

COMMON = "Common"
# A flag is listed under the first heading that names it, and one that none names is a common one.
HEADINGS = {
    COMMON: "model out limit cycles config resume dry-run quants json",
    "Tasks": "suite skip-weak generate difficulty language task-seed form register split "
    "operations",
    "Your own code": "pytest pytest-args pytest-seconds python since",
    "The study": "start repeats masking prompts describer via entailment",
    "The verdict's instruments": "questions only-questions controls only-losses writer",
    "Deciding": "metric margin vary strict all-tasks no-noise",
    "Sampling": "max-tokens thinking max-thinking-tokens system temperature top-p top-k min-p "
    "repeat-penalty presence-penalty frequency-penalty seed no-cache",
    "Stopping early": "max-total-tokens max-minutes",
    "Output": "all-metrics sarif markdown junit csv metrics-csv force",
    "A running server": "server detach key",
    "Listening": "listen http-listen metrics-listen tls-cert tls-key tls-client-ca insecure "
    "max-calls drain-seconds log-level",
    "Detached runs": "runs-dir max-runs max-runs-mib parallel-runs",
    "A local model": "adapter chat-template parallel context kv-cache model-memory-mib threads "
    "inexact gpu-layers gpu-device max-loaded ray cache-dir",
    "An endpoint": "endpoint-field endpoint-header endpoint-patience",
    "Comparing texts": "encoder entailer encoder-device",
    "The sandbox": "sandbox cpu-seconds memory-mib max-programs unsafe-sandbox",
}
_PLACES = {
    f"--{flag}": (heading, place)
    for heading, flags in HEADINGS.items()
    for place, flag in enumerate(flags.split())
}
_FEWEST_TO_GROUP = 12


class Option(cloup.Option):
    def get_help_extra(self, ctx: click.Context) -> Any:
        """Leaves out the range, which an error states if a value is outside it."""
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


class Command(cloup.Command):
    """`example` is a command line, without the word `driftloop`."""

    def __init__(self, *arguments: Any, example: str = "", **settings: Any) -> None:
        parameters = settings["params"]
        flags = sorted((each for each in parameters if isinstance(each, Option)), key=_find_order)
        if len(flags) >= _FEWEST_TO_GROUP:
            groups = {heading: cloup.OptionGroup(heading) for heading in HEADINGS}
            for flag in flags:
                flag.group = groups[find_heading(flag)]
            settings["params"] = [*(each for each in parameters if each not in flags), *flags]
        super().__init__(*arguments, align_option_groups=False, **settings)
        self.example = f"driftloop {example}"

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        formatter.write(f"\nExample:\n  {self.example}\n")


def find_heading(flag: click.Option) -> str:
    return _PLACES.get(flag.opts[0], (COMMON,))[0]


def _find_order(flag: click.Option) -> tuple[int, int]:
    heading, place = _PLACES.get(flag.opts[0], (COMMON, -1))
    return list(HEADINGS).index(heading), place


def command(name: str | None = None, *, example: str) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, example=example)


option = partial(click.option, cls=Option)
