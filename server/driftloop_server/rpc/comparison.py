"""CompareRuns: two run files, checked for a like design, and then compared."""

from dataclasses import MISSING, fields, replace
from typing import Any

from driftloop import messages
from driftloop_server.cycle import comparison as cycles
from driftloop_server.cycle.scoring import Chain
from driftloop_server.errors import NotComparableError
from driftloop_server.inversion import comparison as inversions
from driftloop_server.metrics.difference import DEFAULT_MARGIN
from driftloop_server.records import located
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.inversion_requests import trials_of
from driftloop_server.rpc.recordings import chain_id
from driftloop_server.runs.differences import differences
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run
from driftloop_server.wording import FINISH_IT

_MAX_FLIPS = 10_000  # keeps the response within 4 MiB
_SCORES = [f.name for f in fields(Chain) if f.default is MISSING and f.name != "id"]


def compared(request: messages.CompareRunsRequest) -> messages.CompareRunsResponse:
    first, second = (
        read_run(from_proto.file(file), with_steps=False)
        for file in (request.first, request.second)
    )
    for run in (first, second):
        if run.summary.partial:
            raise NotComparableError(f"{run.name} is from a run that did not finish. {FINISH_IT}")
    if Kind.PROBE in (first.kind, second.kind):
        raise NotComparableError("probe runs are not compared. A report shows several")
    if named := differences(first, second):
        raise NotComparableError(f"the runs cannot be compared: {named}")
    one, other = first.started, second.started
    options: dict[str, Any] = {
        "metric": request.metric,
        "margin": from_proto.given(request, "margin", DEFAULT_MARGIN),
        "same_weights": bool(one.model.weights_sha256) and _weights(one) == _weights(other),
    }
    if first.kind is Kind.RTCE:
        comparison = inversions.compare(trials_of(first), trials_of(second), **options)
    else:
        unlike = _unlike(one, other)
        comparison = cycles.compare(_chains(first), _chains(second), unlike=unlike, **options)
    listed = replace(comparison, flipped=comparison.flipped[:_MAX_FLIPS])
    return messages.CompareRunsResponse(
        **to_proto.plain(listed), flipped_total=len(comparison.flipped)
    )


def _unlike(one: messages.Started, other: messages.Started) -> frozenset[str]:
    unlike = frozenset[str]()
    if one.encoder.weights_sha256 != other.encoder.weights_sha256:
        unlike |= cycles.BY_ENCODER
    if one.entailer.weights_sha256 != other.entailer.weights_sha256:
        unlike |= {"entailment"}
    return unlike


def _weights(started: messages.Started) -> list[tuple[str, str]]:
    return [(own.weights_sha256, own.adapter_sha256) for own in (started.model, started.describer)]


def _chains(run: Run) -> list[Chain]:
    with located(run.name):
        return [
            Chain(id=chain_id(chain), **{name: getattr(chain, name) for name in _SCORES})
            for chain in run.chains.values()
        ]
