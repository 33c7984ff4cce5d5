"""Scores the steps of one chain against its first text and its first program."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from driftloop_sandbox import Status
from driftloop_server.core.language import MaskedTask, Shape, Unusable
from driftloop_server.core.protocols import Encoder, Entailer, Sandbox
from driftloop_server.execution.prepared_tests import Execution, PreparedTests
from driftloop_server.experiments.cycle.chain import Orbit, Step, find_repetition
from driftloop_server.experiments.cycle.copying import (
    FLAGGED_FROM,
    REPEATED_FROM,
    copying,
    copying_beyond_quotes,
    share_repeated,
)
from driftloop_server.experiments.cycle.entailment import Entailment, judge_entailment
from driftloop_server.experiments.cycle.quotes import explains_nothing, with_names_joined
from driftloop_server.experiments.cycle.similarity import (
    code_similarity,
    output_match,
    text_similarity,
)
from driftloop_server.runs.ids import ChainId, Modality, Route


@dataclass(frozen=True)
class Scorers:
    encoder: Encoder
    sandbox: Sandbox
    entailer: Entailer | None = None


@dataclass(frozen=True)
class Score:
    """A score holds the measurements of one step. The default is a step that lost everything."""

    similarity: float | None = None
    passed: bool = False
    tree_similarity: float | None = None
    tree_equal: bool = False
    copying: float | None = None
    entailment: Entailment | None = None
    size: int | None = None
    branches: int | None = None


@dataclass(frozen=True)
class ScoredStep:
    chain: ChainId
    step: Step
    score: Score
    execution: Execution | None
    language: str = ""  # of a program that is not in its task's own


class Version(NamedTuple):
    """A version is a task in one language, with the tests that judge programs in it."""

    masked: MaskedTask
    tests: PreparedTests


@dataclass(frozen=True)
class Loss:
    facet: str
    cycle: int
    index: int
    test: int


@dataclass(frozen=True, kw_only=True)
class Chain:
    """A chain holds a finished chain's scores. Its fields mirror ChainFinished in chain.proto.

    Five are not in that message. `last_step` is the index of the last step that was taken.
    `first_closed` is that of the first whose reasoning was closed at its limit, and `first_quote`
    that of the first from which a quote was taken out. Each of those is 0 if there is none.
    `fixed_texts` and `fixed_programs` say of each x_n and y_n whether all later ones equal it.
    """

    id: ChainId
    text_similarity: Sequence[float]
    code_similarity: Sequence[float]
    passed: Sequence[bool]
    output_match: Sequence[float]
    tree_similarity: Sequence[float]
    tree_equal: Sequence[bool]
    entailment: Sequence[float]
    words: Sequence[int]
    nodes: Sequence[int]
    branches: Sequence[int]
    first_copy: int
    losses: Sequence[Loss] = field(default_factory=list)
    orbit: Orbit | None = None
    failure: Unusable | None = None
    last_step: int = 0
    first_closed: int = 0
    first_quote: int = 0
    fixed_texts: Sequence[bool] = ()
    fixed_programs: Sequence[bool] = ()


class End(NamedTuple):
    """An end is a chain's last text and program. Each is None if the chain failed before it."""

    text: str | None
    program: Execution | None
    has_passed_first: bool


class Scorer:
    """A scorer scores one chain, and its `score` must be called with each step in order.

    `greedy` says whether a repeated step proves an orbit. `via` is the task in the other language
    of a chain that goes through one. `removes_quotes` says that descriptions have none left.
    """

    def __init__(
        self,
        chain: ChainId,
        masked: MaskedTask,
        tests: PreparedTests,
        scorers: Scorers,
        *,
        cycles: int,
        greedy: bool,
        via: Version | None = None,
        removes_quotes: bool = True,
    ) -> None:
        self._own, self._via = Version(masked, tests), via
        self._chain, self._masked = chain, masked
        self._scorers, self._greedy, self._removes_quotes = scorers, greedy, removes_quotes
        self._places = {modality: chain.step_indices(modality, cycles) for modality in Modality}
        self._steps: list[Step] = []
        self._scores: list[Score] = []
        self._texts: dict[int, str] = {}
        self._executions: dict[int, Execution] = {}
        self._first_shape: Shape | None = None
        self._matches: dict[tuple[int, int], float] = {}
        self._losses: dict[str, Loss] = {}

    def version_at(self, index: int) -> Version:
        """Returns the version whose program this step writes or describes."""
        return self._via if self._via and index in self._chain.route.steps_via else self._own

    @property
    def has_met_its_failure(self) -> bool:
        """Says whether the last step is a program that fails, on a route that ends there."""
        last = self._executions.get(self._steps[-1].index)
        return self._chain.route is Route.UNTIL_FAILURE and last is not None and not last.passed

    async def score(self, step: Step) -> ScoredStep:
        if not step.content:
            score = Score()
        elif step.modality is Modality.TEXT:
            score = await self._score_text(step)
        else:
            score = await self._score_code(step)
        # Only the first restatement counts, since a later one that repeats is a fixed point.
        version = self.version_at(step.index)
        is_restated = step.index == 1 and step.modality is self._steps[0].modality
        if is_restated and step.content and version is self._own:
            score = replace(score, copying=1.0 if score.tree_equal else self._share_repeated(step))
        self._steps.append(step)
        self._scores.append(score)
        execution = self._executions.get(step.index)
        self._note_losses(step, execution)
        is_via = version is not self._own and step.modality is Modality.CODE
        language = version.masked.language.name if is_via else ""
        return ScoredStep(self._chain, step, score, execution, language)

    def finish(self) -> tuple[Chain, End]:
        """Returns the chain's scores and its end, filling in the steps that were never taken.

        After an orbit the steps repeat, and after a failure they have lost everything. A chain that
        ends at a failing program has no scores beyond it.
        """
        failure, taken = self._steps[-1].failure, len(self._steps)
        repetition = find_repetition(self._steps) if self._greedy and not failure else None
        text_places, code_places = (
            [
                repetition.earlier_index(index) if repetition and index >= taken else index
                for index in places
                if index < taken or not self.has_met_its_failure
            ]
            for places in (self._places[Modality.TEXT], self._places[Modality.CODE])
        )
        texts, programs = (
            [self._scores[index] if index < taken else Score() for index in places]
            for places in (text_places, code_places)
        )
        entailments = [score.entailment.both_ways if score.entailment else 0.0 for score in texts]
        if texts and texts[0].similarity is not None:
            entailments[0] = 1.0
        least = FLAGGED_FROM if self._chain.route.describes_code else REPEATED_FROM
        copies = (i for i, score in enumerate(self._scores) if (score.copying or 0) >= least)
        closed = (step.index for step in self._steps if step.reply and step.reply.reasoning_closed)
        chain = Chain(
            id=self._chain,
            text_similarity=[score.similarity or 0.0 for score in texts],
            code_similarity=[score.similarity or 0.0 for score in programs],
            passed=[score.passed for score in programs],
            output_match=[self._match(*pair) for pair in pairwise(code_places)],
            tree_similarity=[score.tree_similarity or 0.0 for score in programs],
            tree_equal=[score.tree_equal for score in programs],
            entailment=entailments if self._scorers.entailer else [],
            words=_while_measured(texts, lambda score: score.size),
            nodes=_while_measured(programs, lambda score: score.size),
            branches=_while_measured(programs, lambda score: score.branches),
            first_copy=next(copies, 0),
            losses=list(self._losses.values()),
            orbit=repetition.orbit if repetition else None,
            failure=failure,
            last_step=taken - 1,
            first_closed=next(closed, 0),
            first_quote=next((step.index for step in self._steps if step.with_quotes), 0),
            fixed_texts=self._mark_fixed(text_places),
            fixed_programs=self._mark_fixed(code_places),
        )
        return chain, End(
            self._texts.get(text_places[-1]) if text_places else None,
            self._executions.get(code_places[-1]) if code_places else None,
            has_passed_first=any(chain.passed[:1]),
        )

    def _mark_fixed(self, places: Sequence[int]) -> list[bool]:
        """Leaves out the last, which nothing follows. A step that was lost repeats nothing."""
        contents = [self._steps[i].content if i < len(self._steps) else "" for i in places]
        repeats = [bool(later) and earlier == later for earlier, later in pairwise(contents)]
        return list(accumulate(reversed(repeats), min))[::-1]

    async def _score_text(self, step: Step) -> Score:
        self._texts[step.index] = step.content
        first, similarity, entailment, copied = next(iter(self._texts)), 1.0, None, None
        if first < step.index:  # so a chain's first steps never wait for the encoder to load
            texts = self._texts[first], step.content
            similarity = text_similarity(*[await self._scorers.encoder.embed(t) for t in texts])
            if entailer := self._scorers.entailer:
                entailment = await judge_entailment(*texts, entailer)
        if self._steps and self._steps[-1].modality is Modality.CODE:
            masked, code = self.version_at(step.index).masked, self._steps[-1].content
            copied = share_copied(code, step, masked, removes_quotes=self._removes_quotes)
        return Score(
            similarity=similarity,
            copying=copied,
            entailment=entailment,
            size=len(step.content.split()),
        )

    async def _score_code(self, step: Step) -> Score:
        (masked, tests), executions = self.version_at(step.index), self._executions
        if step.content == masked.code:
            execution = tests.reference
        elif self._chain.route.is_a_cycle and self._repeats_last_program(step):
            execution = executions[step.index - 2]
        else:
            execution = await tests.run(masked.program(step.content), self._scorers.sandbox)
        shape = masked.shape(step.content)
        if not executions:
            self._first_shape = shape
        executions[step.index] = execution
        first = next(iter(executions))
        if step.index - 2 in executions:
            self._match(step.index - 2, step.index)
            if not self._greedy and step.index - 2 != first:
                del executions[step.index - 2]  # values can be large, and no orbit leads back
        results = executions[first].results, execution.results
        is_comparable = masked is self._masked
        trees = (
            (self._first_shape, shape) if self._first_shape and shape and is_comparable else None
        )
        return Score(
            similarity=code_similarity(*results, masked.task.tolerance),
            passed=execution.passed,
            tree_similarity=Shape.similarity(*trees) if trees else None,
            tree_equal=Shape.equals(*trees) if trees else False,
            size=shape.nodes if shape else None,
            branches=shape.branches if shape else None,
        )

    def _repeats_last_program(self, step: Step) -> bool:
        return step.index >= 2 and self._steps[step.index - 2].content == step.content

    def _share_repeated(self, step: Step) -> float:
        shown = self._masked.written_part if step.modality is Modality.CODE else str
        return share_repeated(shown(self._steps[0].content), shown(step.content))

    def _match(self, earlier: int, later: int) -> float:
        if (earlier, later) not in self._matches:
            first, second = self._executions.get(earlier), self._executions.get(later)
            tolerance = self._masked.task.tolerance
            match = (
                output_match(first.results, second.results, tolerance) if first and second else 0
            )
            self._matches[earlier, later] = match
        return self._matches[earlier, later]

    def _note_losses(self, step: Step, execution: Execution | None) -> None:
        places = self._places[Modality.CODE]
        if not places or step.index > places[-1] or not (step.failure or execution):
            return
        cycle = sum(place < step.index for place in places)
        for number, test in enumerate(self._masked.task.tests):
            if not execution or execution.results[number].status is not Status.PASSED:
                self._losses.setdefault(test.facet, Loss(test.facet, cycle, step.index, number))


def share_copied(code: str, described: Step, masked: MaskedTask, *, removes_quotes: bool) -> float:
    """Returns the share of a program that its description quotes or spells out."""
    if described.with_quotes and explains_nothing(described.content, masked.signature):
        return 1.0
    measure = copying_beyond_quotes if removes_quotes else copying
    text = with_names_joined(described.content) if masked.task.scaffold else described.content
    return measure(masked.written_part(code), text)


def _while_measured(scores: Iterable[Score], size: Callable[[Score], int | None]) -> list[int]:
    return [value or 0 for value in takewhile(lambda value: value is not None, map(size, scores))]
