"""CompareRuns: two run files, checked for a like design, and then compared."""

from dataclasses import MISSING, fields

from driftloop import messages
from driftloop_server.cycle.comparison import BY_ENCODER, DEFAULT_MARGIN, compare
from driftloop_server.cycle.scoring import Chain
from driftloop_server.errors import NotComparableError
from driftloop_server.records import located
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.recordings import chain_id
from driftloop_server.runs.differences import differences
from driftloop_server.runs.reader import Run, read_run

_SCORES = [f.name for f in fields(Chain) if f.default is MISSING and f.name != "id"]


def compared(request: messages.CompareRunsRequest) -> messages.CompareRunsResponse:
    first, second = (
        read_run(from_proto.file(file), with_steps=False)
        for file in (request.first, request.second)
    )
    if named := differences(first, second):
        raise NotComparableError(f"the runs cannot be compared: {named}")
    one, other = first.started, second.started
    unlike = frozenset[str]()
    if one.encoder.weights_sha256 != other.encoder.weights_sha256:
        unlike |= BY_ENCODER
    if one.entailer.weights_sha256 != other.entailer.weights_sha256:
        unlike |= {"entailment"}
    comparison = compare(
        _chains(first),
        _chains(second),
        metric=request.metric,
        margin=from_proto.given(request, "margin", DEFAULT_MARGIN),
        unlike=unlike,
        same_weights=bool(one.model.weights_sha256) and _weights(one) == _weights(other),
    )
    return messages.CompareRunsResponse(**to_proto.plain(comparison))


def _weights(started: messages.Started) -> list[tuple[str, str]]:
    return [(own.weights_sha256, own.adapter_sha256) for own in (started.model, started.describer)]


def _chains(run: Run) -> list[Chain]:
    with located(run.name):
        return [
            Chain(id=chain_id(chain), **{name: getattr(chain, name) for name in _SCORES})
            for chain in run.chains.values()
        ]
