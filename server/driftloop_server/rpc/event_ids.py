"""Gives each event of a stream the key and the digest by which a client resumes that stream."""

import hashlib
import json
from collections import Counter
from typing import Any

from driftloop import messages


class EventIds:
    """One of these serves one stream, since some events are known only by their order."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def stamp(self, event: messages.Event | messages.CheckResponse) -> None:
        kind = str(event.WhichOneof("event"))
        body = getattr(event, kind)
        if kind == "token":
            event.id.key = json.dumps(["step", *_chain(body), body.index])
            return
        kind = kind.replace("chain_error", "chain_finished")  # a replay must end the chain alike
        self._counts[kind] += 1
        place, content = _place_and_content(body)
        if kind == "pilot_answer":  # it may come both before and after `started`
            place, content = [*place, self._counts["started"]], []
        later_run = [self._counts["started"]] * (self._counts["started"] > 1)  # of a sweep
        event.id.key = json.dumps([kind, *(place or [self._counts[kind]]), *later_run])
        event.id.digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _place_and_content(body: Any) -> tuple[list[object], list[object]]:
    """Returns an event's place, unless its order says that, and what a replay must repeat.

    The content leaves out what may rightly differ, such as whether a reply came from the cache.
    """
    match body:
        case messages.Started():
            models = [
                (m.alias, m.weights_sha256, m.adapter_sha256, m.build, m.endpoint_model)
                for m in (body.model, body.describer)
            ]
            limits = body.sandbox.kind, body.sandbox.cpu_seconds, body.sandbox.memory_mib
            return [], [
                body.version,
                models,
                body.encoder.weights_sha256,
                limits,
                body.tasks_sha256,
            ]
        case messages.TaskChecked():
            return [body.task.id], [bool(body.set_aside_reason)]
        case messages.Step():
            return [*_chain(body), body.index], [body.content, body.status]
        case messages.ChainFinished():
            return _chain(body), [*body.passed, *body.code_similarity]
        case messages.ChainError():
            return _chain(body), ["error"]
        case messages.Prediction():
            return [body.task_id, body.test, body.source, body.repeat], [body.status, body.value]
        case messages.Attempt():
            return [body.item_id, body.task, body.sample, body.round], [body.generation.reply]
        case messages.Probed():
            return [], [*body.outputs_given_text, *body.outputs_given_code, *body.codes_given_text]
        case messages.Replayed():
            return [body.task_id], []
        case messages.CheckResult():
            return [], [body.passed]
    return [], []


def _chain(body: Any) -> list[object]:
    return [body.task_id, body.start, body.repeat, body.route]
