"""Builds the blocks that say where detached runs stand."""

from collections.abc import Sequence

from driftloop import messages
from driftloop_server.present.document import Column, Document, Paragraph, Table
from driftloop_server.present.words import enum_words


def is_going(info: messages.RunInfo) -> bool:
    return info.state in (messages.STATE_QUEUED, messages.STATE_RUNNING)


def name_state(info: messages.RunInfo) -> str:
    return enum_words(messages.State, info.state)


def describe_progress(info: messages.RunInfo) -> str:
    return f"{info.progress} {info.done} of {info.total}" if info.total else info.progress


def describe(info: messages.RunInfo) -> str:
    """Says in a sentence or two where the run stands."""
    state = {
        messages.STATE_QUEUED: "waits for its turn",
        messages.STATE_RUNNING: "is running",
        messages.STATE_FINISHED: "has finished",
        messages.STATE_STOPPED: "stopped at its limit",
        messages.STATE_CANCELLED: "was cancelled",
        messages.STATE_FAILED: f"failed: {info.error.message.rstrip('.')}",
    }.get(info.state, "is in a state of a later version")
    if info.state == messages.STATE_FINISHED or not info.progress:
        return f"Run {info.run_id} {state}."
    return f"Run {info.run_id} {state}. So far: {describe_progress(info)}."


def list_runs(runs: Sequence[messages.RunInfo]) -> Document:
    table = Table(Column("run", "unbroken"), "kind", "models", "state", Column("done", "right"))
    for info in runs:
        done = f"{info.done}/{info.total}" if info.total else ""
        if len(info.files) > 1 and done:
            done = "" if info.state == messages.STATE_FINISHED else f"{done} of a look"
        table.add(info.run_id, info.kind, ", ".join(info.models), name_state(info), done)
    return [table] if runs else [Paragraph("The server has no runs.")]
