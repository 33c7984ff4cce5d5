"""Defines the Backend Protocol, through which every experiment asks a language model."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from driftloop_server.core.protocols import States, Vector

OnText = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Prompt:
    """A prompt is the user's turn, the start of the model's turn, and the strings that end it."""

    message: str
    prefill: str = ""
    stop: tuple[str, ...] = ()

    @property
    def is_one_line(self) -> bool:
        """Says whether the reply is begun for the model, and ends with that line."""
        return bool(self.prefill) and "\n" in self.stop


class Thinking(StrEnum):
    AUTO = "auto"
    ON = "on"
    OFF = "off"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """These settings hold for every prompt of a run, as Sampling in event.proto describes."""

    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 512
    seed: int = 0
    thinking: Thinking = Thinking.AUTO
    max_thinking_tokens: int = 8192
    top_k: int = 0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    system: str = ""
    recommended: bool = False

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    def at(self, *place: object) -> "Sampling":
        """Derives the seed from a step's place alone, so that asking again repeats the reply."""
        digest = hashlib.sha256(json.dumps([self.seed, *place]).encode()).digest()
        return replace(self, seed=int.from_bytes(digest[:8]))

    def portable(self) -> "Sampling":
        """Reduces the seed to 31 bits, which every API accepts."""
        return replace(self, seed=self.seed % 2**31)


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """An exchange records one request to a model elsewhere, as Exchange in chain.proto does."""

    served_model: str = ""
    fingerprint: str = ""
    request: str = ""
    refused_fields: tuple[str, ...] = ()
    finish_reason: str = ""
    time: str = ""
    seconds: float = 0.0
    retried_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """A reply is what the model wrote after its reasoning and the prefill.

    It is `truncated` if it reached a token limit. If it ended inside its reasoning, it is
    truncated and has no text. Reasoning that was closed at its limit truncates nothing.
    """

    text: str
    truncated: bool = False
    prompt_tokens: int = 0
    tokens: int = 0
    cached: bool = False
    hardware: str = ""
    worker: str = ""
    reasoning: str = ""
    reasoning_tokens: int = 0
    exchange: Exchange | None = None
    reasoning_closed: bool = False

    @property
    def has_reasoning(self) -> bool:
        return bool(self.reasoning or self.reasoning_tokens)

    @property
    def total_tokens(self) -> int:
        retried = self.exchange.retried_tokens if self.exchange else 0
        return self.prompt_tokens + self.tokens + self.reasoning_tokens + retried


@dataclass(frozen=True)
class Provenance:
    """A provenance is what a backend knows of its model, as in ModelInfo of info.proto.

    A backend leaves out what it does not know. Replies are cached only if it names its weights.
    """

    weights_sha256: str = ""
    quantization: str = ""
    build: str = ""
    chat_template: str = ""
    context_tokens: int = 0
    parallel: int = 0
    gpu_layers: int = 0
    threads: int = 0
    exact: bool | None = None
    adapter_sha256: str = ""
    gpu_device: int | None = None
    endpoint_model: str = ""
    name: str = ""
    thinks: bool = False
    endpoint_fields: str = ""
    endpoint_headers: tuple[str, ...] = ()
    weights_bytes: int = 0
    other_rounding: bool = False
    kv_cache: str = ""
    kv_bytes_per_token: int = 0
    recommended_sampling: tuple[tuple[str, float], ...] = ()  # by the names of Sampling's fields

    def will_think(self, sampling: Sampling) -> bool:
        """Says whether the model is known to get room for reasoning under these settings."""
        return sampling.thinking is Thinking.ON or (
            sampling.thinking is Thinking.AUTO and self.thinks
        )

    @property
    def identity(self) -> list[object]:
        """Lists all that a reply depends on, beside its prompt and sampling."""
        weights = self.weights_sha256, self.adapter_sha256
        devices = self.gpu_layers, self.gpu_device
        chat = hashlib.sha256(self.chat_template.encode()).hexdigest(), self.thinks
        memory = self.context_tokens, self.kv_cache
        return [*weights, self.build, self.exact, *devices, *memory, *chat]


class Backend(Protocol):
    """A backend generates replies. Every one passes `tests/conformance/test_backends.py`."""

    @property
    def provenance(self) -> Provenance:
        """Says what the run file records about the model."""

    @property
    def prefills(self) -> bool:
        """Says whether it can continue a reply that was begun for it.

        Such a backend also ends a reply before its first stop string. Any other is sent no
        prefill and ignores stop strings, since a chat model may write them before its answer.
        """

    @property
    def deterministic(self) -> bool:
        """Says whether the same prompt always gets the same greedy reply."""

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        """Raises a BadRequestError if it knows that it could not reply under these settings.

        That is PromptTooLongError if the prompt and the longest reply do not fit.
        """

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """Returns the model's reply, after giving its text to `on_text` in one or more pieces.

        Several calls may be in flight at once, and cancelling one leaves the others alone. A
        failure of the backend is raised, and never returned as a reply. A failure that concerns
        only this prompt, such as a content filter, is a WithheldReplyError.
        """

    def close(self) -> None:
        """Frees what the backend holds. It may be called from any thread."""


@runtime_checkable
class Templated(Protocol):
    """A backend that applies a chat template itself can show what its model reads."""

    async def render(self, prompt: Prompt, sampling: Sampling) -> str:
        """Returns the prompt in the template, with `${reasoning}` where the model is to think."""


class Passage(NamedTuple):
    """A passage is plain text, without a chat template. Only its continuation is measured."""

    context: str
    continuation: str


@runtime_checkable
class Inspectable(Protocol):
    """A backend may also be probed. Either method raises CannotProbeError if it cannot be."""

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        """Returns each continuation's log-likelihood in nats, summed over its tokens."""

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        """Returns each layer's mean output over the continuation, by passage, layer and width."""
