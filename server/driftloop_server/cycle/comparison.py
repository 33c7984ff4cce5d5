"""Does a second run drift more than a first? Paired by task."""

from collections.abc import Sequence

from driftloop_server.cycle.chain import Modality, Route
from driftloop_server.cycle.measures import MEASURES, paired, scores_by_task, task_means
from driftloop_server.cycle.scoring import Chain
from driftloop_server.metrics.difference import (
    DEFAULT_MARGIN,
    Comparison,
    Flip,
    Pair,
    decide,
    flips,
)

BY_ENCODER = frozenset({"loss_text", "drift_text", "control_drift_text"})


def compare(
    first: Sequence[Chain],
    second: Sequence[Chain],
    *,
    metric: str = "",
    margin: float = DEFAULT_MARGIN,
    unlike: frozenset[str] = frozenset(),
    same_weights: bool = False,
) -> Comparison:
    """`unlike` has the metrics that the two runs measured with different instruments."""
    before, after = scores_by_task(first), scores_by_task(second)
    pairs = {
        name: [Pair(*scores) for scores in both]
        for name in before
        if name not in unlike and (both := paired(before[name], after.get(name, {})))
    }
    return decide(
        pairs,
        metric=metric or ("drift_code" if "drift_code" in pairs else "retention"),
        losses={name for name, measure in MEASURES.items() if measure.is_loss},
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
