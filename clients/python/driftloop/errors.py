"""Turns a failed call into an exception. Wrong code and timeouts are results, and never raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc


class DriftloopError(Exception):
    """A call failed. This class itself stands for a fault of the server.

    Attributes:
        code: The gRPC status.
        reason: The server's name for the cause, such as `PROMPT_TOO_LONG`, or "" without one.
        request_id: The id in the server's log, or "" if the call never reached it.
    """

    def __init__(
        self, message: str, code: grpc.StatusCode, reason: str = "", request_id: str = ""
    ) -> None:
        super().__init__(message)
        self.code, self.reason, self.request_id = code, reason, request_id

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.code, self.reason, self.request_id)


class InvalidRequestError(DriftloopError):
    """The request is malformed or past a limit. Asking again will not help."""


class NotFoundError(DriftloopError):
    """The server has no model of that alias, or no run of that id."""


class NotReadyError(DriftloopError):
    """The server cannot load, ask or probe a model, or isolate code. Its operator must act."""


class UnavailableError(DriftloopError):
    """The server or its back end is full or out of reach. Asking again resumes a study."""


class UnauthenticatedError(DriftloopError):
    """The token is missing or wrong."""


class DivergedError(DriftloopError):
    """A stream dropped, and its replay differs from what was delivered. Start the run again."""


class DeadlineExceededError(DriftloopError):
    """The call's `timeout` ran out."""


class FlagError(ValueError):
    """The flags of a command, or the keywords of `study`, do not go together."""


_BY_CODE = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequestError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: InvalidRequestError,  # gRPC's own, for a large message
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.FAILED_PRECONDITION: NotReadyError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
}


@contextmanager
def typed_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        metadata: Any = error.trailing_metadata() or ()
        trailers = dict(tuple(metadata))
        code, reason = error.code(), trailers.get("driftloop-reason", "")
        kind = UnavailableError if reason == "OVERLOADED" else _BY_CODE.get(code, DriftloopError)
        request_id = trailers.get("x-request-id", "")
        raise kind(error.details() or code.name, code, reason, request_id) from None
