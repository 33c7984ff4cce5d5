"""Decides who may call and how many at once, logs each call, and ends calls in a drain."""

import asyncio
import hmac
import re
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import structlog

from driftloop_server.core import calls, telemetry
from driftloop_server.core.errors import DrainingError, OverloadedError, UnauthenticatedError
from driftloop_server.core.settings import Listener
from driftloop_server.experiments.failures import as_service_error

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_ENDING_SECONDS = 5  # after a drain, for the calls that it ended to say so

log = structlog.get_logger()


class CallerLeftError(Exception):
    """The caller has gone, so nobody is there to be told of a failure."""


def choose_request_id(offered: str) -> str:
    return offered if _REQUEST_ID.fullmatch(offered) else uuid.uuid4().hex[:12]


class Admission:
    """All of a server's listeners share one."""

    def __init__(self, listener: Listener) -> None:
        self._token, self._most = listener.token.encode(), listener.max_calls
        self._admitted = 0
        self._allowances: set[asyncio.Timeout] = set()
        self._deadline: float | None = None
        self._idle = asyncio.Event()

    def accepts(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        is_right = hmac.compare_digest(token.strip().encode(errors="replace"), self._token)
        return not self._token or (scheme.lower() == "bearer" and is_right)

    @contextmanager
    def of_a_call(
        self, method: str, *, authorization: str, request_id: str, peer: str
    ) -> Iterator[None]:
        """Spans a call from before its request is read. Any failure leaves as a ServiceError."""
        structlog.contextvars.bind_contextvars(request_id=request_id, method=method)
        began, outcome = time.monotonic(), "OK"
        try:
            with self._holding_a_place(authorization), calls.scope(peer):
                yield
        except (asyncio.CancelledError, CallerLeftError):
            outcome = "CANCELLED"
            raise
        except Exception as raised:
            error = as_service_error(raised)
            outcome = error.reason
            raise error from None
        finally:
            seconds = time.monotonic() - began
            telemetry.CALL_SECONDS.labels(method, outcome).observe(seconds)
            log.info("call finished", outcome=outcome, seconds=round(seconds, 3))

    @asynccontextmanager
    async def until_drained(self) -> AsyncIterator[None]:
        """Ends the work of an admitted call when a drain's time is up."""
        self._allowances.add(allowance := asyncio.timeout_at(self._deadline))
        try:
            async with allowance:
                yield
        except TimeoutError:
            if allowance.expired():
                raise DrainingError("the server stopped before this call could end") from None
            raise
        finally:
            self._allowances.remove(allowance)

    async def drain(self, seconds: float) -> None:
        """Refuses new calls, and gives the running ones `seconds` to finish."""
        self._deadline = asyncio.get_running_loop().time() + seconds
        for allowance in self._allowances:
            allowance.reschedule(self._deadline)
        if self._admitted:
            with suppress(TimeoutError):  # over HTTP, a caller may have stopped sending or reading
                await asyncio.wait_for(self._idle.wait(), seconds + _ENDING_SECONDS)

    @contextmanager
    def _holding_a_place(self, authorization: str) -> Iterator[None]:
        if not self.accepts(authorization):
            raise UnauthenticatedError(
                "the token is missing or wrong. Set DRIFTLOOP_TOKEN, or send the header "
                "`authorization: Bearer TOKEN`"
            )
        if self._deadline is not None:
            raise DrainingError("the server is stopping")
        if self._admitted >= self._most:
            raise OverloadedError(f"the server is full, with --max-calls at {self._most}")
        self._admitted += 1
        try:
            with telemetry.CALLS_RUNNING.track_inprogress():
                yield
        finally:
            self._admitted -= 1
            if self._deadline is not None and not self._admitted:
                self._idle.set()
