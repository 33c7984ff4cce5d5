"""Turns an error into the status that ends its call."""

from datetime import timedelta

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from driftloop_server.core import errors
from driftloop_server.rpc.streams import Context
from driftloop_server.runs.records import error_message

_CODES = {  # the first that fits
    errors.BadRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.UnknownModelError: grpc.StatusCode.NOT_FOUND,
    errors.UnknownRunError: grpc.StatusCode.NOT_FOUND,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.CrossSiteError: grpc.StatusCode.PERMISSION_DENIED,
    errors.OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.DrainingError: grpc.StatusCode.UNAVAILABLE,
    errors.BackEndDownError: grpc.StatusCode.UNAVAILABLE,
    errors.SandboxFailedError: grpc.StatusCode.UNAVAILABLE,
    errors.InternalError: grpc.StatusCode.INTERNAL,
    errors.ServiceError: grpc.StatusCode.FAILED_PRECONDITION,
}
_RETRY = error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=0.5))


def find_code(error: errors.ServiceError) -> grpc.StatusCode:
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))


def to_status(error: errors.ServiceError) -> status_pb2.Status:
    status = status_pb2.Status(code=find_code(error).value[0], message=error_message(error).message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="driftloop"))
    if isinstance(error, errors.OverloadedError | errors.DrainingError):
        status.details.add().Pack(_RETRY)
    return status


async def abort(context: Context, error: errors.ServiceError, request_id: str) -> None:
    status = to_status(error)
    # The reason also goes as plain metadata, for clients that lack Google's status messages.
    trailers = [("driftloop-reason", error.reason), ("x-request-id", request_id)]
    details = rpc_status.to_status(status).trailing_metadata
    await context.abort(find_code(error), status.message, (*details, *trailers))
