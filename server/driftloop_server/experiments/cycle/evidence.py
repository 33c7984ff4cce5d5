"""Gathers what the verdict on behaviour rests on, from the answers to a study's questions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.questions import choose_frame
from driftloop_server.experiments.cycle.task_scores import Results, estimate_mean, scores_by_task
from driftloop_server.runs.ids import Source
from driftloop_server.stats.asymmetry import Item, estimate_lift
from driftloop_server.stats.estimate import Estimate

_ANSWERED = Status.PASSED, Status.WRONG_VALUE


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Evidence holds the scores of the tasks that were asked, and what is known of those tasks.

    Attributes:
        items: A call that ended in an error is unanswered here, though no metric counts it.
        lift: `reading_lift`, from all answers from text and the sample of guesses.
        is_generated: Every task is as the generator made it, so its text settles every call.
        is_balanced: No operation begins most of the tasks.
        most_tasks: How many tasks of this kind a study can have.
    """

    items: Sequence[Item]
    question_count: int
    lift: Estimate | None
    is_generated: bool
    is_balanced: bool
    most_tasks: int
    gap_by_form: Mapping[str, Estimate]
    gap_by_register: Mapping[str, Estimate]
    gap_by_frame: Mapping[str, Estimate]


def gather_evidence(results: Results, *, asks_in_prose: bool) -> Evidence:
    asked = {id_: result for id_, result in sorted(results.items()) if result.statuses}
    scores = scores_by_task(asked)
    gaps, guesses = scores.get("reading_gap", {}), scores.get("right_from_nothing", {})

    def gap_by(styles: Mapping[str, str]) -> dict[str, Estimate]:
        found = {
            name: estimate_mean({id_: gaps[id_] for id_ in gaps if styles[id_] == name}, asked, -1)
            for name in sorted(set(styles.values()) - {""})
        }
        return {name: gap for name, gap in found.items() if gap}

    lift = None
    if guesses:
        from_text = scores["right_from_text"]
        lift = estimate_lift(
            list(from_text.values()),
            [guesses.get(id_, math.nan) for id_ in from_text],
            [asked[id_].operations for id_ in from_text],
        )
    origins = {id_: result.origin for id_, result in asked.items()}
    firsts = Counter(result.operations[:1] for result in asked.values())
    return Evidence(
        items=list(map(_score_task, asked.values())),
        question_count=sum(len(result.statuses) for result in asked.values()),
        lift=lift,
        is_generated=all(origin.is_complete for origin in origins.values()),
        is_balanced=max(firsts.values(), default=0) <= max(2, len(asked) / 2),
        most_tasks=max((origin.most_tasks for origin in origins.values()), default=0),
        gap_by_form=gap_by({id_: origin.form for id_, origin in origins.items()}),
        gap_by_register=gap_by({id_: origin.register for id_, origin in origins.items()}),
        gap_by_frame=gap_by({id_: choose_frame(id_) for id_ in asked}) if asks_in_prose else {},
    )


def _score_task(result: TaskResult) -> Item:
    text, code, guesses = (
        [status for id_, status in result.statuses.items() if id_.source is source]
        for source in Source
    )
    # A model that declines to guess gets nothing right by guessing.
    guesses = [status for status in guesses if status is not Status.NOT_RUN]
    return Item(
        text=_share_right(text),
        code=_share_right(code),
        baseline=_share_right(guesses) if guesses else math.nan,
        operations=result.operations,
        unanswered_text=fmean(status not in _ANSWERED for status in text),
        unanswered_code=fmean(status not in _ANSWERED for status in code),
    )


def _share_right(statuses: Sequence[Status]) -> float:
    return statuses.count(Status.PASSED) / len(statuses)
