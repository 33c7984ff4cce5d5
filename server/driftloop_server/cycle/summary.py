"""From the tasks' chains to metrics, curves and a verdict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from driftloop_server.cycle.attractor import Landing, attractor_of
from driftloop_server.cycle.chain import Modality, Route
from driftloop_server.cycle.curves import Curves, curves_of
from driftloop_server.cycle.measures import metrics_of, task_means
from driftloop_server.cycle.scoring import Chain
from driftloop_server.cycle.verdict import PARTIAL, Verdict, verdict_of
from driftloop_server.metrics.estimate import Estimate, estimate


@dataclass(frozen=True)
class TaskResult:
    facets: Collection[str]
    chains: Sequence[Chain]
    landing: Landing


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The fields are those of Summary in summary.proto."""

    metrics: Mapping[str, Estimate]
    metrics_without_copying: Mapping[str, Estimate]
    curves: Sequence[Curves]
    control_curves: Sequence[Curves]
    verdict: Verdict
    task_count: int
    set_aside: Mapping[str, str]
    partial: bool


def summarize(
    results: Mapping[str, TaskResult], set_aside: Mapping[str, str], *, masked: bool, partial: bool
) -> Summary:
    chains = [chain for result in results.values() for chain in result.chains]
    landings = [result.landing for result in results.values()]
    facets = {task_id: result.facets for task_id, result in results.items()}

    def curves(route: Route) -> list[Curves]:
        return [
            curves_of(own, facets)
            for start in Modality
            if (own := [c for c in chains if c.id.start is start and c.id.route is route])
        ]

    metrics = metrics_of(chains)
    cycles = (chain for chain in chains if chain.id.route is Route.CYCLE)
    if copied := task_means((chain.id.task_id, chain.first_copy > 0) for chain in cycles):
        metrics["copied"] = estimate(list(copied.values()))
    if meetings := [own.same_behaviour for own in landings if own.same_behaviour is not None]:
        metrics["same_end_behaviour"] = estimate(meetings)
    without_copying = metrics_of(chains, with_copies=False)
    return Summary(
        metrics=metrics,
        metrics_without_copying=without_copying,
        curves=[replace(c, attractor=attractor_of(landings, c.start)) for c in curves(Route.CYCLE)],
        control_curves=curves(Route.SAME_MODALITY),
        verdict=PARTIAL if partial else verdict_of(metrics, without_copying, masked=masked),
        task_count=len(results),
        set_aside=set_aside,
        partial=partial,
    )
