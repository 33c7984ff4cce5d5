"""Decides whether a second run drifts more than a first, pairing their scores by task."""

from collections.abc import Collection
from dataclasses import replace
from statistics import fmean

from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.metrics import METRICS, ChainMetric, QuestionMetric
from driftloop_server.experiments.cycle.task_scores import (
    ByTask,
    Copies,
    Results,
    lost_at_its_copy,
    paired,
    score_range,
    scores_by_task,
)
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.stats.difference import (
    DEFAULT_MARGIN,
    Comparison,
    Outcome,
    Pair,
    decide,
    flips,
    require_choices,
)
from driftloop_server.stats.margin import Standing

_PASS_RATES = "pass_at_1", "round_trip_correctness", "retention"
# Each metric rests on one start, so a run that has lost the other would pass on it alone.
_GUARDS = *_PASS_RATES, "drift_code"


def compare(
    first: Results,
    second: Results,
    *,
    metric: str = "",
    margin: float = DEFAULT_MARGIN,
    unlike_scorers: Collection[str] = (),
    same_weights: bool = False,
    candidates: int = 1,
) -> Comparison:
    """Compares the runs on each metric, but for those that rest on one of `unlike_scorers`.

    A chain has lost everything from its first copy on, or the model that copies would win.
    """
    before, after = (scores_by_task(results, Copies.LOST) for results in (first, second))
    pairs = {
        name: [Pair(*scores, 1, first[id_].operations) for id_, scores in both.items()]
        for name in before
        if getattr(METRICS[name], "scorer", "") not in unlike_scorers
        and (both := paired(before[name], after.get(name, {})))
    }
    scales = {name: score_range(name, first) for name in pairs}
    is_of_questions = isinstance(METRICS.get(metric), QuestionMetric)
    comparison = decide(
        pairs,
        metric=metric or ("drift_code" if "drift_code" in pairs else "retention"),
        losses={name for name in pairs if getattr(METRICS[name], "is_loss", False)},
        margin=margin,
        same_weights=same_weights,
        candidates=candidates,
        guards=_GUARDS,
        pass_rates=["right_from_text"] if is_of_questions else _PASS_RATES,
        flipped=[
            flip
            for start in Modality
            for flip in flips(_last_passes(first, start), _last_passes(second, start), start)
        ],
        spans={name: most - least for name, (least, most) in scales.items()},
    )
    return _unless_text_fell(comparison) if metric.startswith("reading_gap") else comparison


def require_decidable(metric: str, margin: float, study: Study) -> None:
    """Raises a BadRequestError if runs of this study could not be compared in that way."""
    ways = {(chain.start, chain.route) for chain in study.chain_ids("")}
    measured = [
        name
        for name, each in METRICS.items()
        if (isinstance(each, ChainMetric) and (each.start, each.route) in ways)
        or (isinstance(each, QuestionMetric) and study.questions)
    ]
    require_choices(metric or measured[0], measured, margin)


def _unless_text_fell(comparison: Comparison) -> Comparison:
    """A model that gets nothing from either source has no gap, and is not the better for it."""
    change = comparison.metrics["right_from_text"].difference
    if comparison.outcome is Outcome.WORSE or change.high >= 0:
        return comparison
    reason = (
        f"{comparison.reason} But right_from_text changes by {change}, which alone narrows a gap."
    )
    judgement = replace(comparison.judgement, standing=Standing.UNDECIDED, tasks_needed=None)
    return replace(comparison, outcome=Outcome.INCONCLUSIVE, reason=reason, judgement=judgement)


def _last_passes(results: Results, start: Modality) -> ByTask:
    return {
        id_: fmean(passes)
        for id_, result in results.items()
        if (
            passes := [
                lost_at_its_copy(chain).passed[-1]
                for chain in result.chains
                if chain.id.start is start and chain.id.route is Route.CYCLE
            ]
        )
    }
