"""Defines each metric of a study, with its description. A new one is one entry in `METRICS`.

Repeats are averaged within a task before anything else.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.cycle.attractor import EndState
from driftloop_server.experiments.cycle.chain import Modality, Route
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.metrics.estimate import Estimate, estimate, joint_estimate

TEXT, CODE = Modality.TEXT, Modality.CODE
ByTask = Mapping[str, float]


@dataclass(frozen=True)
class TaskResult:
    """A task result is all that a study keeps of a task once its chains have finished."""

    facets: Collection[str]
    chains: Sequence[Chain]
    end_state: EndState


@dataclass(frozen=True)
class ChainMetric:
    """A chain metric scores each chain of one start and route. `compare` can decide on one.

    Attributes:
        score: It returns None for a chain to which the metric does not apply.
        is_loss: More is worse.
        cycle: The score rests on the steps up to y_n for this n, where -1 is the last.
        scorer: Two runs are compared on it only if they share this model of `Started`.
    """

    description: str
    start: Modality
    score: Callable[[Chain], float | None]
    route: Route = Route.CYCLE
    is_loss: bool = False
    cycle: int = -1
    scorer: str = ""

    def rests_on_a_copy(self, chain: Chain) -> bool:
        if not chain.first_copy:
            return False
        n = range(len(chain.passed))[self.cycle]
        return chain.first_copy <= 2 * n + (self.start is TEXT)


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


@dataclass(frozen=True)
class PassRatio:
    """A pass ratio combines the shares of tasks that pass from text, a round trip, and both."""

    description: str
    statistic: Callable[[Vector, Vector, Vector], Vector]


def _text_drift(description: str, n: int, route: Route = Route.CYCLE) -> ChainMetric:
    return ChainMetric(
        description, TEXT, lambda c: 1 - c.text_similarity[n], route, True, n, "encoder"
    )


def _code_drift(description: str, n: int, route: Route = Route.CYCLE) -> ChainMetric:
    return ChainMetric(description, CODE, lambda c: 1 - c.code_similarity[n], route, True, n)


def _share_copied(result: TaskResult) -> float | None:
    copied = [chain.first_copy > 0 for chain in result.chains if chain.id.route is Route.CYCLE]
    return fmean(copied) if copied else None


# They are shown in this order.
METRICS: Mapping[str, ChainMetric | TaskMetric | Gap | PassRatio] = {
    "loss_text": _text_drift("text lost in one trip", 1),
    "loss_code": _code_drift("behaviour lost in one trip", 1),
    "drift_text": _text_drift("text lost by the end", -1),
    "drift_code": _code_drift("behaviour lost by the end", -1),
    "pass_at_1": ChainMetric("passes, from the task's text", TEXT, lambda c: c.passed[0], cycle=0),
    "round_trip_correctness": ChainMetric(
        "passes, after one round trip", CODE, lambda c: c.passed[1], cycle=1
    ),
    "description_gap": Gap("the first minus the second", "pass_at_1", "round_trip_correctness"),
    "writing_loss": PassRatio("lost by writing code", lambda written, _trip, _both: 1 - written),
    "reading_loss": PassRatio("lost by reading code", lambda written, trip, _: 1 - trip / written),
    "asymmetry": PassRatio(
        "reading minus writing", lambda written, trip, _: written - trip / written
    ),
    "asymmetry_on_solvable": PassRatio(
        "the same, on solvable tasks", lambda written, trip, both: both / trip - trip / written
    ),
    "test_output_match": ChainMetric(
        "outcomes equal, step to step", TEXT, lambda c: fmean(c.output_match)
    ),
    "self_consistency": ChainMetric(
        "outcomes equal throughout", TEXT, lambda c: min(c.output_match) == 1
    ),
    "strong_self_consistency": ChainMetric("every program passes", TEXT, lambda c: all(c.passed)),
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
    "copied": TaskMetric("a description quotes the code", _share_copied),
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
    "control_drift_text": _text_drift("text lost, text to text", -1, Route.SAME_MODALITY),
    "control_drift_code": _code_drift("behaviour lost, code to code", -1, Route.SAME_MODALITY),
}
_EXTREMES = [[written, trip, written * trip] for written in (0, 1) for trip in (0, 1)]


def chain_metrics() -> dict[str, ChainMetric]:
    return {name: metric for name, metric in METRICS.items() if isinstance(metric, ChainMetric)}


def metrics_of(results: Collection[TaskResult], *, with_copies: bool = True) -> dict[str, Estimate]:
    """Estimates each metric that the tasks measure.

    Without copies, a chain is left out of each metric that rests on a copied description, and
    so are the metrics of whole tasks.
    """
    scores = scores_by_task([c for r in results for c in r.chains], with_copies=with_copies)

    def pairs(first: str, second: str) -> list[tuple[float, float]]:
        return paired(scores.get(first, {}), scores.get(second, {}))

    def estimate_of(name: str) -> Estimate | None:
        match METRICS[name]:
            case ChainMetric() if name in scores:
                return estimate(list(scores[name].values()))
            case TaskMetric(score=score) if with_copies:
                values = [value for value in map(score, results) if value is not None]
                return estimate(values) if values else None
            case Gap(first=first, second=second) if both := pairs(first, second):
                return estimate([a - b for a, b in both], floor=-1)
            case PassRatio(statistic=statistic):
                rows = [(a, b, a * b) for a, b in pairs("pass_at_1", "round_trip_correctness")]
                return joint_estimate(rows, _EXTREMES, statistic) if rows else None
        return None

    return {name: found for name in METRICS if (found := estimate_of(name))}


def scores_by_task(chains: Sequence[Chain], *, with_copies: bool = True) -> dict[str, ByTask]:
    """Returns each task's score under every chain metric that some chain has."""
    scores = {
        name: task_means(
            (chain.id.task_id, metric.score(chain))
            for chain in chains
            if chain.id.start is metric.start and chain.id.route is metric.route
            if with_copies or not metric.rests_on_a_copy(chain)
        )
        for name, metric in chain_metrics().items()
    }
    return {name: by_task for name, by_task in scores.items() if by_task}


def task_means(scores: Iterable[tuple[str, float | None]]) -> ByTask:
    repeats = defaultdict[str, list[float]](list)
    for task_id, score in scores:
        if score is not None:
            repeats[task_id].append(score)
    return {task_id: fmean(values) for task_id, values in repeats.items()}


def paired(first: ByTask, second: ByTask) -> list[tuple[float, float]]:
    return [(first[task_id], second[task_id]) for task_id in first if task_id in second]
