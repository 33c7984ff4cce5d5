"""Judges several finished runs against the first, for a sweep, `compare` and the report."""

from collections.abc import Mapping, Sequence

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.traces import Divergence
from driftloop_server.experiments import reasons
from driftloop_server.experiments.comparison import compare_runs, list_warnings, read_results
from driftloop_server.experiments.cycle.metrics import SURVIVAL
from driftloop_server.experiments.cycle.task_scores import estimate_metrics
from driftloop_server.experiments.sweep.metrics import divergence_metrics, flip_metrics
from driftloop_server.runs.conversion import from_message, to_message
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.runs.settings import Vary
from driftloop_server.stats.difference import Comparison
from driftloop_server.stats.rule import (
    DEFAULT_MARGIN,
    Decision,
    Standing,
    decide,
    require_margin,
)

_CONTEXT_TOKENS = 4096  # for which a model's memory is given
_TOKENS_FOR_PERCENTILES = 1000


class Standings:
    """These say how each run stands to the first.

    It raises NotComparableError unless all runs share a design and have finished, or finished a
    look. A sweep's candidate that has not is left unjudged, as all are while it `is_running`.
    """

    def __init__(
        self,
        runs: Sequence[RunRecord],
        metric: str = "",
        margin: float | None = None,
        vary: Vary | None = None,
        *,
        is_running: bool = False,
    ) -> None:
        if len(runs) < 2:
            raise BadRequestError("a comparison needs two runs or more")
        require_within("compared_runs", len(runs), "the number of runs")
        self._metric, self._margin = metric, DEFAULT_MARGIN if margin is None else margin
        require_margin(self._margin)
        baseline, *others = runs
        noise = next((run for run in others if run.is_noise_for(baseline) and others[1:]), None)
        self._baseline, self._noise = baseline, noise
        self._candidates = [run for run in others if run is not noise]

        def compare(run: RunRecord) -> Comparison | None:
            if is_running and not baseline.comparable_tasks:
                return None
            if (is_running or run.started.looks) and not run.comparable_tasks:
                return None
            return compare_runs(baseline, run, metric, vary)

        self._comparisons = list(map(compare, self._candidates))
        self._noise_comparison = compare(noise) if noise else None
        self._baseline_size, *self._sizes = _list_sizes([baseline, *self._candidates])
        self._decision = decide(
            [each.evidence if each else None for each in self._comparisons],
            self._sizes,
            self._margin,
        )

    @property
    def open_name(self) -> str:
        """Names the candidate that is next in turn, if more tasks could decide it."""
        return "" if self._decision.open is None else self._candidates[self._decision.open].name

    def summarize(self) -> messages.SweepSummary:
        baseline, decision = self._baseline, self._decision
        first = next(filter(None, self._comparisons), None)
        is_at_floor = any(each.is_at_floor for each in decision.judgements)
        summary = messages.SweepSummary(
            baseline=_described(baseline),
            reason=self._explain(decision),
            metric=first.metric if first else self._metric or SURVIVAL,
            margin=self._margin,
            warnings=list_warnings([baseline, *self._candidates]),
            decided=decision.open is None and not is_at_floor,
        )
        if decision.passed:
            best = decision.passed[-1]
            run, is_larger = self._candidates[best], 0 < self._baseline_size < self._sizes[best]
            if is_larger and not decision.judgements[best].is_better:
                summary.reason += f" {run.name} is larger than the baseline, and not shown better."
            else:
                summary.recommendation = run.name
        elif decision.open is not None and (n := decision.judgements[decision.open].tasks_needed):
            summary.tasks_needed = n
        judged = zip(self._candidates, self._comparisons, decision.judgements, strict=True)
        for run, comparison, judgement in judged:
            summary.candidates.append(_against(baseline, run, comparison))
            summary.candidates[-1].MergeFrom(to_message(messages.Candidate, judgement))
        if self._noise and self._noise_comparison:
            summary.noise.CopyFrom(_against(baseline, self._noise, self._noise_comparison))
        _add_what_is_missing(summary)
        _warn_of_few_tokens(summary, self._candidates, baseline)
        return summary

    def _explain(self, decision: Decision) -> str:
        sentences = []
        judged = list(zip(self._candidates, self._comparisons, decision.judgements, strict=True))
        for run, comparison, judgement in judged:
            sentences.append(
                reasons.describe_standing(run.name, comparison, judgement, self._margin)
            )
        if decision.open is not None and (comparison := self._comparisons[decision.open]):
            judgement = decision.judgements[decision.open]
            sentences.append(reasons.describe_too_few(comparison, judgement, self._margin))
        floors = [each for _, each, judgement in judged if each and judgement.is_at_floor]
        sentences += map(reasons.describe_floor, floors[:1])
        passes = sum(each.standing is Standing.WITHIN_MARGIN for each in decision.judgements)
        if passes > len(decision.passed):
            sentences.append("A candidate is recommended only if every larger one has passed too.")
        return " ".join([*filter(None, sentences), reasons.describe_scope(self._baseline.started)])


def _list_sizes(runs: Sequence[RunRecord]) -> list[float]:
    """Counts the KV cache only if every run says how large its own is."""
    models = [run.started.model for run in runs]
    if all(model.kv_bytes_per_token for model in models):
        return list(map(_memory_bytes, models))
    return [model.weights_bytes for model in models]


def _memory_bytes(model: messages.ModelInfo) -> float:
    return model.weights_bytes + _CONTEXT_TOKENS * model.kv_bytes_per_token


def _described(run: RunRecord) -> messages.Candidate:
    model = run.started.model
    metrics: Mapping[str, object] = dict(run.summary.metrics)
    if run.looked_at and not run.is_finished:  # it was stopped in a later look
        metrics = estimate_metrics(read_results(run))
    described = to_message(messages.Candidate, name=run.name, metrics=metrics)
    described.model.CopyFrom(model)
    described.model.ClearField("chat_template")
    if model.kv_bytes_per_token:
        described.memory_bytes = _memory_bytes(model)
    if run.look.HasField("tokens_per_second"):
        described.tokens_per_second = run.look.tokens_per_second
    return described


def _against(
    baseline: RunRecord, run: RunRecord, comparison: Comparison | None
) -> messages.Candidate:
    if not comparison:
        return _described(run)
    metrics = {}
    if run.kind == Kind.CYCLE:
        results = read_results(baseline)
        by_task = {
            id_: {
                Modality.CODE: from_message(Divergence, each.writing),
                Modality.TEXT: from_message(Divergence, each.describing),
            }
            for id_, each in run.replayed.get(baseline.weights_id, {}).items()
        }
        metrics = divergence_metrics(by_task, results) | flip_metrics(results, read_results(run))
    differences = {name: each.difference for name, each in comparison.metrics.items()}
    candidate = to_message(
        messages.Candidate, metrics=metrics, differences=differences, loss=comparison.loss
    )
    candidate.MergeFrom(_described(run))
    return candidate


def _add_what_is_missing(summary: messages.SweepSummary) -> None:
    """Warns of figures that a reader of a sweep would look for in vain."""
    noise = summary.noise.metrics
    judged = [each for each in summary.candidates if each.HasField("loss")]
    lacking = [each.name for each in judged if "kl_divergence" not in each.metrics]
    if lacking and (noise or len(lacking) < len(judged)):
        summary.warnings.append(
            f"There is no divergence for {', '.join(lacking)}. It is measured in a sweep, between "
            "local models that have the same vocabulary and chat template."
        )
    if "kl_divergence" in noise and not noise["kl_divergence"].value:
        summary.ClearField("noise")
        summary.warnings.append("The noise is not known, since this model has no RoPE to round.")


def _warn_of_few_tokens(
    summary: messages.SweepSummary, candidates: Sequence[RunRecord], baseline: RunRecord
) -> None:
    replays = (run.replayed.get(baseline.weights_id, {}).values() for run in candidates)
    counts = (
        sum(len(each.writing.token_nats) + len(each.describing.token_nats) for each in of_run)
        for of_run in replays
    )
    if 0 < (tokens := max(counts)) < _TOKENS_FOR_PERCENTILES:
        summary.warnings.append(
            f"The divergence rests on only {tokens} tokens, so its high percentiles are too low."
        )
