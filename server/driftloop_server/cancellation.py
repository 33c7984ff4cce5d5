"""Ends the work that a call has handed to a thread, which asyncio cannot cancel."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_ended = ContextVar[Event | None]("ended", default=None)  # `asyncio.to_thread` passes it on


@contextmanager
def scope() -> Iterator[None]:
    token = _ended.set(ended := Event())
    try:
        yield
    finally:
        ended.set()
        _ended.reset(token)


def checkpoint() -> None:
    """For long loops. Raises if the scope that began them has ended."""
    if (ended := _ended.get()) and ended.is_set():
        raise CancelledError
