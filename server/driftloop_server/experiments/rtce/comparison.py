"""Decides whether a second run answers worse than a first, paired by text in their last round."""

from collections.abc import Sequence
from statistics import fmean

from driftloop import messages
from driftloop_server.core.enum_names import named
from driftloop_server.core.records import located
from driftloop_server.experiments.rtce.items import Codec, Item, Task
from driftloop_server.experiments.rtce.judge import Status
from driftloop_server.experiments.rtce.scores import (
    ByText,
    Trial,
    grouped,
    pair_by_text,
    scores_by_text,
)
from driftloop_server.runs.conversion import enum_member
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.difference import Comparison, decide, flips


def compare(
    first: Sequence[Trial],
    second: Sequence[Trial],
    *,
    metric: str,
    margin: float,
    same_weights: bool,
    candidates: int = 1,
) -> Comparison:
    """Compares two runs, which must have the same items, tasks, samples and rounds."""
    before, after = _scores(first), _scores(second)
    # The second run may give the same items other ids.
    ids = {(trial.item.codec, trial.item.text): trial.item.id for trial in first}

    def shares(trials: Sequence[Trial]) -> dict[str, float]:
        questions = grouped(
            trials, lambda trial: f"{ids[trial.item.codec, trial.item.text]} {trial.task}"
        )
        return {
            name: fmean(trial.passed(-1) for trial in group) for name, group in questions.items()
        }

    return decide(
        {
            name: pairs
            for name in before
            if (pairs := pair_by_text(before[name], after.get(name, {})))
        },
        metric=metric or "pass_at_1",
        losses=(),
        margin=margin,
        same_weights=same_weights,
        candidates=candidates,
        guards=["pass_at_1"],
        flipped=flips(shares(first), shares(second)),
    )


def _scores(trials: Sequence[Trial]) -> dict[str, ByText]:
    last = max(len(trial.statuses) for trial in trials) - 1
    scores = scores_by_text(trials, 0) | scores_by_text(trials, last)
    for task, group in grouped(trials, lambda trial: trial.task).items():
        if task is not Task.CHAINED:
            scores[f"pass_at_1_{task}"] = scores_by_text(group, last)["pass_at_1"]
    return scores


def read_trials(run: RunRecord) -> list[Trial]:
    with located(run.name):
        items = {
            id_: Item(named(Codec, item.codec), item.input, id=id_)
            for id_, item in run.items.items()
        }
        return [
            Trial(
                items[key.item_id],
                named(Task, key.task),
                [enum_member(Status, messages.Status, attempt.status) for attempt in rounds],
            )
            for key, rounds in run.attempts.items()
        ]
