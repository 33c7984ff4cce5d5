"""Turns the tasks' chains into metrics, curves and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from driftloop_server.core.language import Unusable
from driftloop_server.experiments.cycle.attractor import attractor_of
from driftloop_server.experiments.cycle.chain import ChainError, Modality, Route
from driftloop_server.experiments.cycle.curves import Curves, curves_of
from driftloop_server.experiments.cycle.metrics import TaskResult, metrics_of
from driftloop_server.experiments.cycle.verdict import PARTIAL, Finding, Verdict, verdict_of
from driftloop_server.experiments.usage import MANY_TRUNCATED, Tally
from driftloop_server.metrics.estimate import Estimate


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A summary holds a study's results. Its fields mirror Summary in summary.proto."""

    metrics: Mapping[str, Estimate]
    metrics_without_copying: Mapping[str, Estimate]
    curves: Sequence[Curves]
    control_curves: Sequence[Curves]
    verdict: Verdict
    task_count: int
    set_aside: Mapping[str, str]
    partial: bool
    errors: Sequence[ChainError]
    warnings: Sequence[str]


def summarize(
    results: Mapping[str, TaskResult],
    set_aside: Mapping[str, str],
    errors: Sequence[ChainError],
    tally: Tally,
    *,
    masked: bool,
    partial: bool,
) -> Summary:
    chains = [chain for result in results.values() for chain in result.chains]
    end_states = [result.end_state for result in results.values()]
    facets = {task_id: result.facets for task_id, result in results.items()}

    def curves(route: Route) -> list[Curves]:
        return [
            curves_of(matching, facets)
            for start in Modality
            if (matching := [c for c in chains if c.id.start is start and c.id.route is route])
        ]

    metrics = metrics_of(results.values())
    without_copying = metrics_of(results.values(), with_copies=False)
    truncated = sum(chain.failure is Unusable.TRUNCATED for chain in chains)
    is_much_truncated = truncated >= MANY_TRUNCATED * len(chains) > 0
    verdict = PARTIAL if partial else verdict_of(metrics, without_copying, masked=masked)
    if is_much_truncated and not partial:
        verdict = Verdict(Finding.INCONCLUSIVE, tally.truncation())
    return Summary(
        metrics=metrics,
        metrics_without_copying=without_copying,
        curves=[
            replace(c, attractor=attractor_of(end_states, c.start)) for c in curves(Route.CYCLE)
        ],
        control_curves=curves(Route.SAME_MODALITY),
        verdict=verdict,
        task_count=len(results),
        set_aside=set_aside,
        partial=partial,
        errors=errors,
        warnings=tally.warnings(is_much_truncated=is_much_truncated),
    )
