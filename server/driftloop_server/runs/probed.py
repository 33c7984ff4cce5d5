"""Adds the events of a probe run, checking that they fit together."""

import math

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.runs.run import RunRecord


def add(run: RunRecord, event: messages.Event) -> None:
    if event.HasField("probed"):
        item = event.probed
        scored = len(item.outputs) if "answer" in run.started.probe.probes else 0
        if item.place >= len(item.outputs) or any(
            len(scores) != scored or not all(map(math.isfinite, scores))
            for scores in (item.outputs_given_text, item.outputs_given_code)
        ):
            raise BadFileError("the item's scores do not fit its run")
        if run.probed.setdefault(item.task.id, item) is not item:
            raise BadFileError(f"the task {item.task.id[:80]!r} comes twice")


def require_whole(run: RunRecord) -> None:
    if len(run.probed) != (expected := run.started.probe.item_count):
        raise BadFileError(f"{run.name} has {len(run.probed)} of its {expected} items")


def keep_finished(run: RunRecord) -> int:
    """Counts the items. Each is a single event, so none can be unfinished."""
    return len(run.probed)
