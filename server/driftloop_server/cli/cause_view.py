"""Shows the result of `driftloop cause`, as JSON or in the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from driftloop_server.cli import output
from driftloop_server.cli.cause_cycles import FIGURES
from driftloop_server.cli.output import console
from driftloop_server.training.cause.design import Design
from driftloop_server.training.cause.summary import Figures, Summary
from driftloop_server.training.cause.verdict import Verdict, in_words

_TABLES = (
    ("from_text", "from_code", "gap"),
    ("code_for_text", "text_for_code"),
    FIGURES[:2],
    FIGURES[2:],
)
_MEANINGS = {
    "order_effect": "the verdict's figure",
    "text_effect": "its part from reading text",
    "code_effect": "its part from reading code",
    "lift_over_bag": "trained minus a bag of tokens",
    "lift_over_untrained": "trained minus untrained",
}


def fields_of(design: Design, summary: Summary, verdict: Verdict) -> dict[str, Any]:
    return asdict(summary) | {
        "design": asdict(design),
        "compared": [arm.name for arm in design.compared],
        "verdict": {"finding": f"FINDING_{verdict.finding.name}", "reason": verdict.reason},
    }


def show(summary: Summary, verdict: Verdict) -> None:
    for names in _TABLES:
        _show_arms(summary.arms | summary.baselines, names)
    table = output.table("metric", "value [95%]", "")
    for name, estimate in summary.metrics.items():
        table.add_row(name, in_words(estimate), _MEANINGS[name])
    console.print(table)
    console.print(f"\nDoes the order make the gap? {verdict.finding.capitalize()}.", style="bold")
    console.print(verdict.reason)


def _show_arms(rows: Mapping[str, Figures], names: Sequence[str]) -> None:
    table = output.table("% code first", *names)
    for label, figures in rows.items():
        if any(cells := [str(figures.get(name, "")) for name in names]):
            table.add_row(label, *cells)
    if table.row_count:
        console.print(table)
        console.print()
