"""Says where in its run an event belongs, which is how a resumed run or stream recognises it."""

from operator import attrgetter
from typing import Any

from driftloop import messages

Place = tuple[Any, ...]

_CHAIN = "task_id", "start", "repeat", "route"
_QUESTION = "task_id", "test", "source", "repeat"
# A kind of event that is not here comes once in a run.
_FIELDS = {
    "task": ("task.id",),
    "step": (*_CHAIN, "index"),
    "token": (*_CHAIN, "index"),
    "chain_finished": _CHAIN,
    "chain_error": _CHAIN,
    "prediction": _QUESTION,
    "pilot_answer": _QUESTION,
    "replayed": ("task_id", "baseline_sha256"),
    "look": ("task_count",),
    "item": ("id",),
    "attempt": ("item_id", "task", "sample", "round"),
    "probed": ("task.id",),
    "transplanted": ("family",),
}
_GETTERS = {kind: [attrgetter(name) for name in names] for kind, names in _FIELDS.items()}


def locate(event: messages.Event) -> Place | None:
    """Returns the event's kind and what tells it from others of that kind, if there are others."""
    kind = event.WhichOneof("event")
    if kind not in _GETTERS:
        return None
    body = getattr(event, kind)
    return (kind, *(get(body) for get in _GETTERS[kind]))


def generations(event: messages.Event) -> list[messages.Generation]:
    """Lists the model's replies that an event records. The last is the one that was judged."""
    kind = event.WhichOneof("event")
    if kind not in ("step", "prediction", "pilot_answer", "attempt"):
        return []
    body = getattr(event, kind)
    found = [event.attempt.critique] if event.attempt.HasField("critique") else []
    if isinstance(body, messages.Prediction) and body.HasField("first_try"):
        found.append(body.first_try)
    if body.HasField("generation"):
        found.append(body.generation)
    return found
