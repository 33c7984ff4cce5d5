"""Pairs two runs of the cycle by task, and gathers the evidence on the second."""

from collections.abc import Collection
from dataclasses import replace

from driftloop_server.core.errors import BadRequestError
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.metrics import (
    METRICS,
    SURVIVAL,
    ChainMetric,
    QuestionMetric,
    is_lost_to_a_copy,
    list_cycles,
    survival,
    survives,
)
from driftloop_server.experiments.cycle.task_scores import (
    ByTask,
    Copies,
    Results,
    paired,
    score_range,
    scores_by_task,
)
from driftloop_server.runs.ids import Modality
from driftloop_server.stats.difference import (
    Comparison,
    Flip,
    Pair,
    flips,
    paired_difference,
    paired_losses,
)
from driftloop_server.stats.rule import Evidence, require_metric

_FROM = {start: f"{SURVIVAL}_from_{start}" for start in Modality}
_STARTS = {SURVIVAL: list(Modality), **{name: [start] for start, name in _FROM.items()}}
_PARTS_OF_QUESTIONS = "right_from_text", "right_from_code"


def compare(
    first: Results, second: Results, metric: str = "", unlike_scorers: Collection[str] = ()
) -> Comparison:
    """Compares the runs on each metric, but for those that rest on one of `unlike_scorers`.

    A chain has lost everything from its first copy on, or the model that copies would win.
    """
    with_errors = {
        id_: result
        for id_, result in first.items()
        if id_ in second and len(list_cycles(second[id_])) < len(list_cycles(result))
    }
    first, second = _keep_shared(first, second), _keep_shared(second, first)
    before, after = _score_tasks(first), _score_tasks(second)
    pairs = {
        name: [Pair(*scores) for scores in both.values()]
        for name in before
        if getattr(METRICS.get(name), "scorer", "") not in unlike_scorers
        and (both := paired(before[name], after.get(name, {})))
    }
    require_metric(metric := metric or SURVIVAL, pairs)
    scales = {name: score_range(name, first) if name in METRICS else (0, 1) for name in pairs}
    spans = {name: most - least for name, (least, most) in scales.items()}
    metrics = {name: paired_difference(both, spans[name]) for name, both in pairs.items()}

    is_loss = getattr(METRICS.get(metric), "is_loss", False)
    left_to_lose = 1 - metrics[metric].first if is_loss else metrics[metric].first
    is_of_questions = isinstance(METRICS.get(metric), QuestionMetric)
    wanted = _PARTS_OF_QUESTIONS if is_of_questions else _FROM.values()
    parts = {name: paired_losses(pairs[name]) for name in wanted if name in pairs}
    if parts:  # a program that fails can still agree on some tests, so drift can hide the floor
        left_to_lose = min(left_to_lose, max(metrics[name].first for name in parts))
    losses = paired_losses(pairs[metric], spans[metric], is_loss=is_loss)
    evidence = Evidence(losses, left_to_lose, parts)
    if at_stake := _score_tasks(with_errors).get(metric):
        least, most = scales[metric]
        worst = {**after[metric], **dict.fromkeys(at_stake, most if is_loss else least)}
        at_worst = [Pair(*each) for each in paired({**before[metric], **at_stake}, worst).values()]
        evidence = replace(
            evidence, with_errors=paired_losses(at_worst, spans[metric], is_loss=is_loss)
        )
    flipped = [
        _mark_copied(flip, first, second, start)
        for start, name in _FROM.items()
        for flip in flips(before[name], after[name], start)
    ]
    return Comparison(metric, metrics, flipped, evidence, is_loss)


def require_decidable(metric: str, study: Study, *, entailment: bool) -> None:
    """Raises a BadRequestError if runs of this study could not be compared on that metric."""
    if study.only_losses:
        raise BadRequestError("runs are compared on their cycles, which `only_losses` leaves out")
    ways = {(chain.start, chain.route) for chain in study.chain_ids("")}
    measured = [SURVIVAL, *(_FROM[start] for start in study.starts)]
    measured += [
        name
        for name, each in METRICS.items()
        if (isinstance(each, ChainMetric) and (each.start, each.route) in ways)
        or (isinstance(each, QuestionMetric) and study.questions)
        if entailment or getattr(each, "scorer", "") != "entailer"
    ]
    require_metric(metric or SURVIVAL, measured)


def is_of_survival(metric: str) -> bool:
    """Says whether a chain's first failing program settles its score under that metric."""
    return (metric or SURVIVAL) in _STARTS


def _keep_shared(results: Results, other: Results) -> Results:
    """Leaves out each start and route that the other run lost to an error."""
    kept = {}
    for id_ in results.keys() & other.keys():
        ways = {(chain.id.start, chain.id.whole.route) for chain in other[id_].chains}
        chains = [c for c in results[id_].chains if (c.id.start, c.id.whole.route) in ways]
        kept[id_] = replace(results[id_], chains=chains)
    return kept


def _score_tasks(results: Results) -> dict[str, ByTask]:
    by_start = {name: _survival(results, starts) for name, starts in _STARTS.items()}
    return by_start | scores_by_task(results, Copies.LOST)


def _survival(results: Results, starts: Collection[Modality]) -> ByTask:
    scores = ((id_, survival(result, starts)) for id_, result in results.items())
    return {id_: score for id_, score in scores if score is not None}


def _mark_copied(flip: Flip, first: Results, second: Results, start: Modality) -> Flip:
    loser = (second if flip.second < flip.first else first)[flip.task_id]
    lost = [chain for chain in list_cycles(loser, [start]) if not survives(chain)]
    return replace(flip, copied=all(map(is_lost_to_a_copy, lost)))
