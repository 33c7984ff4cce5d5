"""Keeps a run's progress bar moving, also while no event comes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.progress import Progress

from driftloop import Client, DriftloopError, messages
from driftloop_server.cli import output
from driftloop_server.present import kinds
from driftloop_server.present.progress import Counts, Pace

_TICK_SECONDS = 0.5
_ASKING_SECONDS = 2


@contextmanager
def showing_progress(
    title: str, client: Client | None
) -> Iterator[Callable[[messages.Event], None]]:
    """Yields a function that must be given each event."""
    with output.progress() as bars:
        bar = _RunBar(bars, title, client)
        # As a daemon, since it may be waiting for a server that has gone.
        threading.Thread(target=bar.keep_moving, daemon=True).start()
        try:
            yield bar.count
        finally:
            bar.finished.set()


class _RunBar:
    def __init__(self, bars: Progress, title: str, client: Client | None) -> None:
        self._bars, self._title, self._client = bars, title, client
        self._bar = bars.add_task(f"{title}Loading", total=None)
        self._counts, self._pace, self._lock = Counts(), Pace(), threading.Lock()
        self._started: messages.Started | None = None
        self._tokens_before: float | None = None
        self._processed = 0.0
        self.finished = threading.Event()

    def count(self, event: messages.Event) -> None:
        with self._lock:
            self._counts.add(event)
            if event.HasField("started"):
                self._started = event.started

    def keep_moving(self) -> None:
        asked_at = 0.0
        while not self.finished.wait(_TICK_SECONDS):
            if time.monotonic() >= asked_at + _ASKING_SECONDS:
                asked_at = time.monotonic()
                self._ask_server()
            with self._lock:
                now = kinds.find_progress(self._started, self._counts)
                pace = self._pace.describe(asked_at, now, self._counts, self._processed)
            label = now._replace(description=", ".join(filter(None, [now.description, pace]))).label
            self._bars.update(
                self._bar, description=self._title + label, completed=now.done, total=now.total
            )

    def _ask_server(self) -> None:
        if not self._client:
            return
        with suppress(DriftloopError, ValueError):  # the run may have ended, and closed the channel
            tokens = self._client.get_info(timeout=_ASKING_SECONDS).processed_tokens
            if self._tokens_before is None or tokens < self._tokens_before:
                self._tokens_before = tokens
            self._processed = tokens - self._tokens_before
