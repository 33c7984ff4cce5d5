"""Gives each event of a stream the key and the digest by which a client resumes that stream."""

import hashlib
import json
from collections import Counter
from typing import Any

from driftloop import messages
from driftloop_server.runs.places import locate

# A token is part of its step, and a replay must end a chain as it ended before.
_KEYED_AS = {"token": "step", "chain_error": "chain_finished"}


class EventIds:
    """One of these serves one stream, since some events are known only by their order."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, int, int]]()
        self._started_runs: set[int] = set()

    def stamp(self, event: messages.Event | messages.CheckResponse) -> None:
        """A sweep or a verdict has already put its run and its look into the id."""
        kind, run, look = str(event.WhichOneof("event")), event.id.run, event.id.look
        self._counts[kind, run, look] += 1
        if kind == "started":
            self._started_runs.add(run)
        place = locate(event) if isinstance(event, messages.Event) else None
        _, *where = place or (kind, look, self._counts[kind, run, look])
        is_late = run in self._started_runs  # a pilot's answers come both before and after
        event.id.key = json.dumps([_KEYED_AS.get(kind, kind), *where, run, is_late])
        if kind != "token":
            content = json.dumps(_content(kind, getattr(event, kind)))
            event.id.digest = hashlib.sha256(content.encode()).hexdigest()[:16]


def _content(kind: str, body: Any) -> list[object]:
    """Returns what a replay of the event must repeat.

    That leaves out what may rightly differ, such as whether a reply came from the cache.
    """
    match kind:
        case "started" | "pilot_started" if isinstance(body, messages.Started):
            models = [
                (m.alias, m.weights_sha256, m.adapter_sha256, m.build, m.endpoint_model)
                for m in (body.model, body.describer, body.writer)
            ]
            limits = body.sandbox.kind, body.sandbox.cpu_seconds, body.sandbox.memory_mib
            return [body.version, models, body.encoder.weights_sha256, limits, body.tasks_sha256]
        case "task":
            return [bool(body.set_aside_reason)]
        case "step":
            return [body.content, body.status]
        case "chain_finished":
            return [*body.passed, *body.code_similarity]
        case "chain_error":
            return ["error"]
        case "prediction":
            return [body.status, body.value]
        case "attempt":
            return [body.generation.reply]
        case "probed":
            return [*body.outputs_given_text, *body.outputs_given_code, *body.codes_given_text]
        case "transplanted":
            return [body.picked_layer, *body.donors[0].log_probabilities]
        case "result":
            return [body.passed]
    return []
