"""Gathers what the verdict rests on, from the answers to a study's questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from driftloop_server.core.limits import LIMITS
from driftloop_server.experiments.cycle.task_scores import (
    ByTask,
    Results,
    estimate_mean,
    scores_by_task,
)
from driftloop_server.runs.ids import Source
from driftloop_server.stats.estimate import Estimate
from driftloop_server.stats.shared_operations import Spread, estimate_spread


class StyleGap(NamedTuple):
    """This is `reading_gap` in one form of code or register of text, and in all the others."""

    kind: str
    name: str
    gap: Estimate
    others: Estimate | None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Evidence holds a study's metrics, and what the rule needs to know beyond them.

    Attributes:
        is_complete: Every text is known to settle every call that was asked.
        lost: The share of calls that an error kept from being answered.
        spread: How much the gap depends on the tasks' operations.
    """

    metrics: Mapping[str, Estimate]
    is_masked: bool = True
    is_complete: bool = True
    lost: float = 0.0
    spread: Spread = field(default_factory=Spread)
    styles: Sequence[StyleGap] = ()
    most_tasks: int = LIMITS["tasks"]

    def gaps_by(self, kind: str) -> dict[str, Estimate]:
        return {style.name: style.gap for style in self.styles if style.kind == kind}


def gather_evidence(
    results: Results, metrics: Mapping[str, Estimate], *, is_masked: bool
) -> Evidence:
    gaps = dict(sorted(scores_by_task(results).get("reading_gap", {}).items()))
    asked = sum(len(result.statuses) for result in results.values()) / len(Source)
    answered = sum(len(result.answers) for result in results.values())
    return Evidence(
        metrics=metrics,
        is_masked=is_masked,
        is_complete=all(results[id_].origin.is_complete for id_ in gaps),
        lost=1 - answered / asked if asked else 0.0,
        most_tasks=max((results[id_].origin.most_tasks for id_ in gaps), default=0),
        spread=estimate_spread([*gaps.values()], [results[id_].operations for id_ in gaps]),
        styles=[each for kind in ("form", "register") for each in _by_style(gaps, results, kind)],
    )


def _by_style(gaps: ByTask, results: Results, kind: str) -> list[StyleGap]:
    styles: dict[str, str] = {id_: getattr(results[id_].origin, kind) for id_ in gaps}

    def gap(name: str, *, within: bool) -> Estimate | None:
        chosen = {id_: gaps[id_] for id_ in gaps if (styles[id_] == name) == within}
        return estimate_mean(chosen, results, floor=-1)

    return [
        StyleGap(kind, name, found, gap(name, within=False))
        for name in sorted(set(styles.values()) - {""})
        if (found := gap(name, within=True))
    ]
