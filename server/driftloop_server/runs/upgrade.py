"""Fills in what older run files lack, so that no other code needs to know of them."""

import json
from contextlib import suppress

from driftloop import messages
from driftloop_server.core.backend import Sampling
from driftloop_server.core.secrets import redacted_json
from driftloop_server.runs.run import Kind

_FINDINGS = {
    messages.FINDING_SUPPORTS: "supports",
    messages.FINDING_CONTRADICTS: "contradicts",
    messages.FINDING_INCONCLUSIVE: "inconclusive",
}


def upgrade(event: messages.Event, started: messages.Started) -> None:
    """Changes an event of any released version into what this version would have recorded.

    `started` is that of the event's run, and empty until that has been read.
    """
    match event.WhichOneof("event"):
        case "started":
            _upgrade_started(event.started)
        case "summary" if started.experiment == Kind.CYCLE and not event.summary.partial:
            _withdraw_verdict(event.summary.verdict, has_questions=started.questions)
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
    if started.HasField("sampling") and not started.sampling.HasField("repeat_penalty"):
        started.sampling.MergeFrom(messages.Sampling(top_k=0, min_p=0, repeat_penalty=1))
    for model in (started.model, started.describer):
        with suppress(ValueError, RecursionError):  # most models have no fields
            model.endpoint_fields = redacted_json(json.loads(model.endpoint_fields))


def _withdraw_verdict(verdict: messages.Verdict, *, has_questions: bool) -> None:
    """Takes back a finding of an earlier rule. Only the present one gives a bound."""
    if has_questions:
        is_decided = verdict.finding != messages.FINDING_INCONCLUSIVE
        is_outdated = is_decided and not verdict.HasField("lead_at_most")
        advice = "`driftloop score` applies the present rule to its answers."
    else:
        is_outdated = "--questions" not in verdict.reason
        advice = "For a verdict, run the study with --questions or --controls."
    if is_outdated and (finding := _FINDINGS.get(verdict.finding)):
        said = f"{verdict.reason} {verdict.diagnosis_reason}".strip()
        reason = f'The file says "{finding}", by an earlier rule that could be fooled: {said} '
        verdict.CopyFrom(
            messages.Verdict(finding=messages.FINDING_INCONCLUSIVE, reason=reason + advice)
        )


def _mark_truncated(body: messages.Step | messages.Attempt, is_truncated: bool) -> None:
    if body.HasField("generation") and not body.generation.HasField("truncated"):
        body.generation.truncated = is_truncated
