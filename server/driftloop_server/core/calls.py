"""Tells any code which call it is working for, and whether that call has ended."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from threading import Event
from typing import NamedTuple


class _Call(NamedTuple):
    id: int
    peer: str
    ended: Event
    wind_down: Event | None


_ids = count(1)
_current = ContextVar[_Call | None]("call", default=None)  # `asyncio.to_thread` passes it on


@contextmanager
def scope(peer: str = "", wind_down: Event | None = None) -> Iterator[None]:
    """Marks all work that starts inside it as one call's. `wind_down` asks it to end soon."""
    call = _Call(next(_ids), peer, Event(), wind_down)
    token = _current.set(call)
    try:
        yield
    finally:
        call.ended.set()
        _current.reset(token)


def current_id() -> int:
    """Returns the number by which slots and cores are shared between calls, or 0 outside one."""
    call = _current.get()
    return call.id if call else 0


def current_peer() -> str:
    """Returns the address of the connection that the call came on."""
    call = _current.get()
    return call.peer if call else ""


def is_winding_down() -> bool:
    """Says whether the call is to finish the replies in flight, and ask for no others."""
    call = _current.get()
    return bool(call and call.wind_down and call.wind_down.is_set())


def checkpoint() -> None:
    """Raises if the call has ended. Long loops on threads need it, as asyncio cannot stop them."""
    call = _current.get()
    if call and call.ended.is_set():
        raise CancelledError
