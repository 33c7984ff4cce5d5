"""Says how often a family's transplants are right, and picks the layer for the next family."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftloop import messages
from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.probes.transplant.families import FAMILY_SIZE
from driftloop_server.experiments.probes.transplant.prompts import Source

CURVE_RECEIVERS = 3  # these get every layer, and the others only the picked one


@dataclass(frozen=True)
class Shares:
    """These are the shares of right transplants of a family.

    Attributes:
        picked: At its picked layer, over all receivers. It is indexed by style and operation.
        curve: Over the receivers that got every layer, indexed by style, operation and layer.
    """

    picked: Vector
    curve: Vector


@dataclass(frozen=True)
class ScoredFamily:
    """A scored family has the shares of its donors, and those with the donors shuffled."""

    event: messages.Transplanted
    real: Shares
    shuffled: Shares

    @cached_property
    def curve_totals(self) -> dict[Source, Vector]:
        """Sums each source's shares for each layer."""
        return {each: self.real.curve[self.find_styles(each)].sum(axis=(0, 1)) for each in Source}

    def find_styles(self, source: Source) -> list[int]:
        firsts = self.event.donors[::FAMILY_SIZE]
        return [place for place, donor in enumerate(firsts) if donor.source == source]


def score_family(family: messages.Transplanted) -> ScoredFamily:
    scores = np.array([donor.log_probabilities for donor in family.donors])
    # By style, donor, trial and answer. A trial is one receiver at one layer.
    scores = scores.reshape(len(scores) // FAMILY_SIZE, FAMILY_SIZE, -1, FAMILY_SIZE)
    # A mean over both sources would leave each with what all of its donors have in common. That
    # can cost one source much more than the other, although both hold the function alike.
    centred = scores - scores.mean(axis=1, keepdims=True)
    is_best = centred == centred.max(axis=-1, keepdims=True)
    preferred = is_best / is_best.sum(axis=-1, keepdims=True)  # a tie shares the credit
    in_order = np.broadcast_to(np.arange(FAMILY_SIZE)[:, None, None], (*scores.shape[:-1], 1))
    shuffled = np.random.default_rng(family.family).permuted(in_order, axis=1)
    layers = np.array([layer for receiver in family.receivers for layer in receiver.layers])
    curve_trials = sum(len(receiver.layers) for receiver in family.receivers[:CURVE_RECEIVERS])

    def shares(right_answers: np.typing.NDArray[np.int_]) -> Shares:
        credit = np.take_along_axis(preferred, right_answers, axis=-1)[..., 0]
        curves = credit[..., :curve_trials].reshape(*credit.shape[:2], CURVE_RECEIVERS, -1)
        return Shares(credit[..., layers == family.picked_layer].mean(axis=-1), curves.mean(axis=2))

    return ScoredFamily(family, shares(in_order), shares(shuffled))


def pick_place(earlier: Sequence[ScoredFamily], layer_count: int, *sources: Source) -> int:
    """Returns the place of the layer at which those sources have done best so far.

    A tie, as before the first family, goes to the layer that is nearest to two thirds of the way.
    """
    curves = [family.curve_totals[source] for family in earlier for source in sources]
    totals = sum(curves, np.zeros(layer_count)).round(6)  # so that a tie is one
    usual = (layer_count - 1) * 2 / 3
    return max(range(layer_count), key=lambda at: (totals[at], -abs(at - usual)))
