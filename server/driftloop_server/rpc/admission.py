"""Decides who may call and how many at once, and ends calls when the server drains."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from driftloop_server.core import telemetry
from driftloop_server.core.errors import DrainingError, OverloadedError, UnauthenticatedError
from driftloop_server.core.settings import Listener


class Admission:
    def __init__(self, listener: Listener) -> None:
        self._token, self._most = listener.token.encode(), listener.max_calls
        self._running: set[asyncio.Timeout] = set()
        self._draining = False
        self._idle = asyncio.Event()

    def accepts(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        is_right = hmac.compare_digest(token.strip().encode(errors="replace"), self._token)
        return not self._token or (scheme.lower() == "bearer" and is_right)

    @asynccontextmanager
    async def of_a_call(self, authorization: str) -> AsyncIterator[None]:
        if not self.accepts(authorization):
            raise UnauthenticatedError(
                "the token is missing or wrong. Set DRIFTLOOP_TOKEN, or send the header "
                "`authorization: Bearer TOKEN`"
            )
        if self._draining:
            raise DrainingError("the server is stopping")
        if len(self._running) >= self._most:
            raise OverloadedError(f"the server is full, with --max-calls at {self._most}")
        self._running.add(allowance := asyncio.timeout(None))
        try:
            async with allowance:
                with telemetry.CALLS_RUNNING.track_inprogress():
                    yield
        except TimeoutError:
            if allowance.expired():
                raise DrainingError("the server stopped before this call could end") from None
            raise
        finally:
            self._running.remove(allowance)
            if self._draining and not self._running:
                self._idle.set()

    async def drain(self, seconds: float) -> None:
        """Refuses new calls, and gives the running ones `seconds` to finish."""
        self._draining = True
        for allowance in self._running:
            allowance.reschedule(asyncio.get_running_loop().time() + seconds)
        if self._running:
            await self._idle.wait()
