"""Scores the answer and matching probes, by how often the right candidate is the likeliest."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.probes.figures import Figure, over_groups
from driftloop_server.experiments.probes.groups import GROUP_SIZE
from driftloop_server.experiments.probes.measuring import Measured


def answer_figures(items: Sequence[Measured]) -> Iterator[Figure]:
    right = [measured.place for measured in items]
    text, code, nothing = (_table(items, f"outputs_given_{s}") for s in ("text", "code", "nothing"))
    baselines = {"no_function": over_groups(_credit(nothing, right))}
    for suffix, prior in (("", 0 * nothing), ("_corrected", nothing)):
        from_text, from_code = _credit(text - prior, right), _credit(code - prior, right)
        for name, credit in (("text", from_text), ("code", from_code)):
            yield Figure(
                f"answer_from_{name}{suffix}", over_groups(credit), 1 / GROUP_SIZE, baselines
            )
        yield Figure(f"answer_gap{suffix}", over_groups(from_text - from_code, floor=-1), 0)


def matching_figures(items: Sequence[Measured]) -> Iterator[Figure]:
    right, pairs = (
        [0] * len(items),
        [(measured.item.task, measured.rival.task) for measured in items],
    )
    overlaps = {
        "code_for_text": [[_overlap(pair[0].text, task.code) for task in pair] for pair in pairs],
        "text_for_code": [[_overlap(task.text, pair[0].code) for task in pair] for pair in pairs],
    }
    lifts = {
        "code_for_text": _table(items, "codes_given_text") - _table(items, "codes_given_nothing"),
        "text_for_code": _table(items, "texts_given_code") - _table(items, "texts_given_nothing"),
    }
    model = {name: _credit(lift, right) for name, lift in lifts.items()}
    words = {name: _credit(np.array(overlap), right) for name, overlap in overlaps.items()}
    for name in model:
        yield Figure(
            name, over_groups(model[name]), 0.5, {"word_overlap": over_groups(words[name])}
        )
    gap, baseline = (
        over_groups(np.subtract(*credit.values()), floor=-1) for credit in (model, words)
    )
    yield Figure("matching_gap", gap, 0, {"word_overlap": baseline})


def _table(items: Sequence[Measured], name: str) -> Vector:
    return np.array([measured.scores[name] for measured in items])


def _credit(scores: Vector, right: Sequence[int]) -> Vector:
    """Returns 1 for each row in which the right candidate scores highest, and 0 for the others.

    Candidates that tie share the credit, so that their order cannot count.
    """
    best = scores == scores.max(axis=1, keepdims=True)
    credit: Vector = best[range(len(right)), right] / best.sum(axis=1)
    return credit


def _overlap(text: str, code: str) -> float:
    one, other = (set(re.findall(r"\w+", source.lower())) for source in (text, code))
    return len(one & other)
