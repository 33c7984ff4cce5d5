"""Asks each question: a first answer, then rounds of critique and revision."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from driftloop_server.core.backend import Backend, Prompt, Reply, Sampling
from driftloop_server.core.errors import BadRequestError, PromptTooLongError, WithheldReplyError
from driftloop_server.experiments.budget import Ask
from driftloop_server.experiments.jobs import running_jobs
from driftloop_server.experiments.rtce.items import Item, RtceTask
from driftloop_server.experiments.rtce.judge import AnswerStatus, Judgement, judge
from driftloop_server.experiments.rtce.questions import Questions, whole_reply
from driftloop_server.experiments.rtce.scores import RtceTrial


@dataclass(frozen=True, kw_only=True)
class RtceDesign:
    items: Sequence[Item]
    tasks: Sequence[RtceTask] = tuple(RtceTask)
    samples: int = 1
    rounds: int = 0
    questions: Questions = field(default_factory=Questions)
    sampling: Sampling = field(default_factory=Sampling)
    parallel: int = 32

    @property
    def attempt_count(self) -> int:
        each = sum(1 if task is RtceTask.CHAINED else self.rounds + 1 for task in self.tasks)
        return each * self.samples * sum(item.is_asked for item in self.items)


@dataclass(frozen=True)
class Generation:
    prompt: Prompt
    reply: Reply

    @property
    def text(self) -> str:
        return whole_reply(self.prompt.prefill, self.reply.text, truncated=self.reply.truncated)


@dataclass(frozen=True)
class Attempt:
    item: Item
    task: RtceTask
    sample: int
    round: int
    verdict: Judgement
    generation: Generation | None = None
    critique: Generation | None = None


Emit = Callable[[Item | Attempt], Awaitable[None]]


def default_max_tokens(items: Sequence[Item]) -> int:
    """Returns a reply limit that fits the longest text, and is the same for every model.

    It allows six tokens a byte, since a run-length pair takes up to six.
    """
    return max(512, 256 + 6 * max(len(item.text.encode()) for item in items if item.is_asked))


Earlier = Callable[[Item, RtceTask, int, int], tuple[Generation, Generation | None] | None]
_ENOUGH_TO_STOP = 20  # withheld replies, once they are also more than the others


class Trials:
    """This asks one run's questions.

    `earlier` has the answer and the critique of an attempt that an earlier try recorded, given its
    item, task, sample and round. `withheld` gets each item for which a reply was withheld,
    or did not fit an endpoint's context.
    """

    def __init__(self, design: RtceDesign, model: Backend, generate: Ask, earlier: Earlier) -> None:
        self._design, self._model, self._questions = design, model, design.questions
        self._ask_model, self._earlier = generate, earlier
        self._critique_tokens = max(1, design.sampling.max_tokens // 2)
        self._finished: list[RtceTrial] = []
        self.withheld: dict[str, str] = {}
        self._replies = 0

    async def require_ready(self) -> None:
        """Raises if a prompt would not fit, so that a run fails before it starts."""
        design = self._design
        if design.questions.direct and not self._model.prefills:
            raise BadRequestError("`direct` begins the model's reply, which this one cannot take")
        for item in design.items:
            for task in design.tasks if item.is_asked else ():
                await self._require_room(item, task)

    async def run(self, emit: Emit) -> list[RtceTrial]:
        design = self._design
        tasks = [task for task in design.tasks if task is not RtceTask.CHAINED]
        async with running_jobs(design.parallel) as jobs:
            for item in design.items:
                if jobs.have_stopped:
                    break
                await emit(item)
                for task in tasks if item.is_asked else ():
                    for sample in range(design.samples):
                        await jobs.start(self._try, item, task, sample, emit)
        if not (trials := [t for t in self._finished if t.item.id not in self.withheld]):
            raise WithheldReplyError(next(iter(self.withheld.values())))
        return trials

    async def _try(self, item: Item, task: RtceTask, sample: int, emit: Emit) -> None:
        try:
            await self._answer_in_rounds(item, task, sample, emit)
        except (WithheldReplyError, PromptTooLongError) as error:
            self.withheld[item.id] = str(error)
            if len(self.withheld) > max(_ENOUGH_TO_STOP, self._replies):
                raise

    async def _answer_in_rounds(self, item: Item, task: RtceTask, sample: int, emit: Emit) -> None:
        question = self._questions.question(item, task)
        attempt = await self._ask(self._questions.answering(question), item, task, sample, 0)
        await emit(attempt)
        if task is RtceTask.OUTPUT and RtceTask.CHAINED in self._design.tasks:
            await emit(chained := await self._decode_own_encoding(attempt))
            self._finished.append(RtceTrial(item, RtceTask.CHAINED, [chained.verdict.status]))
        statuses = [attempt.verdict.status]
        for _ in range(self._design.rounds):
            await emit(attempt := await self._reflect(question, attempt))
            statuses.append(attempt.verdict.status)
        self._finished.append(RtceTrial(item, task, statuses))

    async def _decode_own_encoding(self, encoded: Attempt) -> Attempt:
        item, sample, verdict = encoded.item, encoded.sample, encoded.verdict
        # Without this, the text itself, given as its own encoding, would come back and pass.
        if verdict.encoding is None or verdict.status is AnswerStatus.TRUNCATED:
            ended = Judgement(AnswerStatus.WRONG_VALUE) if verdict.passed else verdict
            return Attempt(item, RtceTask.CHAINED, sample, 0, ended)
        question = self._questions.question(item, RtceTask.CHAINED, verdict.encoding)
        return await self._ask(
            self._questions.answering(question), item, RtceTask.CHAINED, sample, 0
        )

    async def _reflect(self, question: str, last: Attempt) -> Attempt:
        place = last.item, last.task, last.sample, last.round + 1
        if self._questions.steered and last.verdict.passed:
            return Attempt(*place, last.verdict)
        assert last.generation is not None
        earlier = last.generation.text
        prompt = self._questions.criticizing(question, earlier)
        sampling = replace(self._sampling(*place).at("critique"), max_tokens=self._critique_tokens)
        _, critique = self._earlier(*place) or (None, None)
        critique = critique or await self._generate(prompt, sampling)
        revised = await self._ask(
            self._questions.revising(question, earlier, critique.text), *place
        )
        return replace(revised, critique=critique)

    async def _ask(
        self, prompt: Prompt, item: Item, task: RtceTask, sample: int, round_: int
    ) -> Attempt:
        place = item, task, sample, round_
        made, _ = self._earlier(*place) or (None, None)
        made = made or await self._generate(prompt, self._sampling(*place))
        self._replies += 1
        verdict = await asyncio.to_thread(judge, item, task, made.text, made.reply.truncated)
        return Attempt(*place, verdict, made)

    async def _generate(self, prompt: Prompt, sampling: Sampling) -> Generation:
        return Generation(prompt, await self._ask_model(self._model, prompt, sampling, None))

    def _sampling(self, item: Item, task: RtceTask, sample: int, round_: int) -> Sampling:
        return self._design.sampling.at(item.codec, item.text, task, sample, round_)

    async def _require_room(self, item: Item, task: RtceTask) -> None:
        questions, longest = self._questions, self._design.sampling.max_tokens
        if task is RtceTask.CHAINED:
            # The prompt holds the model's encoding, which grows when written out with spaces.
            prompt = questions.answering(questions.question(item, task, ""))
            reply_tokens = longest + 2 * longest
        elif self._design.rounds:
            prompt = questions.revising(questions.question(item, task), "", "")
            reply_tokens = 2 * longest + self._critique_tokens
        else:
            prompt, reply_tokens = questions.answering(questions.question(item, task)), longest
        try:
            sampling = replace(self._design.sampling, max_tokens=reply_tokens)
            await self._model.require_room(prompt, sampling)
        except PromptTooLongError as error:
            raise PromptTooLongError(f"item {item.id}, task {task}: {error}") from None
