"""Decides whose program runs next, so that no caller's slow programs hold up another's."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from driftloop_server.core import calls

_QUICK_SECONDS = 0.1  # nearly every program ends sooner


class _Owner(NamedTuple):
    peer: str
    call_id: int


class SandboxQueue:
    """It runs one quick program for each core, and up to `most` programs in all.

    A program that sleeps or spins soon stops counting as quick, and the kernel then shares the
    cores. A call gets one place a core, and a connection always leaves that many for others.
    """

    def __init__(self, cores: int, most: int) -> None:
        self._cores, self._most = min(cores, most), most
        self._waiting: dict[_Owner, deque[asyncio.Future[Callable[[], None]]]] = {}
        self._of_call, self._of_peer = Counter[int](), Counter[str]()
        self._quick: set[object] = set()

    async def place(self) -> Callable[[], None]:
        """Waits for this call's turn, and returns the function that gives the place back."""
        turn = asyncio.Future[Callable[[], None]]()
        owner = _Owner(calls.current_peer(), calls.current_id())
        self._waiting.setdefault(owner, deque()).append(turn)
        self._dispatch()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the place came at the same moment
                turn.result()()
            raise

    def _dispatch(self) -> None:
        while len(self._quick) < self._cores and self._of_call.total() < self._most:
            # Among equals the first is the one that has waited longest.
            owner = min(filter(self._has_room, self._waiting), key=self._held_by, default=None)
            if owner is None:
                return
            turns = self._waiting.pop(owner)
            turn = turns.popleft()
            if turns:  # the owner goes to the back of the line
                self._waiting[owner] = turns
            if not turn.cancelled():
                turn.set_result(self._take(owner))

    def _has_room(self, owner: _Owner) -> bool:
        of_peer, of_call = self._held_by(owner)
        return of_call < self._cores and of_peer < max(self._cores, self._most - self._cores)

    def _held_by(self, owner: _Owner) -> tuple[int, int]:
        return self._of_peer[owner.peer], self._of_call[owner.call_id]

    def _take(self, owner: _Owner) -> Callable[[], None]:
        self._of_peer[owner.peer] += 1
        self._of_call[owner.call_id] += 1
        program = object()
        self._quick.add(program)

        def end_quickness() -> None:
            self._quick.discard(program)
            self._dispatch()

        def give_back() -> None:
            timer.cancel()
            self._of_peer -= Counter([owner.peer])
            self._of_call -= Counter([owner.call_id])
            end_quickness()

        timer = asyncio.get_running_loop().call_later(_QUICK_SECONDS, end_quickness)
        return give_back
