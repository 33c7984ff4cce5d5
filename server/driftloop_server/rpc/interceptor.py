"""Admits each gRPC call, and turns its exception into a status."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc

from driftloop_server.core.errors import BadRequestError, ServiceError
from driftloop_server.experiments.failures import first_cause
from driftloop_server.rpc.admission import Admission, CallerLeftError, choose_request_id
from driftloop_server.rpc.statuses import abort
from driftloop_server.rpc.streams import Context

_MAY_BE_EMPTY = ("MeasureMany",)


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
        request_id = choose_request_id(headers.get("x-request-id", ""))
        context.set_trailing_metadata([("x-request-id", request_id)])
        admitted = self._admission.of_a_call(
            method,
            authorization=headers["authorization"],
            request_id=request_id,
            peer=context.peer(),
        )
        try:
            with admitted:
                async with self._admission.until_drained():
                    return await _answer(handler, context, method)
        except CallerLeftError:
            return None
        except ServiceError as error:
            await abort(context, error, request_id)


async def _answer(handler: Any, context: Context, method: str) -> Any:
    """Reads the first request and calls the method, which reads any others from the context."""
    serve = handler.unary_unary or handler.unary_stream or handler.stream_stream
    serve = serve or handler.stream_unary
    try:
        if (request := await context.read()) is grpc.aio.EOF and method not in _MAY_BE_EMPTY:
            raise BadRequestError("the call ended without a request")
        return await serve(request, context)
    except Exception as raised:
        if context.done() or isinstance(first_cause(raised), grpc.aio.InternalError):
            raise CallerLeftError from None
        raise
