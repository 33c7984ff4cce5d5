"""Scores each task under each metric, and estimates the metrics from those scores."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import Enum, auto
from statistics import fmean
from typing import Any

from driftloop_server.experiments.cycle.metrics import (
    FROM_TEXT,
    METRICS,
    ChainMetric,
    Gap,
    QuestionMetric,
    TaskMetric,
    TaskResult,
)
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.stats.estimate import Estimate, estimate

ByTask = Mapping[str, float]
Results = Mapping[str, TaskResult]


class Copies(Enum):
    """This says what becomes of a cycle that rests on a copy. A control is always left out."""

    COUNTED = auto()
    LEFT_OUT = auto()
    LOST = auto()


def estimate_metrics(results: Results, copies: Copies = Copies.COUNTED) -> dict[str, Estimate]:
    """Estimates each metric that the tasks measure."""
    scores = scores_by_task(results, copies)
    written = scores.get(FROM_TEXT, scores.get("pass_at_1", {}))

    def estimate_metric(name: str) -> Estimate | None:
        match METRICS[name]:
            case Gap(first=first, second=second):
                minuend = written if first == FROM_TEXT else scores.get(first, {})
                both = paired(minuend, scores.get(second, {}))
                return estimate_mean({id_: a - b for id_, (a, b) in both.items()}, results, -1)
        return estimate_mean(scores.get(name, {}), results, *score_range(name, results))

    return {name: found for name in METRICS if (found := estimate_metric(name))}


def estimate_mean(
    scores: ByTask, results: Results, floor: float = 0, ceiling: float = 1
) -> Estimate | None:
    ids = sorted(scores)
    operations = [results[id_].operations for id_ in ids]
    return estimate([scores[id_] for id_ in ids], floor, ceiling, operations) if ids else None


def score_range(name: str, results: Results) -> tuple[float, float]:
    """Returns the least and the most that a task can score."""
    match METRICS[name]:
        case QuestionMetric(floor=floor):
            return floor, 1
        case ChainMetric(counts_cycles=True):
            chains = (chain for result in results.values() for chain in result.chains)
            return 0, max((len(c.passed) - 1 for c in chains if c.id.route.loops), default=1)
    return 0, 1


def scores_by_task(results: Results, copies: Copies = Copies.COUNTED) -> dict[str, ByTask]:
    """Returns each task's score under every metric that scores single tasks and that some has.

    Metrics of whole tasks are given only where copies are counted.
    """
    scores: dict[str, dict[str, float]] = {name: {} for name in METRICS}
    are_short = all_end_at_failure(results)
    for id_, result in results.items():
        answers = result.answers
        for name, metric in METRICS.items():
            found: Iterable[float | None] = ()
            match metric:
                case ChainMetric(is_known_at_a_failure=True) if are_short:
                    short = replace(metric, route=Route.UNTIL_FAILURE)
                    found = (_score(short, chain, copies) for chain in result.chains)
                case ChainMetric():
                    found = (_score(metric, chain, copies) for chain in result.chains)
                case QuestionMetric():
                    found = map(metric.score, answers)
                case TaskMetric() if copies is Copies.COUNTED:
                    found = [metric.score(result)]
            if measured := [score for score in found if score is not None]:
                scores[name][id_] = fmean(measured)
    return {name: by_task for name, by_task in scores.items() if by_task}


def all_end_at_failure(results: Results) -> bool:
    """Says whether there is no whole cycle, as a sweep has in its first look."""
    routes = {chain.id.route for result in results.values() for chain in result.chains}
    return routes == {Route.UNTIL_FAILURE}


def paired(first: ByTask, second: ByTask) -> dict[str, tuple[float, float]]:
    return {id_: (first[id_], second[id_]) for id_ in sorted(first) if id_ in second}


def lost_at_its_copy(chain: Chain) -> Chain:
    """Returns the cycle as if its first copy had been a reply that could not be used."""
    if not chain.first_copy:
        return chain
    programs = (chain.first_copy + (chain.id.start is Modality.CODE)) // 2
    texts = chain.first_copy // 2
    kept = dict.fromkeys(("code_similarity", "passed", "tree_similarity", "tree_equal"), programs)
    kept |= {"text_similarity": texts, "entailment": texts, "output_match": programs - 1}
    lost: dict[str, Any] = {
        name: [score if n < count else 0 for n, score in enumerate(getattr(chain, name))]
        for name, count in kept.items()
    }
    return replace(chain, **lost)


def _score(metric: ChainMetric, chain: Chain, copies: Copies) -> float | None:
    if chain.id.start is not metric.start or chain.id.route is not metric.route:
        return None
    if not metric.rests_on_a_copy(chain):
        return metric.score(chain)
    if copies is Copies.LEFT_OUT or not metric.route.describes_code:
        return None
    # A model might translate code that a description smuggles, which must not survive that trip.
    is_lost = copies is Copies.LOST or metric.route is Route.CROSS_LANGUAGE
    return metric.score(lost_at_its_copy(chain) if is_lost else chain)
