"""Scores the features probe: a ridge classifier reads task features from a layer's hidden state."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from driftloop_server.core.protocols import States, Vector
from driftloop_server.experiments.probes.figures import Figure, over_groups
from driftloop_server.experiments.probes.groups import GROUP_SIZE, ProbeItem
from driftloop_server.experiments.probes.views import View
from driftloop_server.stats.estimate import Estimate

# The view that a probe learns from, and the one that it is tested on.
CONDITIONS = {
    "features_text_to_text": (View.TEXT, View.OTHER_TEXT),
    "features_code_to_code": (View.CODE, View.OTHER_CODE),
    "features_text_to_code": (View.TEXT, View.OTHER_CODE),
    "features_code_to_text": (View.CODE, View.OTHER_TEXT),
    "features_paraphrased": (View.TEXT, View.PARAPHRASE),
    "features_renamed": (View.CODE, View.RENAMED),
}
_GAPS = {
    "features_gap": ("features_text_to_text", "features_code_to_code"),
    "paraphrase_drop": ("features_text_to_text", "features_paraphrased"),
    "renaming_drop": ("features_code_to_code", "features_renamed"),
}
_FOLDS = 5
_FEWEST_GROUPS = 5  # with a feature, and without it
_Labels = NDArray[np.bool_]  # by item and feature


def split_into_folds(item_count: int) -> Iterator[tuple[Any, Any]]:
    """Yields the items to learn from and to test on, for each fold. A group is never divided."""
    groups = np.arange(item_count) // GROUP_SIZE
    yield from GroupKFold(_FOLDS).split(groups, groups=groups)


def feature_figures(items: Sequence[ProbeItem], states: Sequence[States]) -> list[Figure]:
    """Returns the figures of the linear probes, or none if no feature is in enough groups.

    Each item's states are indexed by view, layer and width.
    """
    names, labels = _feature_labels(items)
    if not names:
        return []
    order = np.random.default_rng(0).permutation(len(items) // GROUP_SIZE)
    shuffled = labels.reshape(len(order), GROUP_SIZE, -1)[order].reshape(labels.shape)
    both = np.hstack([labels, shuffled])
    # These solves are small, and BLAS's threads would spin on the cores that llama.cpp is using.
    with threadpool_limits(limits=1, user_api="blas"):
        layers = [
            _right(np.array([state[:, layer] for state in states]), both)
            for layer in range(states[0].shape[1])
        ]
        bags = bags_of_tokens(item.views[view] for item in items for view in View)
        bag = _right(bags.reshape(len(items), len(View), -1), labels)
    # Each array is indexed by layer, item and feature.
    real, control = (
        {name: np.array([right[name][:, part] for right in layers]) for name in CONDITIONS}
        for part in (slice(len(names)), slice(len(names), None))
    )

    def figure(name: str, right: Vector, chance: Vector, words: Vector, floor: float = 0) -> Figure:
        return Figure(
            name,
            _balanced(right.mean(axis=0), labels, floor),
            chance=0 if floor else 0.5,
            baselines={
                "shuffled_labels": _balanced(chance.mean(axis=0), shuffled, floor),
                "bag_of_tokens": _balanced(words, labels, floor),
            },
            by_layer=[_balanced(layer, labels, floor) for layer in right],
            shuffled_by_layer=[_balanced(layer, shuffled, floor) for layer in chance],
            by_feature={
                feature: replace(
                    _balanced(right.mean(axis=0)[:, [at]], labels[:, [at]], floor),
                    count=int(labels[:, at].sum()),
                )
                for at, feature in enumerate(names)
            },
        )

    return [figure(name, real[name], control[name], bag[name]) for name in CONDITIONS] + [
        figure(name, real[a] - real[b], control[a] - control[b], bag[a] - bag[b], floor=-1)
        for name, (a, b) in _GAPS.items()
    ]


def _feature_labels(items: Sequence[ProbeItem]) -> tuple[list[str], _Labels]:
    columns: dict[tuple[bool, ...], str] = {}  # features with the same labels count once
    for name in sorted({name for item in items for name in item.features}):
        column = np.array([name in item.features for item in items])
        by_group = column.reshape(-1, GROUP_SIZE)
        if min(by_group.any(axis=1).sum(), (~by_group).any(axis=1).sum()) >= _FEWEST_GROUPS:
            columns.setdefault(tuple(column), name)
    return list(columns.values()), np.array(list(columns)).T


def bags_of_tokens(passages: Iterable[str]) -> Vector:
    """Returns a row for each passage, which counts its words and signs."""
    bags: Vector = CountVectorizer(token_pattern=r"\w+|\S").fit_transform(passages).toarray()
    return bags


def standardised(vectors: NDArray[Any]) -> Vector:
    scaled: Vector = StandardScaler().fit_transform(vectors.astype(np.float64))
    return scaled


def fit_readout(scaled: Vector, labels: NDArray[Any], learned: NDArray[np.int_]) -> Vector:
    """Fits a linear readout on the rows `learned`. A row times the result scores each label."""
    strength = max(1, scaled.var(axis=0).sum())
    return np.atleast_2d(Ridge(strength).fit(scaled[learned], labels[learned] * 1.0).coef_).T


def _right(vectors: NDArray[Any], labels: _Labels) -> Mapping[str, Vector]:
    """Returns, for each condition, 1 where the label was predicted and 0 elsewhere.

    `vectors` is indexed by item, view and width.
    """
    # Each view is scaled alone, without labels, or the views' means would decide every transfer.
    scaled = {view: standardised(vectors[:, at]) for at, view in enumerate(View)}
    scores = {name: np.zeros(labels.shape) for name in CONDITIONS}
    for learned, tested in split_into_folds(len(labels)):
        for source in (View.TEXT, View.CODE):
            weights = fit_readout(scaled[source], labels, learned)
            for name, (trained_on, tested_on) in CONDITIONS.items():
                if trained_on is source:
                    scores[name][tested] = scaled[tested_on][tested] @ weights
    return {
        name: (_highest(score, labels.sum(axis=0)) == labels) * 1.0
        for name, score in scores.items()
    }


def _highest(scores: Vector, counts: NDArray[np.int_]) -> _Labels:
    """Flags the items that score highest, as many for each feature as truly have it.

    No fixed threshold would hold from one view to another.
    """
    thresholds = np.sort(scores, axis=0)[-1 - counts, range(len(counts))]
    flagged: _Labels = scores > thresholds
    return flagged


def _balanced(right: Vector, labels: _Labels, floor: float) -> Estimate:
    """Estimates the balanced accuracy, averaged over features.

    A feature's balanced accuracy is the mean of the accuracies on the items with it and without.
    """
    weights = 1 / np.where(labels, labels.sum(axis=0), (~labels).sum(axis=0))
    return over_groups(np.average(right, axis=1, weights=weights), weights.sum(axis=1), floor)
