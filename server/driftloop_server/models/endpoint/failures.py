"""Turns a request that has failed for good into an error that says what to do."""

from driftloop_server.core.errors import (
    BackEndDownError,
    EndpointRefusedError,
    PromptTooLongError,
    ServiceError,
    WithheldReplyError,
)
from driftloop_server.models.endpoint.responses import FailedResponse, FailureCause
from driftloop_server.models.endpoint.setup import EndpointSetup


def error_for(failure: FailedResponse, said: str, setup: EndpointSetup, tries: int) -> ServiceError:
    """`said` is the endpoint's own message, without secrets."""
    answered = f"{setup.subject} answered {failure.status}"
    match failure.cause:
        case FailureCause.PASSING if not failure.status:
            return BackEndDownError(f"{setup.subject} did not answer in {tries} tries")
        case FailureCause.PASSING:
            return BackEndDownError(f"{answered}. {said}")
        case FailureCause.KEY:  # the refusal may quote the key, whole or in part
            return EndpointRefusedError(f"{answered}. Check {setup.key_variable}")
        case FailureCause.OTHER_API:
            return EndpointRefusedError(
                f"{answered}: it does not serve {setup.name} through the Chat "
                "Completions API, and driftloop cannot ask through the Responses API. Name a "
                f"chat model, or a gateway that translates between the two. {said}"
            )
        case FailureCause.ACCOUNT:
            return EndpointRefusedError(
                f"{answered}: the account has no credit or quota left. {said}"
            )
        case FailureCause.FILTER:
            return WithheldReplyError(f"{setup.subject} withheld a reply. {said}")
        case FailureCause.CONTEXT:
            return PromptTooLongError(
                f"{setup.subject} has too small a context. Raise its context, or lower "
                f"--max-tokens or --max-thinking-tokens. {said}"
            )
    return EndpointRefusedError(f"{answered}. {said} {_advice(failure.status, setup)}".strip())


def _advice(status: int, setup: EndpointSetup) -> str:
    if 300 <= status < 400:
        return "No redirect is followed, so give the URL that it leads to"
    if status == 403:
        return (
            f"The key in {setup.key_variable} may not be allowed this model, or the "
            "provider may not serve this region"
        )
    if status == 404:
        return (
            f"Check the URL, and that it serves {setup.name} through the Chat "
            "Completions API. A model that has only the Responses API cannot be asked"
        )
    return "--endpoint-field changes or drops a field" if status in (400, 422) else ""
