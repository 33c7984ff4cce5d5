"""Returns the names that these depend on and neither the module nor Python defines."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Protocol

from driftloop_server.core.backend import Backend, Sampling
from driftloop_server.core.errors import BadFileError, PromptTooLongError
from driftloop_server.core.language import MaskedTask, Unusable, UnusableReplyError
from driftloop_server.experiments.cycle.chain import ChainId, Modality, Route, Step
from driftloop_server.experiments.cycle.descriptions import description_in, up_to_stop
from driftloop_server.experiments.cycle.prompts import Prompts


class StepSource(Protocol):
    @property
    def greedy(self) -> bool:
        """Says whether the same step is always followed by the same step."""

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        """Raises a BadRequestError if this chain could not be walked."""

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step: ...

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step: ...


@dataclass(frozen=True)
class Token:
    chain: ChainId
    index: int
    text: str


@dataclass(frozen=True)
class GeneratedSteps:
    """Generated steps come from models. `writers` has the backend that writes each modality."""

    writers: Mapping[Modality, Backend]
    prompts: Prompts
    sampling: Sampling
    on_token: Callable[[Token], Awaitable[None]] | None = None

    @property
    def greedy(self) -> bool:
        return self.sampling.greedy and all(
            writer.deterministic for writer in self.writers.values()
        )

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        longest, plan = self.sampling.max_tokens, chain.plan(cycles=1)
        needs = [(self.origin(masked, chain), plan[1], longest)]
        # A later prompt holds a whole reply, beside the signature.
        for source, target in pairwise(plan[1:]):
            given = str(masked.signature) if source is Modality.CODE else ""
            needs.append((Step(0, source, given), target, 2 * longest))
        for step, modality, reply_tokens in needs:
            prompt = self.prompts.after(step, modality, masked.signature)
            try:
                await self.writers[modality].require_room(prompt, reply_tokens)
            except PromptTooLongError as error:
                raise PromptTooLongError(f"task {masked.task.id}: {error}") from None

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        content = masked.text if chain.start is Modality.TEXT else masked.code
        return Step(0, chain.start, "" if chain.route is Route.SIGNATURE_ONLY else content)

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        index = previous.index + 1
        prompt = self.prompts.after(previous, modality, masked.signature)
        sampling = self.sampling.at(*vars(chain).values(), index)
        on_text = partial(self._send_token, chain, index) if self.on_token else None
        reply = await self.writers[modality].generate(prompt, sampling, on_text)
        step = Step(index, modality, "", prompt=prompt, reply=reply)
        stopped = None
        if not self.writers[modality].prefills:
            # Cut here, since a fence in its reasoning or before its program must not end it.
            begun = masked.language.definition_start(masked.signature.name) * (
                modality is Modality.CODE
            )
            stopped = up_to_stop(reply.text, prompt.stop, after=begun)
        if reply.truncated and stopped is None:
            return replace(step, failure=Unusable.TRUNCATED)
        text = reply.text if stopped is None else stopped
        try:
            if modality is Modality.TEXT:
                return replace(step, content=description_in(text, prompt.prefill))
            return replace(step, content=masked.code_in(prompt.prefill + text))
        except UnusableReplyError as error:
            return replace(step, failure=error.status)

    async def _send_token(self, chain: ChainId, index: int, text: str) -> None:
        if self.on_token:
            await self.on_token(Token(chain, index, text))


@dataclass(frozen=True)
class RecordedSteps:
    steps: Mapping[ChainId, Sequence[Step]]
    greedy: bool

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        self.origin(masked, chain)

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        return self._step(chain, 0, chain.start)

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        return self._step(chain, previous.index + 1, modality)

    def _step(self, chain: ChainId, index: int, modality: Modality) -> Step:
        steps = self.steps.get(chain, [])
        if index >= len(steps) or steps[index].modality is not modality:
            raise BadFileError(
                f"task {chain.task_id}: its chain from {chain.start} lacks step {index}, "
                f"which should be {modality}"
            )
        return steps[index]
