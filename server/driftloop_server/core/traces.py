"""Defines how one model's reply is recorded token by token, and replayed through another."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from driftloop_server.core.backend import Prompt, Reply, Sampling


class Distribution(NamedTuple):
    """A distribution has the likeliest next tokens, best first, and their logits.

    One more logit follows, which stands for all other tokens together.
    """

    tokens: NDArray[np.int32]
    logits: NDArray[np.float32]


@dataclass
class Trace:
    """A trace has the tokens that a model read, and what it expected after the last few of them."""

    tokens: list[int] = field(default_factory=list)
    distributions: list[Distribution] = field(default_factory=list)


@dataclass(frozen=True)
class Divergence:
    """A divergence holds sums over the tokens of one or more replayed replies."""

    tokens: int = 0
    nats: float = 0.0
    agreeing: int = 0
    token_nats: tuple[float, ...] = ()

    def __add__(self, other: "Divergence") -> "Divergence":
        return Divergence(
            self.tokens + other.tokens,
            self.nats + other.nats,
            self.agreeing + other.agreeing,
            self.token_nats + other.token_nats,
        )


@runtime_checkable
class Traceable(Protocol):
    """A backend that shows its logits may also record traces, and replay those of others."""

    async def tokenizer_hash(self) -> str:
        """Hashes the vocabulary and the chat template, which a replay must share with its trace."""

    async def traced(self, prompt: Prompt, sampling: Sampling) -> tuple[Reply, Trace]:
        """Generates as usual, and records the reply's tokens, without those of its reasoning."""

    async def replay(self, trace: Trace) -> Divergence:
        """Feeds the trace's tokens, and sums how far its own expectations are from the trace's."""

    async def replay_and_generate(
        self, trace: Trace, prompt: Prompt, sampling: Sampling
    ) -> tuple[Divergence, Reply]:
        """Does both, and computes only once what the two have in common."""
