"""Adds the events of an RTCE run, checking that they fit together."""

from collections import Counter

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.runs.ids import TrialId
from driftloop_server.runs.run import RunRecord


def add(run: RunRecord, event: messages.Event) -> None:
    if event.HasField("item"):
        if run.items.setdefault(event.item.id, event.item) is not event.item:
            raise BadFileError(f"the item {event.item.id[:80]!r} comes twice")
    elif event.HasField("attempt"):
        attempt, design = event.attempt, run.started.inversion
        if attempt.item_id not in run.items:
            raise BadFileError(f"no earlier line has the item {attempt.item_id[:80]!r}")
        key = TrialId(attempt.item_id, attempt.task, attempt.sample)
        if attempt.round != (due := run.attempts.count(key)):
            raise BadFileError(f"this is round {attempt.round}, where {due} should be")
        if (
            attempt.task not in design.tasks
            or attempt.sample >= design.samples
            or attempt.round > (0 if attempt.task == "chained" else design.rounds)
            or attempt.passed != (attempt.status == messages.STATUS_PASSED)
        ):
            raise BadFileError("the attempt does not fit its run")
        run.attempts.append(key, attempt)


def require_whole(run: RunRecord) -> None:
    design, each = run.started.inversion, _attempts_an_item(run.started.inversion)
    if withheld := run.summary.error_total:  # such an item lacks an attempt, and does not count
        keep_finished(run)
    found = sum(map(run.attempts.count, run.attempts))
    expected = len({key.item_id for key in run.attempts}) * each
    if not found or not found == expected == design.attempt_count - withheld * each:
        raise BadFileError(f"{run.name} has {found} of its {design.attempt_count} attempts")


def keep_finished(run: RunRecord) -> int:
    """Drops the attempts of each item that lacks one, and counts the items that have all."""
    counts = Counter(key.item_id for key in run.attempts for _ in range(run.attempts.count(key)))
    needed = _attempts_an_item(run.started.inversion)
    run.attempts.keep(lambda key: counts[key.item_id] == needed)
    return len({key.item_id for key in run.attempts})


def _attempts_an_item(design: messages.InversionDesign) -> int:
    return design.samples * sum(
        1 if task == "chained" else design.rounds + 1 for task in design.tasks
    )
