"""Follows a study's stream for `Client.study`, with a progress bar and a run file."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime

from driftloop import messages
from driftloop.file_parts import FilePath
from driftloop.run import line_of

_WIDTH = 24
_SHOWN = "started", "task", "chain_finished", "chain_error", "summary"


def followed(
    events: Iterable[messages.Event], out: FilePath | None, *, progress: bool
) -> Iterator[messages.Event]:
    """Yields the events. The file is made at the first, so a refused request leaves none."""
    total = done = chains = 0
    file = None
    with ExitStack() as stack:
        for event in events:
            if out and not file:
                file = stack.enter_context(open(out, "xb", buffering=0))
            if event.HasField("started"):
                event.started.time = datetime.now(UTC).isoformat(timespec="seconds")
                chains = event.started.chains_per_task
                total = event.started.task_count * chains
                if file:  # a pilot's answers come again, after the line that must be the first
                    file.seek(0)
                    file.truncate()
                if progress:
                    stack.callback(print, file=sys.stderr)
            if file:
                file.write(line_of(event))
            total -= chains * bool(event.task.set_aside_reason)
            done += event.WhichOneof("event") in ("chain_finished", "chain_error")
            if progress and event.WhichOneof("event") in _SHOWN:
                bar = "#" * (_WIDTH * done // max(1, total))
                print(f"\r[{bar:<{_WIDTH}}] {done} of {total} chains ", end="", file=sys.stderr)
            yield event
