"""Recommends the smallest candidate that is shown to be within the margin of the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftloop_server.experiments.cycle.metrics import METRICS
from driftloop_server.stats.difference import Comparison
from driftloop_server.stats.margin import Judgement, Standing


@dataclass(frozen=True)
class Candidate:
    """A candidate is a run that has been compared with the baseline. A `size` of 0 is unknown."""

    name: str
    size: float
    comparison: Comparison


@dataclass(frozen=True)
class Recommendation:
    name: str
    reason: str
    tasks_needed: int | None
    judgements: Sequence[Judgement]


def recommend(candidates: Sequence[Candidate]) -> Recommendation:
    """Where a size is unknown, the candidates are taken to be given from largest to smallest."""
    first = candidates[0].comparison
    judgements = [each.comparison.judgement for each in candidates]
    judged = list(zip(candidates, judgements, strict=True))[::-1]
    if are_sized := all(each.size for each in candidates):
        judged.sort(key=lambda pair: pair[0].size)
    margin = f"within {first.margin:g} of the baseline in {first.metric}"
    if first.floor:
        worse = [_outlook(*pair) for pair in judged[::-1] if pair[1].standing is Standing.WORSE]
        return Recommendation("", " ".join([first.floor, *worse]), None, judgements)
    standings = [judgement.standing for _, judgement in judged]
    if Standing.WITHIN_MARGIN in standings:
        best, judgement = judged[place := standings.index(Standing.WITHIN_MARGIN)]
        reason = (
            f"{best.name} is the {'smallest' if are_sized else 'last'} candidate that is shown to "
            f"be {margin}: it loses at most {judgement.loss_at_most:.3f}."
        )
        others = [_outlook(*pair) for pair in judged[:place]]
        if _left_to_lose(first) <= first.margin:
            others.insert(
                0, "At so wide a margin, a model that always fails would be within it too."
            )
        return Recommendation(best.name, " ".join([reason, *others]), None, judgements)
    open_cases = [
        (judgement.loss.value >= first.margin, judgement.tasks_needed)
        for judgement in judgements
        if judgement.tasks_needed
    ]
    sentences = [
        f"No candidate is shown to be {margin}.",
        *(_outlook(*pair) for pair in judged[::-1]),
    ]
    return Recommendation(
        "", " ".join(sentences), min(open_cases, default=(0, None))[1], judgements
    )


def _left_to_lose(comparison: Comparison) -> float:
    score = comparison.metrics[comparison.metric].first
    is_loss = getattr(METRICS.get(comparison.metric), "is_loss", False)
    return 1 - score if is_loss else score


def _outlook(candidate: Candidate, judgement: Judgement) -> str:
    name, comparison, needed = candidate.name, candidate.comparison, judgement.tasks_needed
    if guard := comparison.failed_guard:
        return (
            f"{name} is worse in {guard}, which changes by {comparison.metrics[guard].difference}."
        )
    if judgement.standing is Standing.WORSE and not needed:
        return f"{name} is worse, by {judgement.loss}."
    if not needed:
        return f"{name} is undecided, and more tasks of this kind would not settle it."
    guess = (
        "may be within the margin" if judgement.loss.value < comparison.margin else "seems worse"
    )
    return f"{name} {guess}, and about {needed:,} tasks would tell."
