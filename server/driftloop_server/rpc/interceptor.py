"""Admits each call, gives it a request id and a log line, and turns its exception into a status."""

import asyncio
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc
import structlog

from driftloop_server.core import calls, telemetry
from driftloop_server.core.errors import BadRequestError
from driftloop_server.rpc.admission import Admission
from driftloop_server.rpc.statuses import abort, describe_failure, first_cause
from driftloop_server.rpc.streams import Context

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)

log = structlog.get_logger()


class CallInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler, method = await continuation(handler_call_details), handler_call_details.method
        headers = {"authorization": "", **dict(handler_call_details.invocation_metadata)}
        if handler is None or method.startswith("/grpc.health."):  # probes carry no token
            return handler
        if method.startswith("/grpc.") and self._admission.accepts(headers["authorization"]):
            return handler

        async def serve(_: object, context: Context) -> Any:
            return await self._observed(handler, context, method.split("/")[-1], headers)

        # As a stream, a request is read only once its call is admitted.
        kind = "stream_stream" if handler.response_streaming else "stream_unary"
        return handler._replace(request_streaming=True, **{kind: serve})

    async def _observed(
        self, handler: Any, context: Context, method: str, headers: Mapping[str, str]
    ) -> Any:
        offered = headers.get("x-request-id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else uuid.uuid4().hex[:12]
        structlog.contextvars.bind_contextvars(request_id=request_id, method=method)
        context.set_trailing_metadata([("x-request-id", request_id)])
        began, outcome = time.monotonic(), "OK"
        try:
            async with self._admission.of_a_call(headers["authorization"]):
                with calls.scope(context.peer()):
                    return await _answer(handler, context)
        except asyncio.CancelledError:
            outcome = "CANCELLED"
            raise
        except Exception as raised:
            error = first_cause(raised)
            if context.done() or isinstance(error, grpc.aio.InternalError):  # the caller left
                outcome = "CANCELLED"
                return None
            outcome = (failure := describe_failure(error, request_id)).reason
            await abort(context, failure, request_id)
        finally:
            seconds = time.monotonic() - began
            telemetry.CALL_SECONDS.labels(method, outcome).observe(seconds)
            log.info("call finished", outcome=outcome, seconds=round(seconds, 3))


async def _answer(handler: Any, context: Context) -> Any:
    """Reads the first request and calls the method, which reads any others from the context."""
    if (request := await context.read()) is grpc.aio.EOF:
        raise BadRequestError("the call ended without a request")
    serve = handler.unary_unary or handler.unary_stream or handler.stream_stream
    serve = serve or handler.stream_unary
    return await serve(request, context)
