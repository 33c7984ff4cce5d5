"""Adds the events of a transplant, checking that they fit together."""

import math

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.runs.run import RunRecord


def add(run: RunRecord, event: messages.Event) -> None:
    if not event.HasField("transplanted"):
        return
    family = event.transplanted
    if family.family != len(run.transplanted):
        raise BadFileError(f"family {family.family} comes in place of {len(run.transplanted)}")
    scored = sum(len(receiver.layers) * len(receiver.answers) for receiver in family.receivers)
    scores = [donor.log_probabilities for donor in family.donors]
    is_whole = all(len(each) == scored and all(map(math.isfinite, each)) for each in scores)
    if not (family.operations and is_whole):
        raise BadFileError("the family's scores do not fit its receivers")
    run.transplanted.append(family)


def require_whole(run: RunRecord) -> None:
    if len(run.transplanted) != (expected := run.started.probe.item_count):
        raise BadFileError(f"{run.name} has {len(run.transplanted)} of its {expected} families")


def keep_finished(run: RunRecord) -> int:
    """Counts the operations. A family is a single event, so none can be unfinished."""
    return sum(len(family.operations) for family in run.transplanted)
