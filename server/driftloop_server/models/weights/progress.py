"""Says now and then how far a long download or conversion has come."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import structlog

from driftloop_server.core.words import describe_duration, mebibytes

_FIRST_SECONDS = 3
_LATER_SECONDS = 10
_CLEAR_LINE = "\r\x1b[2K"  # the command's own bar is there

log = structlog.get_logger()


def reporting_growth(
    file: Path, size: int, work: str, *, as_text: bool
) -> AbstractContextManager[None]:
    """Reports how much of a file of about that size is written."""

    def measure() -> int:
        with suppress(OSError):
            return file.stat().st_size
        return 0

    return reporting(measure, size, work, as_text=as_text)


@contextmanager
def reporting(measure: Callable[[], int], size: int, work: str, *, as_text: bool) -> Iterator[None]:
    """Reports the bytes that `measure` counts, as plain lines or in the log."""
    finished = threading.Event()
    began = time.monotonic()

    def report() -> None:
        pause = _FIRST_SECONDS
        while not finished.wait(pause):
            pause, written, seconds = _LATER_SECONDS, measure(), time.monotonic() - began
            if not as_text:
                log.info("progress", work=work, written_bytes=written, expected_bytes=size)
                continue
            start = _CLEAR_LINE if sys.stderr.isatty() else ""
            count = f"{mebibytes(written)} of about {mebibytes(max(size, written))}"
            if 0 < written < size:
                count += f", {describe_duration((size - written) * seconds / written)} left"
            elapsed = timedelta(seconds=round(seconds))
            print(f"{start}{work}: {count} {elapsed}", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
