"""Decides whether a second run drifts more than a first, pairing their scores by task."""

from collections.abc import Collection, Sequence

from driftloop_server.experiments.cycle.chain import Modality, Route
from driftloop_server.experiments.cycle.metrics import (
    chain_metrics,
    paired,
    scores_by_task,
    task_means,
)
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.metrics.difference import (
    DEFAULT_MARGIN,
    Comparison,
    Flip,
    Pair,
    decide,
    flips,
)


def compare(
    first: Sequence[Chain],
    second: Sequence[Chain],
    *,
    metric: str = "",
    margin: float = DEFAULT_MARGIN,
    unlike_scorers: Collection[str] = (),
    same_weights: bool = False,
) -> Comparison:
    """Compares the runs on each metric, but for those that rest on one of `unlike_scorers`."""
    metrics = chain_metrics()
    before, after = scores_by_task(first), scores_by_task(second)
    pairs = {
        name: [Pair(*scores) for scores in both]
        for name in before
        if metrics[name].scorer not in unlike_scorers
        and (both := paired(before[name], after.get(name, {})))
    }
    return decide(
        pairs,
        metric=metric or ("drift_code" if "drift_code" in pairs else "retention"),
        losses={name for name, definition in metrics.items() if definition.is_loss},
        margin=margin,
        same_weights=same_weights,
        flipped=[flip for start in Modality for flip in _flips(first, second, start)],
    )


def _flips(first: Sequence[Chain], second: Sequence[Chain], start: Modality) -> list[Flip]:
    before, after = (
        task_means(
            (chain.id.task_id, chain.passed[-1])
            for chain in chains
            if chain.id.start is start and chain.id.route is Route.CYCLE
        )
        for chains in (first, second)
    )
    return flips(before, after, start)
