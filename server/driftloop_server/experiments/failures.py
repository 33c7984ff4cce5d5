"""Says what a caller is told of an exception, whether it ends a call, a run or one measurement."""

import structlog
from google.protobuf.message import DecodeError

from driftloop_sandbox import InvalidTestError, SandboxError
from driftloop_server.core import errors

log = structlog.get_logger()


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def as_service_error(raised: BaseException) -> errors.ServiceError:
    """Logs a fault of the server, and keeps its details from the caller."""
    match error := first_cause(raised):
        case errors.ServiceError():
            return error
        case InvalidTestError():
            return errors.BadTaskError(str(error))
        case DecodeError():
            return errors.BadRequestError(f"the request is not this call's message: {error}")
        case SandboxError():
            return errors.SandboxFailedError(str(error))
    log.error("a fault of the server", exc_info=error)
    request_id = structlog.contextvars.get_contextvars().get("request_id", "")
    return errors.InternalError(
        f"the server failed with {type(error).__name__}. Its log has request {request_id}"
    )
