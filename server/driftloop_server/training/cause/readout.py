"""Scores how well a linear readout tells a function from its rivals, by order and by binding."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from driftloop_server.core.protocols import States, Vector
from driftloop_server.experiments.probes.features import fit_readout, standardised
from driftloop_server.training.cause.corpus import composition_name
from driftloop_server.training.cause.held_out import GROUP_SIZE, RIVALS, HeldOutItem

_FOLDS = 5


def readout_scores(items: Sequence[HeldOutItem], states: States | Vector) -> dict[str, float]:
    """Returns a score for each kind of label, averaged over layers. Chance is 0.5.

    `states` is indexed by item, layer and width. Wherever an item has a label and its rival does
    not, the readout is right if it scores the item higher. A tie counts as half.
    """
    compositions = [composition_name(item.stages) for item in items]
    folds = list(GroupKFold(min(_FOLDS, len({*compositions}))).split(items, groups=compositions))
    layers = [standardised(states[:, layer]) for layer in range(states.shape[1])]
    found = {}
    for kind, places in RIVALS.items():
        rivals = np.arange(len(items)).reshape(-1, GROUP_SIZE)[:, places].ravel()
        labels = _label_table(items, kind)
        right = []
        for scaled in layers:
            scores = np.zeros(labels.shape)
            for learned, tested in folds:
                scores[tested] = scaled[tested] @ fit_readout(scaled, labels, learned)
            leads = (scores - scores[rivals])[labels & ~labels[rivals]]
            right.append((np.sign(leads.round(9)).mean() + 1) / 2)
        found[kind] = float(np.mean(right))
    return found


def _label_table(items: Sequence[HeldOutItem], kind: str) -> NDArray[np.bool_]:
    held = [item.labels(kind) for item in items]
    names = sorted(set[str]().union(*held))
    return np.array([[name in labels for name in names] for labels in held])
