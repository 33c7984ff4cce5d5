"""Says now and then how far a long conversion has come."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import structlog

from driftloop_server.core.words import mebibytes

_FIRST_SECONDS = 3
_LATER_SECONDS = 10
_CLEAR_LINE = "\r\x1b[2K"  # the command's own bar is there

log = structlog.get_logger()


@contextmanager
def reporting_growth(file: Path, size: int, work: str, *, as_text: bool) -> Iterator[None]:
    """Reports how much of a file of about that size is written, as plain lines or in the log."""
    finished = threading.Event()
    began = time.monotonic()

    def report() -> None:
        pause = _FIRST_SECONDS
        while not finished.wait(pause):
            pause = _LATER_SECONDS
            written = 0
            with suppress(OSError):
                written = file.stat().st_size
            if not as_text:
                log.info("progress", work=work, written_bytes=written, expected_bytes=size)
                continue
            start = _CLEAR_LINE if sys.stderr.isatty() else ""
            count = f"{mebibytes(written)} of about {mebibytes(max(size, written))}"
            elapsed = timedelta(seconds=round(time.monotonic() - began))
            print(f"{start}{work}: {count} {elapsed}", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
