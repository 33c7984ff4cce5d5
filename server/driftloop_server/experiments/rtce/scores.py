"""Computes scores and breakdowns. Intervals resample texts, since a text's questions are alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

from driftloop_server.core.calls import checkpoint
from driftloop_server.experiments.rtce.items import FOUR_TASKS, Codec, Item, RtceTask
from driftloop_server.experiments.rtce.judge import AnswerStatus
from driftloop_server.stats.difference import Pair, paired_difference
from driftloop_server.stats.estimate import Estimate, weighted_estimate
from driftloop_server.stats.pass_at_k import chance_of_a_pass

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
ByText = Mapping[str, Sequence[float]]  # the score of each question or item that a text has

_KS = (1, 5, 10, 100)
_DIRECTIONS = RtceTask.OUTPUT, RtceTask.INPUT


class RtceTrial(NamedTuple):
    """A trial is one sample of one question, with its status in each round."""

    item: Item
    task: RtceTask
    statuses: Sequence[AnswerStatus]

    def passed(self, round_: int) -> bool:
        return self.statuses[round_] is AnswerStatus.PASSED


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """A breakdown scores one group of trials in one round.

    It mirrors Breakdown in attempt.proto.
    """

    round: int
    codec: str = ""
    task: str = ""
    family: str = ""
    length: str = ""
    metrics: Mapping[str, Estimate]
    statuses: Mapping[str, int]
    fixed: int
    broken: int


def break_down(trials: Sequence[RtceTrial]) -> list[Breakdown]:
    last = max(len(trial.statuses) for trial in trials) - 1
    return [
        _breakdown(group, round_, names)
        for round_ in range(last + 1)
        for names, group in _groups(trials, in_detail=round_ in (0, last))
        if round_ == 0 or names.get("task") != RtceTask.CHAINED
    ]


def headline_metrics(breakdowns: Sequence[Breakdown]) -> dict[str, Estimate]:
    """Returns the last round's metrics, and the chained trip, which only the first round has."""
    wholes = [row for row in breakdowns if not (row.codec or row.task or row.family or row.length)]
    return {**wholes[0].metrics, **wholes[-1].metrics}


def scores_by_text(trials: Iterable[RtceTrial], round_: int) -> dict[str, ByText]:
    """Returns the scores by text in one round, for each metric that these trials measure."""
    questions = defaultdict[tuple[str, Codec, RtceTask], list[bool]](list)
    for trial in trials:
        if round_ < len(trial.statuses):
            questions[trial.item.text, trial.item.codec, trial.task].append(trial.passed(round_))
    chained = {key: passes for key, passes in questions.items() if key[2] is RtceTask.CHAINED}
    counted = {key: passes for key, passes in questions.items() if key not in chained} or chained
    samples = min(map(len, counted.values()))
    scores = {
        f"pass_at_{k}": [
            (text, chance_of_a_pass(len(passes), sum(passes), k))
            for (text, _, _), passes in counted.items()
        ]
        for k in sorted({*_KS, samples})
        if k <= samples
    }
    # Samples are independent, so this is the chance that one try at each task gets all four.
    scores["all_four"] = [
        (text, math.prod(fmean(questions[text, codec, task]) for task in FOUR_TASKS))
        for text, codec, first in counted
        if first is RtceTask.OUTPUT and all((text, codec, task) in questions for task in FOUR_TASKS)
    ]
    if counted is not chained:
        scores["chained_round_trip"] = [
            (text, fmean(passes)) for (text, _, _), passes in chained.items()
        ]
        scores["chained_when_both_right"] = [
            (text, fmean(passes))
            for (text, codec, _), passes in chained.items()
            if all(_is_mostly_right(questions.get((text, codec, task))) for task in _DIRECTIONS)
        ]
    return {name: _by_text(pairs) for name, pairs in scores.items() if pairs}


def pair_by_text(first: ByText, second: ByText) -> list[Pair]:
    shared = (text for text in first if text in second)
    return [Pair(fmean(first[text]), fmean(second[text]), len(first[text])) for text in shared]


def grouped(members: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict[K, list[T]](list)
    for member in members:
        groups[key(member)].append(member)
    return groups


def _is_mostly_right(passes: Sequence[bool] | None) -> bool:
    return bool(passes and fmean(passes) >= 0.5)


def _by_text(scores: Iterable[tuple[str, float]]) -> ByText:
    groups = grouped(scores, lambda score: score[0])
    return {text: [score for _, score in group] for text, group in groups.items()}


def _groups(
    trials: Sequence[RtceTrial], *, in_detail: bool
) -> Iterator[tuple[dict[str, str], Sequence[RtceTrial]]]:
    def by_task(
        group: Sequence[RtceTrial], **names: str
    ) -> Iterator[tuple[dict[str, str], Sequence[RtceTrial]]]:
        yield names, group
        tasks = grouped(group, lambda trial: trial.task)
        yield from (
            (names | {"task": task.value}, tasks[task]) for task in RtceTask if task in tasks
        )

    yield from by_task(trials)
    if not in_detail:
        return
    codecs = grouped(trials, lambda trial: trial.item.codec)
    for codec in filter(codecs.get, Codec):
        yield from by_task(codecs[codec], codec=codec.value)
    families = grouped(trials, lambda trial: trial.item.family)
    yield from (({"family": name}, families[name]) for name in sorted(families) if name)
    lengths = grouped(trials, lambda trial: (max(len(trial.item.text), 4) - 1).bit_length())
    for bits in sorted(lengths):
        least = 0 if bits == 2 else 2 ** (bits - 1) + 1
        yield {"length": f"{least} to {2**bits}"}, lengths[bits]


def _breakdown(trials: Sequence[RtceTrial], round_: int, names: Mapping[str, str]) -> Breakdown:
    checkpoint()
    scores = scores_by_text(trials, round_)
    metrics = {
        name: weighted_estimate(
            list(map(fmean, by_text.values())), list(map(len, by_text.values()))
        )
        for name, by_text in scores.items()
    }
    if round_:
        pairs = pair_by_text(scores_by_text(trials, 0)["pass_at_1"], scores["pass_at_1"])
        metrics["reflection_gain"] = paired_difference(pairs).difference
    counted = [trial for trial in trials if trial.task is not RtceTask.CHAINED] or trials
    changes = Counter(trial.passed(round_) - trial.passed(max(0, round_ - 1)) for trial in counted)
    return Breakdown(
        round=round_,
        **names,
        metrics=metrics,
        statuses=Counter(trial.statuses[round_].value for trial in counted),
        fixed=changes[1],
        broken=changes[-1],
    )
