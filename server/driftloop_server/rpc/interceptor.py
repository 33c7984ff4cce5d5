"""Gives each call a request id and a log line, and turns its exception into a status."""

import asyncio
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import structlog
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from driftloop_sandbox import InvalidTestError, SandboxError
from driftloop_server.errors import (
    BackEndDownError,
    BadRequestError,
    BadTaskError,
    ServiceError,
    UnknownModelError,
)

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_MAX_MESSAGE_BYTES = 1500  # it travels twice in the trailers, which clients cap at 8 KB

log = structlog.get_logger()


class CallInterceptor(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler, method = await continuation(handler_call_details), handler_call_details.method
        if handler is None or not method.startswith("/driftloop."):
            return handler
        offered = str(dict(handler_call_details.invocation_metadata).get("x-request-id", ""))
        request_id = offered if _REQUEST_ID.fullmatch(offered) else uuid.uuid4().hex[:12]
        streams = handler.request_streaming, handler.response_streaming
        kind = "_".join("stream" if own else "unary" for own in streams)
        return handler._replace(**{kind: _observed(getattr(handler, kind), method, request_id)})


def _observed(serve: Any, method: str, request_id: str) -> Any:
    async def observed(request: object, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
        structlog.contextvars.bind_contextvars(request_id=request_id, method=method.split("/")[-1])
        context.set_trailing_metadata([("x-request-id", request_id)])
        began, outcome = time.monotonic(), "OK"
        try:
            return await serve(request, context)
        except asyncio.CancelledError:
            outcome = "CANCELLED"
            raise
        except Exception as error:
            if context.done():  # the caller left, and a write failed
                outcome = "CANCELLED"
                return None
            code, outcome, message = _explained(error, request_id)
            await _abort(context, code, outcome, message, request_id)
        finally:
            log.info("call finished", outcome=outcome, seconds=round(time.monotonic() - began, 3))

    return observed


def _explained(error: BaseException, request_id: str) -> tuple[grpc.StatusCode, str, str]:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case BadRequestError():
            return grpc.StatusCode.INVALID_ARGUMENT, error.reason, str(error)
        case InvalidTestError():
            return grpc.StatusCode.INVALID_ARGUMENT, BadTaskError.reason, str(error)
        case UnknownModelError():
            return grpc.StatusCode.NOT_FOUND, error.reason, str(error)
        case BackEndDownError():
            return grpc.StatusCode.UNAVAILABLE, error.reason, str(error)
        case ServiceError():
            return grpc.StatusCode.FAILED_PRECONDITION, error.reason, str(error)
        case SandboxError():
            return grpc.StatusCode.UNAVAILABLE, "SANDBOX_FAILED", str(error)
    log.error("a fault of the server", exc_info=error)
    message = f"the server failed with {type(error).__name__}. Its log has request {request_id}"
    return grpc.StatusCode.INTERNAL, "INTERNAL", message


async def _abort(
    context: grpc.aio.ServicerContext[Any, Any],
    code: grpc.StatusCode,
    reason: str,
    message: str,
    request_id: str,
) -> None:
    message = message.encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="driftloop"))
    # The reason also goes as plain metadata, for clients that lack Google's status messages.
    trailers = [("driftloop-reason", reason), ("x-request-id", request_id)]
    await context.abort(code, message, (*rpc_status.to_status(status).trailing_metadata, *trailers))
