"""Defines the failures that a caller or an operator can act on. Each message names its cause."""


class ServiceError(Exception):
    """A service error has a `reason`, which goes to callers as ErrorInfo and is in the contract.

    `unused_tokens` were paid for replies that the error made useless.
    """

    reason: str
    unused_tokens = 0


class BadRequestError(ServiceError):
    reason = "BAD_REQUEST"


class BadFileError(BadRequestError):
    reason = "BAD_FILE"


class BadTaskError(BadRequestError):
    reason = "BAD_TASK"


class LimitError(BadRequestError):
    reason = "LIMIT_EXCEEDED"


class PromptTooLongError(BadRequestError):
    reason = "PROMPT_TOO_LONG"


class NotComparableError(BadRequestError):
    reason = "NOT_COMPARABLE"


class NotTheSameRunError(BadRequestError):
    reason = "NOT_THE_SAME_RUN"


class UnknownModelError(ServiceError):
    reason = "UNKNOWN_MODEL"


class UnknownRunError(ServiceError):
    reason = "UNKNOWN_RUN"


class NoStoreError(ServiceError):
    reason = "NO_STORE"


class ModelLoadError(ServiceError):
    reason = "CANNOT_LOAD_MODEL"


class EndpointRefusedError(ServiceError):
    reason = "ENDPOINT_REFUSED"


class WithheldReplyError(EndpointRefusedError):
    """A model elsewhere gave nothing for one prompt. That says nothing of its skill."""


class RunLimitError(ServiceError):
    """A run has used the tokens or the time that it had. Its call ends well, with a summary."""

    reason = "RUN_LIMIT"


class BackEndDownError(ServiceError):
    reason = "BACK_END_DOWN"


class CannotProbeError(ServiceError):
    reason = "CANNOT_PROBE"


class NoIsolationError(ServiceError):
    reason = "NO_ISOLATION"


class NoToolchainError(NoIsolationError):
    reason = "NO_TOOLCHAIN"


class NoRoomError(ServiceError):
    reason = "NO_ROOM"


class UnauthenticatedError(ServiceError):
    reason = "BAD_TOKEN"


class CrossSiteError(ServiceError):
    reason = "CROSS_SITE"


class OverloadedError(ServiceError):
    reason = "OVERLOADED"


class DrainingError(ServiceError):
    reason = "DRAINING"


class ListenError(ServiceError):
    reason = "CANNOT_LISTEN"


class SandboxFailedError(ServiceError):
    reason = "SANDBOX_FAILED"


class InternalError(ServiceError):
    reason = "INTERNAL"
