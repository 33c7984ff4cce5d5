"""Converts RTCE's types to messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from driftloop import messages
from driftloop_server.experiments.rtce.items import Item
from driftloop_server.experiments.rtce.questions import json_of
from driftloop_server.experiments.rtce.scores import Trial, breakdowns_of, headline_of
from driftloop_server.experiments.rtce.trials import Attempt, Design, Generation
from driftloop_server.experiments.usage import MANY_TRUNCATED, Tally
from driftloop_server.rpc import to_proto
from driftloop_server.runs.run import FORMAT_VERSION


def started(design: Design, model: messages.ModelInfo) -> messages.Event:
    rule = design.items[0].rule
    inversion = messages.InversionDesign(
        rule=to_proto.plain(rule),
        tasks=design.tasks,
        samples=design.samples,
        rounds=design.rounds,
        **vars(design.questions),
        item_count=len(design.items),
        attempt_count=design.attempt_count,
        prompts_sha256=design.questions.sha256(rule),
    )
    message = messages.Started(
        format_version=FORMAT_VERSION,
        version=to_proto.VERSION,
        model=model,
        sampling=to_proto.plain(design.sampling),
        inversion=inversion,
    )
    return messages.Event(started=message)


def event(happened: Item | Attempt) -> messages.Event:
    if isinstance(happened, Item):
        item = messages.Item(
            id=happened.id,
            codec=happened.codec,
            family=happened.family,
            input=happened.text,
            encoding=json_of(happened.encoding),
            invertible=happened.invertible,
        )
        return messages.Event(item=item)
    attempt = messages.Attempt(
        item_id=happened.item.id,
        task=happened.task,
        sample=happened.sample,
        round=happened.round,
        passed=happened.verdict.passed,
        status=to_proto.plain(happened.verdict.status),
        generation=_generation(happened.generation),
        critique=_generation(happened.critique),
        truncated=bool(happened.generation and happened.generation.reply.truncated),
    )
    return messages.Event(attempt=attempt)


def summary(
    design: Design, trials: Sequence[Trial], withheld: Mapping[str, str], tally: Tally
) -> messages.Event:
    reason = "its released float does not decode to its text"
    aside = dict(sorted(withheld.items()))
    aside |= {item.id: reason for item in design.items if not item.is_asked}
    is_much_truncated = tally.usage.truncated_requests >= MANY_TRUNCATED * tally.usage.requests
    message = messages.Summary(
        **scores(trials),
        task_count=len(design.items) - len(aside),
        **to_proto.set_aside(aside),
        error_total=len(withheld),
        **to_proto.totals(tally),
        warnings=tally.warnings(is_much_truncated=is_much_truncated),
    )
    return messages.Event(summary=message)


def scores(trials: Sequence[Trial]) -> dict[str, Any]:
    breakdowns = breakdowns_of(trials)
    fields: dict[str, Any] = {"metrics": headline_of(breakdowns), "breakdowns": breakdowns}
    return {name: to_proto.plain(value) for name, value in fields.items()}


def _generation(made: Generation | None) -> messages.Generation | None:
    return to_proto.generation(made.prompt, made.reply) if made else None
