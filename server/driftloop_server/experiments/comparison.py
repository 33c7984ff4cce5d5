"""Compares two runs, once it has checked that they share a design."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from driftloop import messages
from driftloop_server.core.errors import NotComparableError
from driftloop_server.core.files import File
from driftloop_server.core.records import located
from driftloop_server.core.words import FINISH_IT, chain_errors, counted
from driftloop_server.experiments import requests
from driftloop_server.experiments.cycle import comparison as cycles
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.rtce import comparison as rtce
from driftloop_server.runs.conversion import enum_member, from_message, to_message
from driftloop_server.runs.differences import differences
from driftloop_server.runs.ids import QuestionId
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.stats.difference import DEFAULT_MARGIN, Comparison
from driftloop_server.tasks.origin import task_operations

_MAX_FLIPS = 10_000  # keeps the response within 4 MiB
_TWO_SANDBOXES = (
    "The runs used different sandboxes, which judge a few programs differently. `driftloop score "
    "--sandbox` scores a run again in the other."
)


def compare_files(
    request: messages.CompareRunsRequest, *files: File
) -> messages.CompareRunsResponse:
    first, second = (read_run(file, with_steps=False) for file in files)
    margin = requests.given(request, "margin", DEFAULT_MARGIN)
    comparison = compare_runs(first, second, request.metric, margin)
    return to_message(
        messages.CompareRunsResponse,
        comparison,
        flipped=comparison.flipped[:_MAX_FLIPS],
        flipped_total=len(comparison.flipped),
        warnings=list_warnings([first, second]),
    )


def compare_runs(
    first: RunRecord, second: RunRecord, metric: str, margin: float, candidates: int = 1
) -> Comparison:
    """Compares two runs. The second is one of so many `candidates`."""
    for run in (first, second):
        if run.summary.partial:
            raise NotComparableError(f"{run.name} is from a run that did not finish. {FINISH_IT}")
        if run.kind not in (Kind.CYCLE, Kind.RTCE):
            raise NotComparableError(
                f"{run.kind[:80]} runs are not compared. A report shows several"
            )
    if named := differences(first, second):
        raise NotComparableError(f"the runs cannot be compared: {named}")
    one, other = first.started, second.started
    options: dict[str, Any] = {
        "metric": metric,
        "margin": margin,
        "same_weights": bool(one.model.weights_sha256) and _weights(one) == _weights(other),
        "candidates": candidates,
    }
    if first.kind == Kind.RTCE:
        return rtce.compare(rtce.read_trials(first), rtce.read_trials(second), **options)
    options["unlike_scorers"] = _unlike_scorers(one, other)
    return cycles.compare(read_results(first), read_results(second), **options)


def list_warnings(runs: Sequence[RunRecord]) -> list[str]:
    found = [f"{run.name}: {warning}" for run in runs for warning in _warnings(run)]
    if len({run.started.sandbox.kind for run in runs}) > 1:
        found.append(_TWO_SANDBOXES)
    return found


def _warnings(run: RunRecord) -> list[str]:
    found = list(run.summary.warnings)
    if run.errors:
        found.append(chain_errors(len(run.errors)))
    cycles = [chain for chain in run.chains.values() if chain.route == messages.ROUTE_CYCLE]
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


def _weights(started: messages.Started) -> list[tuple[str, str]]:
    return [
        (model.weights_sha256, model.adapter_sha256) for model in (started.model, started.describer)
    ]


def read_results(run: RunRecord) -> dict[str, TaskResult]:
    chains = defaultdict[str, list[Chain]](list)
    statuses = defaultdict[str, dict[QuestionId, Status]](dict)
    with located(run.name):
        for chain in run.chains.values():
            chains[chain.task_id].append(from_message(Chain, chain))
        for key, status in run.statuses.items():
            statuses[key.task_id][key] = enum_member(Status, messages.Status, status)
    return {
        id_: TaskResult(
            chains[id_], statuses[id_], task_operations(id_, tuple(checked.task.features))
        )
        for id_, checked in run.tasks.items()
        if id_ not in run.set_aside
    }
