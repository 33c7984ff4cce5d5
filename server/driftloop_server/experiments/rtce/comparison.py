"""Pairs two RTCE runs by text in their last round, and gathers the evidence on the second."""

from collections.abc import Sequence
from statistics import fmean

from driftloop import messages
from driftloop_server.core.enum_names import find_member
from driftloop_server.core.records import located
from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask
from driftloop_server.experiments.rtce.judge import AnswerStatus
from driftloop_server.experiments.rtce.scores import (
    ByText,
    RtceTrial,
    grouped,
    pair_by_text,
    scores_by_text,
)
from driftloop_server.runs.conversion import enum_member
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.difference import Comparison, flips, paired_difference, paired_losses
from driftloop_server.stats.rule import Evidence, require_metric


def compare(first: Sequence[RtceTrial], second: Sequence[RtceTrial], metric: str) -> Comparison:
    """Compares two runs, which must have the same items, tasks, samples and rounds."""
    before, after = _scores(first), _scores(second)
    # The second run may give the same items other ids.
    ids = {(trial.item.codec, trial.item.text): trial.item.id for trial in first}

    def shares(trials: Sequence[RtceTrial]) -> dict[str, float]:
        questions = grouped(
            trials, lambda trial: f"{ids[trial.item.codec, trial.item.text]} {trial.task}"
        )
        return {
            name: fmean(trial.passed(-1) for trial in group) for name, group in questions.items()
        }

    pairs = {
        name: both for name in before if (both := pair_by_text(before[name], after.get(name, {})))
    }
    require_metric(metric := metric or "pass_at_1", pairs)
    metrics = {name: paired_difference(both) for name, both in pairs.items()}
    evidence = Evidence(paired_losses(pairs[metric]), metrics[metric].first)
    return Comparison(metric, metrics, flips(shares(first), shares(second)), evidence)


def _scores(trials: Sequence[RtceTrial]) -> dict[str, ByText]:
    last = max(len(trial.statuses) for trial in trials) - 1
    scores = scores_by_text(trials, 0) | scores_by_text(trials, last)
    for task, group in grouped(trials, lambda trial: trial.task).items():
        if task is not RtceTask.CHAINED:
            scores[f"pass_at_1_{task}"] = scores_by_text(group, last)["pass_at_1"]
    return scores


def read_trials(run: RunRecord) -> list[RtceTrial]:
    with located(run.name):
        items = {
            id_: Item(find_member(Codec, item.codec, "codec"), item.input, id=id_)
            for id_, item in run.items.items()
        }
        return [
            RtceTrial(
                items[key.item_id],
                find_member(RtceTask, key.task, "task"),
                [enum_member(AnswerStatus, messages.Status, attempt.status) for attempt in rounds],
            )
            for key, rounds in run.attempts.items()
        ]
