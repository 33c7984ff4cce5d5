"""Converts steps and finished chains to their messages and back, without losing anything."""

from dataclasses import fields, replace

from driftloop import messages
from driftloop_server.core.language import Unusable
from driftloop_server.experiments.cycle.chain import ChainError, Orbit, Step
from driftloop_server.experiments.cycle.scoring import Chain, Loss, ScoredStep
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.to_proto import plain
from driftloop_server.runs.chains import chain_id
from driftloop_server.runs.ids import Modality

_SERIES = [
    field.name
    for field in fields(Chain)
    if field.name not in ("id", "first_copy", "losses", "orbit", "failure")
]


def step_message(scored: ScoredStep) -> messages.Step:
    step, score, run = scored.step, scored.score, scored.execution
    return messages.Step(
        **plain(scored.chain),
        index=step.index,
        cycle=step.cycle,
        modality=plain(step.modality),
        content=step.content,
        status=plain(run.status if run else step.failure) or messages.STATUS_DESCRIBED,
        similarity=score.similarity,
        execution=to_proto.execution(run) if run else None,
        generation=to_proto.generation(step.prompt, step.reply)
        if step.prompt and step.reply
        else None,
        tree_similarity=score.tree_similarity,
        copying=score.copying,
        entailment=plain(score.entailment),
        language=scored.language,
    )


def step_of(message: messages.Step) -> Step:
    """Reads what the model wrote. The scores are left out, since they are computed again."""
    modality = from_proto.member(Modality, message.modality, "a step's modality")
    step = Step(message.index, modality, message.content)
    if not message.content and message.status != messages.STATUS_DESCRIBED:
        step = replace(step, failure=_failure(message.status, "an empty step's status"))
    if not message.HasField("generation"):
        return step
    made = message.generation
    reply = from_proto.reply(made, truncated=step.failure is Unusable.TRUNCATED)
    return replace(step, prompt=from_proto.prompt(made.prompt), reply=reply)


def chain_message(chain: Chain) -> messages.ChainFinished:
    scores = plain(chain)
    place = scores.pop("id")
    return messages.ChainFinished(**place, **scores)


def error_message(error: ChainError) -> messages.ChainError:
    return messages.ChainError(
        **plain(error.id),
        reason=to_proto.one_line(error.reason),
        sets_task_aside=error.sets_task_aside,
        unused_tokens=error.unused_tokens,
    )


def chain_of(message: messages.ChainFinished) -> Chain:
    orbit, has_failed = message.orbit, message.HasField("failure")
    return Chain(
        id=chain_id(message),
        **{name: list(getattr(message, name)) for name in _SERIES},
        first_copy=message.first_copy,
        losses=[Loss(loss.facet, loss.cycle, loss.index, loss.test) for loss in message.losses],
        orbit=Orbit(orbit.first_cycle, orbit.period) if message.HasField("orbit") else None,
        failure=_failure(message.failure, "a chain's failure") if has_failed else None,
    )


def _failure(status: int, field: str) -> Unusable:
    return from_proto.member(Unusable, status, field, "status")
