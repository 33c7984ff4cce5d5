"""Defines what a worker makes of a function that a caller sent."""

from collections.abc import Sequence
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.task import Task


class SentTask(NamedTuple):
    """`notes` are what its author should know. `false_example` is one of its description's."""

    task: Task
    notes: Sequence[str] = ()
    false_example: messages.FailedCall | None = None
