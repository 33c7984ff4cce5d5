"""Fills in what older run files lack, so that no other code needs to know of them."""

import json
from contextlib import suppress

from driftloop import messages
from driftloop_server.core.backend import Sampling
from driftloop_server.core.secrets import redacted_json
from driftloop_server.runs.run import Kind


def upgrade(event: messages.Event) -> None:
    """Changes an event of any released version into what this version would have recorded."""
    match event.WhichOneof("event"):
        case "started":
            _upgrade_started(event.started)
        case "step":
            _mark_truncated(event.step, event.step.status == messages.STATUS_TRUNCATED)
        case "attempt":
            _mark_truncated(event.attempt, event.attempt.truncated)


def _upgrade_started(started: messages.Started) -> None:
    if not started.experiment:
        started.experiment = Kind.CYCLE
        if started.HasField("inversion"):
            started.experiment = Kind.RTCE
        elif started.HasField("probe"):
            started.experiment = Kind.PROBE
    if started.HasField("sandbox") and not started.sandbox.kind:
        started.sandbox.kind = "kernel"
    if started.HasField("sampling") and not started.sampling.thinking:
        is_direct = started.inversion.direct
        started.sampling.thinking = messages.THINKING_OFF if is_direct else messages.THINKING_AUTO
        started.sampling.max_thinking_tokens = Sampling.max_thinking_tokens
    for model in (started.model, started.describer):
        with suppress(ValueError, RecursionError):  # most models have no fields
            model.endpoint_fields = redacted_json(json.loads(model.endpoint_fields))


def _mark_truncated(body: messages.Step | messages.Attempt, is_truncated: bool) -> None:
    if body.HasField("generation") and not body.generation.HasField("truncated"):
        body.generation.truncated = is_truncated
