"""Turns an exception into the status that ends its call."""

from datetime import timedelta
from typing import NamedTuple

import grpc
import structlog
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from driftloop_sandbox import InvalidTestError, SandboxError
from driftloop_server.core import errors
from driftloop_server.rpc.streams import Context

_CODES = {  # the first that fits
    errors.BadRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.UnknownModelError: grpc.StatusCode.NOT_FOUND,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.DrainingError: grpc.StatusCode.UNAVAILABLE,
    errors.BackEndDownError: grpc.StatusCode.UNAVAILABLE,
    errors.ServiceError: grpc.StatusCode.FAILED_PRECONDITION,
}
_MAX_MESSAGE_BYTES = 1500  # it travels twice in the trailers, which clients cap at 8 KB
_RETRY = error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=0.5))

log = structlog.get_logger()


class CallFailure(NamedTuple):
    code: grpc.StatusCode
    reason: str
    message: str


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe_failure(error: BaseException, request_id: str) -> CallFailure:
    match error:
        case InvalidTestError():
            error = errors.BadTaskError(str(error))
        case DecodeError():
            error = errors.BadRequestError(f"the request is not this call's message: {error}")
        case SandboxError():
            return CallFailure(grpc.StatusCode.UNAVAILABLE, "SANDBOX_FAILED", str(error))
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return CallFailure(code, error.reason, str(error))
    log.error("a fault of the server", exc_info=error)
    message = f"the server failed with {type(error).__name__}. Its log has request {request_id}"
    return CallFailure(grpc.StatusCode.INTERNAL, "INTERNAL", message)


async def abort(context: Context, failure: CallFailure, request_id: str) -> None:
    code, reason, message = failure
    message = message.encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="driftloop"))
    if reason in (errors.OverloadedError.reason, errors.DrainingError.reason):
        status.details.add().Pack(_RETRY)
    # The reason also goes as plain metadata, for clients that lack Google's status messages.
    trailers = [("driftloop-reason", reason), ("x-request-id", request_id)]
    await context.abort(code, message, (*rpc_status.to_status(status).trailing_metadata, *trailers))
