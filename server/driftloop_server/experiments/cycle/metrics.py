"""Defines each metric of a study, with its description. A new one is one entry in `METRICS`.

Repeats are averaged within a task before anything else.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from driftloop_server.experiments.cycle.attractor import EndState
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.runs.ids import Modality, QuestionId, Route, Source
from driftloop_server.tasks.origin import Origin

TEXT, CODE = Modality.TEXT, Modality.CODE
Answers = Mapping[Source, Status]  # to one call


@dataclass(frozen=True)
class TaskResult:
    """A task result is all that a study keeps of a task once its chains have finished.

    `facets` has "" if some of the task's tests have no facet.
    """

    chains: Sequence[Chain]
    statuses: Mapping[QuestionId, Status] = field(default_factory=dict)
    operations: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)
    facets: Collection[str] = ()
    end_state: EndState = field(default_factory=lambda: EndState(None))

    @property
    def answers(self) -> list[Answers]:
        """Lists the answers to each call and repeat that got a reply from text and from code."""
        calls = defaultdict[tuple[int, int], dict[Source, Status]](dict)
        for id_, status in self.statuses.items():
            if status is not Status.NOT_RUN:
                calls[id_.test, id_.repeat][id_.source] = status
        return [answers for answers in calls.values() if {Source.TEXT, Source.CODE} <= {*answers}]


@dataclass(frozen=True)
class ChainMetric:
    """A chain metric scores each chain of one start and route. `compare` can decide on one.

    Attributes:
        score: It returns None for a chain to which the metric does not apply.
        is_loss: More is worse.
        cycle: The score rests on the steps up to y_n for this n, where -1 is the last.
        scorer: Two runs are compared on it only if they share this model of `Started`.
        counts_cycles: It runs from 0 to the study's cycles, and not to 1.
        is_known_at_a_failure: Nothing after the first program that fails could change it.
    """

    description: str
    start: Modality
    score: Callable[[Chain], float | None]
    route: Route = Route.CYCLE
    is_loss: bool = False
    cycle: int = -1
    scorer: str = ""
    counts_cycles: bool = False
    is_known_at_a_failure: bool = False

    def rests_on_a_copy(self, chain: Chain) -> bool:
        if not (chain.first_copy and self.route.describes_code):
            return bool(chain.first_copy)
        n = len(chain.passed) - 1 if self.cycle == -1 else self.cycle
        return chain.first_copy <= 2 * n + (self.start is TEXT)


@dataclass(frozen=True)
class QuestionMetric:
    """A question metric scores the answers to each call. `compare` can decide on one."""

    description: str
    score: Callable[[Answers], float | None]
    floor: float = 0
    is_loss: bool = False


@dataclass(frozen=True)
class TaskMetric:
    """A task metric scores each task from all its chains, or gives None where it does not apply."""

    description: str
    score: Callable[[TaskResult], float | None]


@dataclass(frozen=True)
class Gap:
    """A gap is one chain metric minus another, task by task."""

    description: str
    first: str
    second: str


def _text_drift(description: str, n: int, route: Route = Route.CYCLE) -> ChainMetric:
    return ChainMetric(
        description, TEXT, lambda c: 1 - c.text_similarity[n], route, True, n, "encoder"
    )


def _code_drift(description: str, n: int, route: Route = Route.CYCLE) -> ChainMetric:
    return ChainMetric(description, CODE, lambda c: 1 - c.code_similarity[n], route, True, n)


def _copied(description: str, *routes: Route) -> TaskMetric:
    def share(result: TaskResult) -> float | None:
        copied = [chain.first_copy > 0 for chain in result.chains if chain.id.route in routes]
        return fmean(copied) if copied else None

    return TaskMetric(description, share)


def survives(chain: Chain) -> bool:
    return all(chain.passed) and not is_lost_to_a_copy(chain)


def is_lost_to_a_copy(chain: Chain) -> bool:
    """Says whether a program was written from a copy, before any had failed."""
    if not (chain.first_copy and chain.id.route.describes_code):
        return False
    last_program = 2 * (len(chain.passed) - 1) + (chain.id.start is TEXT)
    return chain.first_copy < (chain.losses[0].index if chain.losses else last_program)


def list_cycles(result: TaskResult, starts: Collection[Modality] = (TEXT, CODE)) -> list[Chain]:
    return [c for c in result.chains if c.id.route.is_a_cycle and c.id.start in starts]


def survival(result: TaskResult, starts: Collection[Modality] = (TEXT, CODE)) -> float | None:
    chains = list_cycles(result, starts)
    return fmean(map(survives, chains)) if chains else None


def _passes_after_a_trip(chain: Chain) -> bool | None:
    """Returns None for a recorded chain that began with a wrong program, and so kept nothing."""
    return chain.passed[1] if chain.passed[0] else None


def _loops_survived(chain: Chain) -> int:
    return [*chain.passed[:-1], False].index(False)


def _right(description: str, source: Source) -> QuestionMetric:
    def score(answers: Answers) -> bool | None:
        return answers[source] is Status.PASSED if source in answers else None

    return QuestionMetric(description, score)


def _unanswered(description: str, source: Source) -> QuestionMetric:
    return QuestionMetric(description, lambda answers: answers[source] in _UNANSWERED, 0, True)


def _lead(answers: Answers, over: Source = Source.CODE) -> int | None:
    if over not in answers:
        return None
    return (answers[Source.TEXT] is Status.PASSED) - (answers[over] is Status.PASSED)


def _gap_when_answered(answers: Answers) -> int | None:
    return None if {answers[Source.TEXT], answers[Source.CODE]} & _UNANSWERED else _lead(answers)


_UNANSWERED = {Status.NO_ANSWER, Status.TRUNCATED}
# Where a text has worked examples, this stands in for `pass_at_1` against a description.
FROM_TEXT = "pass_without_examples"
SURVIVAL = "survival"

# They are shown in this order.
METRICS: Mapping[str, ChainMetric | QuestionMetric | TaskMetric | Gap] = {
    "right_from_text": _right("calls answered right from the text", Source.TEXT),
    "right_from_code": _right("calls answered right from the code", Source.CODE),
    "right_from_nothing": _right("the same with no function shown", Source.NOTHING),
    "reading_gap": QuestionMetric("text minus code: the verdict's figure", _lead, -1, is_loss=True),
    "reading_lift": QuestionMetric(
        "from text minus from neither", lambda answers: _lead(answers, Source.NOTHING), -1
    ),
    "unanswered_from_text": _unanswered("cut short or unreadable, from text", Source.TEXT),
    "unanswered_from_code": _unanswered("the same, from code", Source.CODE),
    "reading_gap_answered": QuestionMetric(
        "the gap without those", _gap_when_answered, -1, is_loss=True
    ),
    SURVIVAL: TaskMetric("chains whose programs all pass", survival),
    "loss_text": _text_drift("cosine distance of texts, one trip apart", 1),
    "loss_code": _code_drift("behaviour lost in one trip", 1),
    "drift_text": _text_drift("cosine distance, first text to last", -1),
    "drift_code": _code_drift("behaviour lost by the last cycle", -1),
    "pass_at_1": ChainMetric(
        "programs right from the task's text",
        TEXT,
        lambda c: c.passed[0],
        cycle=0,
        is_known_at_a_failure=True,
    ),
    FROM_TEXT: ChainMetric(
        "the same, without its examples", TEXT, lambda c: c.passed[0], Route.WITHOUT_EXAMPLES
    ),
    "round_trip_correctness": ChainMetric(
        "programs right after one round trip",
        CODE,
        _passes_after_a_trip,
        cycle=1,
        is_known_at_a_failure=True,
    ),
    "description_gap": Gap(
        "passes lost to the model's own description", FROM_TEXT, "round_trip_correctness"
    ),
    "test_output_match": ChainMetric(
        "outcomes equal, step to step", TEXT, lambda c: fmean(c.output_match)
    ),
    "self_consistency": ChainMetric(
        "outcomes equal throughout", TEXT, lambda c: min(c.output_match) == 1
    ),
    "strong_self_consistency": ChainMetric(
        "every program passes", TEXT, lambda c: all(c.passed), is_known_at_a_failure=True
    ),
    "loops_survived": ChainMetric(
        "cycles before a program fails",
        TEXT,
        _loops_survived,
        counts_cycles=True,
        is_known_at_a_failure=True,
    ),
    "retention": ChainMetric("the last program passes", TEXT, lambda c: c.passed[-1]),
    "retention_first_solved": ChainMetric(
        "the same, if the first did", TEXT, lambda c: c.passed[-1] if c.passed[0] else None
    ),
    "same_end_behaviour": TaskMetric("both starts end alike", lambda r: r.end_state.same_behaviour),
    "tree_similarity": ChainMetric("syntax kept by the end", CODE, lambda c: c.tree_similarity[-1]),
    "tree_equality": ChainMetric("syntax unchanged, names apart", CODE, lambda c: c.tree_equal[-1]),
    "entailment": ChainMetric(
        "first and last text agree",
        TEXT,
        lambda c: c.entailment[-1] if c.entailment else None,
        scorer="entailer",
    ),
    "copied": _copied("chains whose description copies the code", Route.CYCLE),
    "signature_correctness": ChainMetric(
        "passes, from the signature", TEXT, lambda c: c.passed[0], Route.SIGNATURE_ONLY
    ),
    "text_lift": Gap("what the task's text adds", "pass_at_1", "signature_correctness"),
    "forward_lift": Gap(
        "what the model's text adds", "round_trip_correctness", "signature_correctness"
    ),
    "paraphrase_correctness": ChainMetric(
        "passes, from a paraphrase", TEXT, lambda c: c.passed[0], Route.PARAPHRASE
    ),
    "paraphrase_gap": Gap(
        "that minus a round trip", "paraphrase_correctness", "round_trip_correctness"
    ),
    "control_drift_text": _text_drift("cosine distance, text to text", -1, Route.SAME_MODALITY),
    "control_drift_code": _code_drift("behaviour lost, code to code", -1, Route.SAME_MODALITY),
    "control_copied": _copied("a control only copies", Route.SAME_MODALITY, Route.PARAPHRASE),
    "cross_language_halfway": ChainMetric(
        "passes in the other language", CODE, lambda c: c.passed[1], Route.CROSS_LANGUAGE, cycle=1
    ),
    "cross_language_correctness": ChainMetric(
        "passes after that trip and back", CODE, lambda c: c.passed[2], Route.CROSS_LANGUAGE
    ),
    "cross_language_copied": _copied("a description on that trip copies", Route.CROSS_LANGUAGE),
    "translation_halfway": ChainMetric(
        "passes once translated directly", CODE, lambda c: c.passed[1], Route.TRANSLATION
    ),
    "translation_correctness": ChainMetric(
        "passes once translated and back", CODE, lambda c: c.passed[2], Route.TRANSLATION
    ),
    "cross_language_gap": Gap(
        "passes lost to going through text", "translation_correctness", "cross_language_correctness"
    ),
}
