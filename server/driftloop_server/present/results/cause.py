"""Builds the document and the JSON of the experiment that trains tiny models."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from driftloop_server.experiments.cycle.verdict import Verdict
from driftloop_server.present.document import Answer, Column, Document, Table
from driftloop_server.present.words import interval
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.summary import CauseSummary, Figures

_ARM_TABLES = (
    ("from_text", "from_code", "gap"),
    ("code_for_text", "text_for_code"),
    ("pass_at_1", "round_trip_correctness"),
    ("loss_text", "loss_code"),
)
_MEANINGS = {
    "order_effect": "the sum of the next two",
    "text_effect": "what text gains by coming first",
    "code_effect": "what code gains: the verdict's figure",
    "lift_over_bag": "trained minus a bag of tokens",
    "lift_over_untrained": "trained minus untrained",
    "code_lift": "the same, from code alone",
}
_QUESTION = "Does code gain from coming first?"


def json_fields(design: CauseDesign, summary: CauseSummary, verdict: Verdict) -> dict[str, Any]:
    return asdict(summary) | {
        "design": asdict(design),
        "compared": [arm.name for arm in design.compared],
        "verdict": {"finding": f"FINDING_{verdict.finding.name}", "reason": verdict.reason},
    }


def document(summary: CauseSummary, verdict: Verdict) -> Document:
    arms = [_arm_table(summary.arms | summary.baselines, names) for names in _ARM_TABLES]
    metrics = Table("metric", "value [95%]", Column("", "meanings"))
    for name, estimate in summary.metrics.items():
        metrics.add(name, interval(estimate, 3), _MEANINGS[name])
    words = f"{verdict.finding.capitalize()}."
    return [Answer(words, [verdict.reason], _QUESTION), metrics, *arms]


def _arm_table(arms: Mapping[str, Figures], names: Sequence[str]) -> Table:
    table = Table("% code first", *names)
    for label, figures in arms.items():
        cells = [interval(figures[name]) if name in figures else "" for name in names]
        if any(cells):
            table.add(label, *cells)
    return table
