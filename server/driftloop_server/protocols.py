"""What the science needs from the machinery: a Model, an Encoder, an Entailer and a Sandbox."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from driftloop_sandbox import Call, Result, Script

Vector = NDArray[np.float64]
States = NDArray[np.float32]
OnText = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Prompt:
    """The user's turn, the start of the model's turn, and the strings that end the reply."""

    message: str
    prefill: str = ""
    stop: tuple[str, ...] = ()


class OpenPrompt(Prompt):
    """The model's turn starts as its template has it, so a thinking model may think."""


@dataclass(frozen=True, kw_only=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 512
    seed: int = 0

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    def at(self, *place: object) -> "Sampling":
        """With a seed that depends on nothing about the schedule, so asking again repeats it."""
        digest = hashlib.sha256(json.dumps([self.seed, *place]).encode()).digest()
        return replace(self, seed=int.from_bytes(digest[:8]))

    def portable(self) -> "Sampling":
        """With a seed that fits every API's integer."""
        return replace(self, seed=self.seed % 2**31)


@dataclass(frozen=True)
class Reply:
    """What the model wrote after the prefill. `truncated` means it reached `max_tokens`."""

    text: str
    truncated: bool = False
    prompt_tokens: int = 0
    tokens: int = 0
    cached: bool = False
    hardware: str = ""
    worker: str = ""


class Model(Protocol):
    @property
    def prefills(self) -> bool:
        """Whether it can continue a reply that was begun for it."""

    @property
    def deterministic(self) -> bool:
        """Whether a greedy reply that came once can be taken to come again."""

    async def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        """Raises PromptTooLongError unless the prompt and a reply of that length fit."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """`on_text` gets the reply piece by piece. Cancelling the call ends the work."""


class Passage(NamedTuple):
    """Plain text, without a chat template. Only the continuation is measured."""

    context: str
    continuation: str


@runtime_checkable
class Inspectable(Protocol):
    """A model whose insides can be read. Either method raises CannotProbeError if they cannot."""

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        """In nats, summed over each continuation's tokens."""

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        """By passage, layer and width: each layer's output, averaged over the continuation."""


class Encoder(Protocol):
    async def embed(self, text: str) -> Vector:
        """A unit vector for the whole text, however long."""


class Inference(NamedTuple):
    """Two probabilities."""

    entailment: float
    contradiction: float


class Entailer(Protocol):
    async def infer(self, premise: str, hypothesis: str) -> Inference:
        """What the whole premise says of the whole hypothesis."""


class Sandbox(Protocol):
    @property
    def cpu_seconds(self) -> float:
        """The CPU time of a test that names none."""

    async def run(
        self, code: str, entry_point: str, tests: Sequence[Call | Script]
    ) -> list[Result]:
        """A result for each test, in order."""
