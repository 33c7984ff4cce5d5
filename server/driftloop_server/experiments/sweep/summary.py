"""Judges several finished runs against the first, for a sweep, `compare` and the report."""

from collections.abc import Sequence

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.traces import Divergence
from driftloop_server.experiments.comparison import compare_runs, list_warnings, read_results
from driftloop_server.experiments.sweep.metrics import divergence_metrics, flip_metrics
from driftloop_server.experiments.sweep.recommendation import Candidate, recommend
from driftloop_server.runs.conversion import from_message, to_message
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.stats.difference import DEFAULT_MARGIN, Comparison


def sweep_summary(
    runs: Sequence[RunRecord], metric: str = "", margin: float | None = None
) -> messages.SweepSummary:
    """Raises NotComparableError unless all runs are finished and share a design."""
    if len(runs) < 2:
        raise BadRequestError("a comparison needs two runs or more")
    require_within("compared_runs", len(runs), "the number of runs")
    (baseline, *others), margin = runs, DEFAULT_MARGIN if margin is None else margin
    noise = next((run for run in others if run.is_noise_for(baseline) and others[1:]), None)
    others = [run for run in others if run is not noise]
    comparisons = [compare_runs(baseline, run, metric, margin, len(others)) for run in others]
    found = recommend(
        [
            Candidate(run.name, run.started.model.weights_bytes, comparison)
            for run, comparison in zip(others, comparisons, strict=True)
        ]
    )
    summary = messages.SweepSummary(
        baseline=_described(baseline),
        recommendation=found.name,
        reason=found.reason,
        tasks_needed=found.tasks_needed,
        metric=comparisons[0].metric,
        margin=margin,
        warnings=list_warnings([baseline, *others]),
    )
    for run, comparison, judgement in zip(others, comparisons, found.judgements, strict=True):
        summary.candidates.append(_against(baseline, run, comparison))
        summary.candidates[-1].MergeFrom(to_message(messages.Candidate, judgement))
    if noise:
        comparison = compare_runs(baseline, noise, metric, margin)
        summary.noise.CopyFrom(_against(baseline, noise, comparison))
        summary.noise.loss.CopyFrom(to_message(messages.Estimate, comparison.judgement.loss))
    _add_what_is_missing(summary)
    return summary


def _described(run: RunRecord) -> messages.Candidate:
    described = messages.Candidate(
        name=run.name, model=run.started.model, metrics=run.summary.metrics
    )
    described.model.ClearField("chat_template")
    return described


def _against(baseline: RunRecord, run: RunRecord, comparison: Comparison) -> messages.Candidate:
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
    candidate = to_message(messages.Candidate, metrics=metrics, differences=differences)
    candidate.MergeFrom(_described(run))
    return candidate


def _add_what_is_missing(summary: messages.SweepSummary) -> None:
    """Warns of figures that a reader of a sweep would look for in vain."""
    noise = summary.noise.metrics
    lacking = [each.name for each in summary.candidates if "kl_divergence" not in each.metrics]
    if lacking and (noise or len(lacking) < len(summary.candidates)):
        summary.warnings.append(
            f"There is no divergence for {', '.join(lacking)}. It is measured in a sweep, between "
            "local models that have the same vocabulary and chat template."
        )
    if "kl_divergence" in noise and not noise["kl_divergence"].value:
        summary.ClearField("noise")
        summary.warnings.append("The noise is not known, since this model has no RoPE to round.")
