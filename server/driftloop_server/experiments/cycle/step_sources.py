"""Gives a study its replies: from models, from a recording, or from both when a run resumes."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Protocol

from driftloop_server.core.backend import Backend, Prompt, Reply, Sampling
from driftloop_server.core.errors import BadFileError, PromptTooLongError, WithheldReplyError
from driftloop_server.core.language import MaskedTask, UnusableReplyError
from driftloop_server.experiments.budget import Ask, Budget
from driftloop_server.experiments.cycle.chain import Step
from driftloop_server.experiments.cycle.faults import RecordedFaultError
from driftloop_server.experiments.cycle.predictions import Asked, needs_more_room
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.questions import Question, longest_questions
from driftloop_server.experiments.cycle.replies import (
    extract_code,
    read_description,
    read_explanation,
)
from driftloop_server.runs.ids import ChainId, Modality, QuestionId, Route, Source
from driftloop_server.tasks.examples import without_examples

OPEN_END = "its record ends at a program that now passes"
_ONE_LINE_TOKENS = 128  # more than any right answer needs
_MORE_ROOM_TO_ANSWER, _MORE_ROOM_TO_THINK = 4, 2  # times as much, in a question's second try
_FROM_AN_EMPTY_TEXT = Route.SIGNATURE_ONLY, Route.WRITER_SIGNATURE
_FROM_TEXT_WITHOUT_EXAMPLES = (
    Route.PARAPHRASE,
    Route.WITHOUT_EXAMPLES,
    Route.WRITER_PARAPHRASE,
    Route.WRITER_TEXT,
)


class StepSource(Protocol):
    @property
    def greedy(self) -> bool:
        """Says whether the same step is always followed by the same step."""

    @property
    def removes_quotes(self) -> bool:
        """Says whether the code that a description quotes is taken out of it."""

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        """Raises a BadRequestError if this chain could not be walked."""

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step: ...

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step: ...

    async def require_room_to_ask(self, masked: MaskedTask) -> None:
        """Raises a BadRequestError if the task's questions could not be asked."""

    async def ask(self, masked: MaskedTask, question: Question) -> Asked: ...


@dataclass(frozen=True)
class Token:
    chain: ChainId
    index: int
    text: str


@dataclass(frozen=True)
class GeneratedSteps:
    """Generated steps come from models. `writers` has the backend that writes each modality.

    One of `first_writers` takes its place in the first round trip of each chain. `across` has,
    for each language, the prompts of the chains that go between two. `fixed_writer` writes the
    programs that judge texts for the table of losses, if another model was named for that.
    """

    writers: Mapping[Modality, Backend]
    prompts: Prompts
    sampling: Sampling
    on_token: Callable[[Token], Awaitable[None]] | None = None
    generate: Ask = field(default_factory=lambda: Budget().generate)
    removes_examples: bool = True
    removes_quotes: bool = True
    first_writers: Mapping[Modality, Backend] = field(default_factory=dict)
    across: Mapping[str, Prompts] = field(default_factory=dict)
    fixed_writer: "GeneratedSteps | None" = None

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
            author = self._find_author(chain, modality)
            prompt = author.prompts.after(step, modality, masked.signature)
            await author._require_room(masked, modality, prompt, reply_tokens)

    async def require_room_to_ask(self, masked: MaskedTask) -> None:
        for question in longest_questions(masked):
            prompt = self.prompts.asking(question, masked.signature)
            await self._require_room(
                masked, Modality.TEXT, prompt, answer_tokens(prompt, self.sampling)
            )

    async def ask(self, masked: MaskedTask, question: Question) -> Asked:
        """Asks the model that writes the texts, since that is the one which reads code."""
        prompt = self.prompts.asking(question, masked.signature)
        sampling = self.sampling.at("ask", *vars(question.id).values())
        sampling = replace(sampling, max_tokens=answer_tokens(prompt, sampling))
        reader = self.writers[Modality.TEXT]
        reply = await self.generate(reader, prompt, sampling, None)
        if question.id.source is Source.NOTHING or not needs_more_room(question, prompt, reply):
            return Asked(prompt, reply)
        try:
            again = await self.generate(reader, prompt, _with_more_room(sampling, reply), None)
        except (PromptTooLongError, WithheldReplyError):
            return Asked(prompt, reply)
        return Asked(prompt, again, first_try=reply)

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        content = masked.text if chain.start is Modality.TEXT else masked.code
        if self.removes_examples and chain.route in _FROM_TEXT_WITHOUT_EXAMPLES:
            content = without_examples(content)
        return Step(0, chain.start, "" if chain.route in _FROM_AN_EMPTY_TEXT else content)

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        if (author := self._find_author(chain, modality)) is not self:
            return await author.translate(masked, chain, previous, modality)
        index = previous.index + 1
        prompts = self.across[masked.language.name] if chain.route.steps_via else self.prompts
        prompt = prompts.after(previous, modality, masked.signature)
        sampling = sampling_at(self.sampling, chain, index)
        on_text = partial(self._send_token, chain, index) if self.on_token else None
        writer = self.writers[modality]
        if is_in_first_trip(chain, index):
            writer = self.first_writers.get(modality, writer)
        reply = await self.generate(writer, prompt, sampling, on_text)
        step = Step(index, modality, "", prompt=prompt, reply=reply)
        try:
            if modality is Modality.CODE:
                return replace(step, content=extract_code(reply, prompt, masked))
            if previous.modality is Modality.TEXT or not self.removes_quotes:
                return replace(step, content=read_description(reply, prompt))
            content, with_quotes = read_explanation(reply, prompt, previous.content, masked)
            return replace(step, content=content, with_quotes=with_quotes)
        except UnusableReplyError as error:
            return replace(step, failure=error.status)

    def _find_author(self, chain: ChainId, modality: Modality) -> "GeneratedSteps":
        if self.fixed_writer and chain.route.ends_at_the_writer and modality is Modality.CODE:
            return self.fixed_writer
        return self

    async def _require_room(
        self, masked: MaskedTask, modality: Modality, prompt: Prompt, reply_tokens: int
    ) -> None:
        try:
            sampling = replace(self.sampling, max_tokens=reply_tokens)
            await self.writers[modality].require_room(prompt, sampling)
        except PromptTooLongError as error:
            raise PromptTooLongError(f"task {masked.task.id}: {error}") from None

    async def _send_token(self, chain: ChainId, index: int, text: str) -> None:
        if self.on_token:
            await self.on_token(Token(chain, index, text))


def fit_prompts(
    prompts: Prompts, writers: Mapping[Modality, Backend], sampling: Sampling
) -> Prompts:
    """Asks in words for the start of a reply, where its writer thinks or cannot continue one."""
    asked = [modality for modality, writer in writers.items() if not writer.prefills]
    thinking = [m for m, writer in writers.items() if writer.provenance.will_think(sampling)]
    return prompts.asking_for_prefill(asked, keep=False).asking_for_prefill(thinking, keep=True)


def sampling_at(sampling: Sampling, chain: ChainId, index: int) -> Sampling:
    return sampling.at(*vars(chain.whole).values(), index)


def is_in_first_trip(chain: ChainId, index: int) -> bool:
    return chain.route is Route.CYCLE and index in (1, 2)


def answer_tokens(prompt: Prompt, sampling: Sampling) -> int:
    """Returns the limit for an answer. A small model would go on with a list until it is cut."""
    return min(sampling.max_tokens, _ONE_LINE_TOKENS) if prompt.is_one_line else sampling.max_tokens


def _with_more_room(sampling: Sampling, cut: Reply) -> Sampling:
    """Raises only the limits that the reply may have met, since a context or an API has its own."""
    if cut.truncated:
        sampling = replace(sampling, max_tokens=_MORE_ROOM_TO_ANSWER * sampling.max_tokens)
    if cut.has_reasoning:
        more = _MORE_ROOM_TO_THINK * sampling.max_thinking_tokens
        sampling = replace(sampling, max_thinking_tokens=more)
    return sampling


@dataclass(frozen=True)
class ResumedSteps:
    """This replays the steps that an earlier try recorded, and generates the rest."""

    steps_of: Callable[[ChainId], Sequence[Step]]
    generated: GeneratedSteps
    answer_to: Callable[[QuestionId], Asked | str | None] = lambda _: None

    @property
    def greedy(self) -> bool:
        return self.generated.greedy

    @property
    def removes_quotes(self) -> bool:
        return self.generated.removes_quotes

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        await self.generated.require_ready(masked, chain)

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        return self.generated.origin(masked, chain)

    async def require_room_to_ask(self, masked: MaskedTask) -> None:
        await self.generated.require_room_to_ask(masked)

    async def ask(self, masked: MaskedTask, question: Question) -> Asked:
        recorded = self.answer_to(question.id)
        return (
            recorded if isinstance(recorded, tuple) else await self.generated.ask(masked, question)
        )

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        if (index := previous.index + 1) >= len(steps := self.steps_of(chain)):
            return await self.generated.translate(masked, chain, previous, modality)
        if steps[index].modality is not modality:
            raise BadFileError(f"task {chain.task_id}: its step {index} should be {modality}")
        return steps[index]


@dataclass(frozen=True)
class RecordedSteps:
    """This replays recorded chains. `errors` has the reason of each that a fault had ended.

    `answer_to` gives a question's prompt and reply, the reason why it had none, or None.
    """

    steps_of: Callable[[ChainId], Sequence[Step]]
    greedy: bool
    errors: Mapping[ChainId, str] = field(default_factory=dict)
    answer_to: Callable[[QuestionId], Asked | str | None] = lambda _: None
    removes_quotes: bool = False

    async def require_ready(self, masked: MaskedTask, chain: ChainId) -> None:
        if chain not in self.errors:
            self.origin(masked, chain)

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        return self._step(chain, 0, chain.start)

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        return self._step(chain, previous.index + 1, modality)

    async def require_room_to_ask(self, masked: MaskedTask) -> None:
        pass

    async def ask(self, masked: MaskedTask, question: Question) -> Asked:
        if (recorded := self.answer_to(question.id)) is None:
            raise BadFileError(f"task {masked.task.id}: the answer to {question.call} is missing")
        if isinstance(recorded, str):
            raise RecordedFaultError(recorded)
        return recorded

    def _step(self, chain: ChainId, index: int, modality: Modality) -> Step:
        steps = self.steps_of(chain)
        if index >= len(steps) and chain in self.errors:
            raise RecordedFaultError(self.errors[chain])
        if steps and index == len(steps) and chain.route is Route.UNTIL_FAILURE:
            raise RecordedFaultError(OPEN_END)
        if index >= len(steps) or steps[index].modality is not modality:
            raise BadFileError(
                f"task {chain.task_id}: its chain from {chain.start} lacks step {index}, "
                f"which should be {modality}"
            )
        return steps[index]
