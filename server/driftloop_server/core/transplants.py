"""Defines how a backend moves a hidden state from one prompt into another."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from driftloop_server.core.backend import Inspectable
from driftloop_server.core.protocols import Vector

Donor = Sequence[str]  # prompts of plain text, whose last tokens' states are averaged


class Receiver(NamedTuple):
    """A receiver is a prompt of plain text, whose last token's state is replaced by a donor's.

    Attributes:
        answers: Two or more rivals, of which none is the start of another.
        layers: After which layers to try it, counted from 1. The model's last cannot be one.
    """

    prompt: str
    answers: Sequence[str]
    layers: Sequence[int]


class TransplantScores(NamedTuple):
    """These say what the receivers prefer.

    Attributes:
        log_probabilities: For each receiver, in nats, by donor, layer and answer. An answer is
            scored up to the first token that no rival shares.
        donor_tokens: The length of each donor's first prompt.
    """

    log_probabilities: Sequence[Vector]
    donor_tokens: Sequence[int]


@runtime_checkable
class Transplantable(Inspectable, Protocol):
    async def transplant(
        self, donors: Sequence[Donor], receivers: Sequence[Receiver]
    ) -> TransplantScores:
        """Moves each donor into each receiver, or raises CannotProbeError."""
