"""Compares two runs, once it has checked that they share a design."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.enum_names import find_member
from driftloop_server.core.errors import NotComparableError
from driftloop_server.core.files import File
from driftloop_server.core.records import located
from driftloop_server.core.words import FINISH_IT, chain_errors, counted
from driftloop_server.experiments import reasons, requests
from driftloop_server.experiments.cycle import comparison as cycles
from driftloop_server.experiments.cycle.experiment import read_prompts
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.rtce import comparison as rtce
from driftloop_server.runs.conversion import enum_member, from_message, to_message
from driftloop_server.runs.differences import differences
from driftloop_server.runs.ids import Modality, QuestionId
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.runs.settings import Vary
from driftloop_server.stats.difference import Comparison
from driftloop_server.stats.rule import DEFAULT_MARGIN, Standing, judge, require_margin
from driftloop_server.tasks.origin import task_operations

_MAX_FLIPS = 10_000  # keeps the response within 4 MiB
_TWO_SANDBOXES = (
    "The runs used different sandboxes, which judge a few programs differently. `driftloop score "
    "--sandbox` scores a run again in the other."
)
_OUTCOMES = {
    Standing.WITHIN_MARGIN: messages.OUTCOME_EQUIVALENT,
    Standing.WORSE: messages.OUTCOME_WORSE,
    Standing.UNDECIDED: messages.OUTCOME_INCONCLUSIVE,
}


def compare_files(
    request: messages.CompareRunsRequest, *files: File
) -> messages.CompareRunsResponse:
    margin, vary = requests.given(request, "margin", DEFAULT_MARGIN), read_vary(request.vary)
    require_margin(margin)
    first, second = (read_run(file, with_steps=False) for file in files)
    comparison = compare_runs(first, second, request.metric, vary)
    judgement = judge(comparison.evidence, margin)
    sentences = [
        reasons.describe_change(comparison, comparison.metric),
        reasons.describe_standing(second.name, comparison, judgement, margin),
        reasons.describe_too_few(comparison, judgement, margin),
        reasons.describe_floor(comparison) if judgement.is_at_floor else "",
        reasons.describe_scope(first.started),
    ]
    return to_message(
        messages.CompareRunsResponse,
        comparison,
        judgement,
        outcome=messages.OUTCOME_BETTER if judgement.is_better else _OUTCOMES[judgement.standing],
        reason=" ".join(filter(None, sentences)),
        margin=margin,
        flipped=comparison.flipped[:_MAX_FLIPS],
        flipped_total=len(comparison.flipped),
        warnings=list_warnings([first, second]),
    )


def read_vary(name: str) -> Vary | None:
    return find_member(Vary, name, "setting to vary") if name else None


def compare_runs(
    first: RunRecord, second: RunRecord, metric: str, vary: Vary | None = None
) -> Comparison:
    """A sweep's runs are compared on the looks that both have finished."""
    for run in (first, second):
        if not (run.is_finished or run.looked_at):
            raise NotComparableError(f"{run.name} is from a run that did not finish. {FINISH_IT}")
        if run.kind not in (Kind.CYCLE, Kind.RTCE):
            raise NotComparableError(
                f"{run.kind[:80]} runs are not compared. A report shows several"
            )
    if vary is Vary.BACKEND:
        first, second = _without_prefills(first), _without_prefills(second)
    if named := differences(first, second, vary):
        raise NotComparableError(f"the runs cannot be compared: {named}")
    one, other = first.started, second.started
    if first.kind == Kind.RTCE:
        comparison = rtce.compare(rtce.read_trials(first), rtce.read_trials(second), metric)
    else:
        results = read_results(first), read_results(second)
        comparison = cycles.compare(*results, metric, _unlike_scorers(one, other))
    has_same_weights = bool(one.model.weights_sha256) and _weights(one) == _weights(other)
    evidence = replace(
        comparison.evidence,
        looks=max(1, len(one.looks), len(other.looks)),
        is_same_model=has_same_weights and not vary,
    )
    return replace(comparison, evidence=evidence)


def _without_prefills(run: RunRecord) -> RunRecord:
    """Returns the run with its prompts as an endpoint gets them, which cannot continue a reply."""
    started = messages.Started()
    started.CopyFrom(run.started)
    prompts = read_prompts(started.prompts, requests.language(started.language, "`language`").name)
    asking = prompts.asking_for_prefill(list(Modality), keep=False)
    started.prompts.CopyFrom(to_message(messages.Prompts, asking))
    return replace(run, started=started)


def list_warnings(runs: Sequence[RunRecord]) -> list[str]:
    found = [f"{run.name}: {warning}" for run in runs for warning in _warnings(run)]
    if len({run.started.sandbox.kind for run in runs} - {""}) > 1:
        found.append(_TWO_SANDBOXES)
    return found


def _warnings(run: RunRecord) -> list[str]:
    found = list(run.summary.warnings)
    if run.errors:
        found.append(chain_errors(len(run.errors)))
    cycles = [chain for key, chain in run.chains.items() if key.route.is_a_cycle]
    if copies := sum(chain.first_copy > 0 for chain in cycles):
        found.append(
            f"{copies} of {len(cycles)} chains have a description that copies the code. Here each "
            "counts as lost from that step on."
        )
    if unjudged := sum(not run.tasks[id_].set_aside_reason for id_ in run.set_aside):
        tasks = counted(unjudged, "task")
        found.append(f"{tasks} left out, as the sandbox could not judge a program.")
    return found


def _unlike_scorers(one: messages.Started, other: messages.Started) -> list[str]:
    return [
        scorer
        for scorer in ("encoder", "entailer")
        if getattr(one, scorer).weights_sha256 != getattr(other, scorer).weights_sha256
    ]


def _weights(started: messages.Started) -> list[tuple[str, ...]]:
    models = started.model, started.describer
    return [
        (each.weights_sha256, each.adapter_sha256, each.kv_cache, each.chat_template)
        for each in models
    ]


def read_results(run: RunRecord) -> dict[str, TaskResult]:
    chains = defaultdict[str, list[Chain]](list)
    statuses = defaultdict[str, dict[QuestionId, Status]](dict)
    with located(run.name):
        for chain in run.chains.values():
            chains[chain.task_id].append(from_message(Chain, chain))
        for key, status in run.statuses.items():
            statuses[key.task_id][key] = enum_member(Status, messages.Status, status)
    left_out = run.set_aside | run.unjudged
    return {
        id_: TaskResult(
            chains[id_], statuses[id_], task_operations(id_, tuple(run.tasks[id_].task.features))
        )
        for id_ in run.comparable_tasks
        if id_ not in left_out
    }
