"""Implements CompareRuns, which checks that two run files share a design and then compares them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftloop import messages
from driftloop_server.core.errors import NotComparableError
from driftloop_server.core.files import File
from driftloop_server.core.records import located
from driftloop_server.experiments.cycle import comparison as cycles
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.cycle.wording import errors_of
from driftloop_server.experiments.rtce import comparison as inversions
from driftloop_server.experiments.wording import FINISH_IT, counted
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.chain_messages import chain_of
from driftloop_server.rpc.inversion_requests import trials_of
from driftloop_server.rpc.prediction_messages import status_of
from driftloop_server.runs.differences import differences
from driftloop_server.runs.ids import QuestionId
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run
from driftloop_server.stats.difference import DEFAULT_MARGIN, Comparison
from driftloop_server.tasks.origin import operations_of

_MAX_FLIPS = 10_000  # keeps the response within 4 MiB
_TWO_SANDBOXES = (
    "The runs used different sandboxes, which judge a few programs differently. `driftloop score "
    "--sandbox` scores a run again in the other."
)


def compared(request: messages.CompareRunsRequest, *files: File) -> messages.CompareRunsResponse:
    first, second = (read_run(file, with_steps=False) for file in files)
    margin = from_proto.given(request, "margin", DEFAULT_MARGIN)
    comparison = comparison_of(first, second, request.metric, margin)
    fields = to_proto.plain(replace(comparison, flipped=comparison.flipped[:_MAX_FLIPS]))
    del fields["judgement"], fields["failed_guard"], fields["floor"]
    return messages.CompareRunsResponse(
        **fields,
        flipped_total=len(comparison.flipped),
        warnings=warnings_of([first, second]),
    )


def comparison_of(
    first: Run, second: Run, metric: str, margin: float, candidates: int = 1
) -> Comparison:
    """Compares two runs. The second is one of so many `candidates`."""
    for run in (first, second):
        if run.summary.partial:
            raise NotComparableError(f"{run.name} is from a run that did not finish. {FINISH_IT}")
    if Kind.PROBE in (first.kind, second.kind):
        raise NotComparableError("probe runs are not compared. A report shows several")
    if named := differences(first, second):
        raise NotComparableError(f"the runs cannot be compared: {named}")
    one, other = first.started, second.started
    options: dict[str, Any] = {
        "metric": metric,
        "margin": margin,
        "same_weights": bool(one.model.weights_sha256) and _weights(one) == _weights(other),
        "candidates": candidates,
    }
    if first.kind is Kind.RTCE:
        return inversions.compare(trials_of(first), trials_of(second), **options)
    options["unlike_scorers"] = _unlike_scorers(one, other)
    return cycles.compare(results_of(first), results_of(second), **options)


def warnings_of(runs: Sequence[Run]) -> list[str]:
    kinds = {run.started.sandbox.kind or "kernel" for run in runs}
    return [each for run in runs for each in _warnings_of(run)] + [_TWO_SANDBOXES] * (
        len(kinds) > 1
    )


def _warnings_of(run: Run) -> list[str]:
    unjudged = sum(not run.tasks[id_].set_aside_reason for id_ in run.set_aside)
    left_out = f"{counted(unjudged, 'task')} left out, as the sandbox could not judge a program."
    cycles = [chain for chain in run.chains.values() if chain.route == messages.ROUTE_CYCLE]
    copies = sum(chain.first_copy > 0 for chain in cycles)
    copied = (
        f"{copies} of {len(cycles)} chains have a description that copies the code. Here each "
        "counts as lost from that step on."
    )
    found = [
        *run.summary.warnings,
        *[errors_of(len(run.errors))] * bool(run.errors),
        *[copied] * bool(copies),
        *[left_out] * bool(unjudged),
    ]
    return [f"{run.name}: {warning}" for warning in found]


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


def results_of(run: Run) -> dict[str, TaskResult]:
    chains = defaultdict[str, list[Chain]](list)
    statuses = defaultdict[str, dict[QuestionId, Status]](dict)
    with located(run.name):
        for chain in run.chains.values():
            chains[chain.task_id].append(chain_of(chain))
        for key, status in run.statuses.items():
            statuses[key.task_id][key] = status_of(status)
    return {
        id_: TaskResult(
            chains[id_], statuses[id_], operations_of(id_, tuple(checked.task.features))
        )
        for id_, checked in run.tasks.items()
        if id_ not in run.set_aside
    }
