"""Reads what an endpoint answered, in the shapes that OpenAI-compatible servers give."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from driftloop_server.core.backend import Exchange, Reply

_Count = Annotated[int, Field(ge=0, lt=2**31)] | None
_FINISHED = "stop", "eos", "eos_token", "stop_sequence", "end_turn", "complete"
_CUT_OFF = "length", "max_tokens", "model_length", "model_context_window_exceeded"
_INTERRUPTED = "error", "abort", "insufficient_system_resource"
_THOUGHT_PARTS = "thinking", "reasoning"
# OpenAI may refuse a request whose reasoning used up the limit, instead of returning what it has.
_LIMIT_REACHED = re.compile(r"(?i)output limit was reached|max[_ ]\w*[_ ]?tokens (was )?reached")
_OVERLOADED = re.compile(r"(?i)overloaded|over capacity|at capacity")
_OVERSHOOT = 8  # tokens, by which a server that drafts several at once may pass its limit


class FailureCause(Enum):
    """A cause is the kind of a failure, which decides what is done about it."""

    KEY = auto()
    OTHER_API = auto()
    ACCOUNT = auto()
    FILTER = auto()
    CONTEXT = auto()
    RATE = auto()
    PASSING = auto()
    REQUEST = auto()


# The first that fits decides. Gemini says "quota" and "billing" for a mere limit on the rate too.
_CAUSES_BY_TEXT = {
    FailureCause.ACCOUNT: r"insufficient[_ ](quota|credits|balance)|credit balance"
    r"|billing_(error|hard)|specified (API|workspace API) usage limits|limit: 0\b|RequestsPerDay",
    FailureCause.FILTER: r"content[_ ](filter|policy|management)|flagged|moderation",
    FailureCause.KEY: r"API[_ ]key[_ ](not valid|invalid|expired)|valid API key|invalid_api_key",
    FailureCause.CONTEXT: r"context[_ ](length|size|window)|prompt is too long|`inputs` tokens"
    r"|input token count|input tokens exceed|exceeds? the available context",
    FailureCause.OTHER_API: r"v1/responses|responses (API|endpoint)|not a chat model",
}


@dataclass(frozen=True)
class FailedResponse:
    """A failure is a response without a reply. `status` is 0 if the endpoint did not answer.

    `tokens` are those that the endpoint counted all the same.
    """

    status: int
    text: str
    retry_after: float | None = None
    tokens: int = 0

    @property
    def cause(self) -> FailureCause:
        named = [
            cause for cause, text in _CAUSES_BY_TEXT.items() if re.search(text, self.text, re.I)
        ]
        if (
            self.status >= 500 and FailureCause.CONTEXT in named
        ):  # no retry would make the prompt fit
            return FailureCause.CONTEXT
        if self.status in (503, 529) or (self.status >= 500 and _OVERLOADED.search(self.text)):
            return FailureCause.RATE
        if not self.status or self.status in (408, 409) or self.status >= 500:
            return FailureCause.PASSING
        if named and (self.status != 429 or named[0] is FailureCause.ACCOUNT):
            return named[0]
        if self.status == 402:
            return FailureCause.ACCOUNT if self.retry_after is None else FailureCause.RATE
        return {401: FailureCause.KEY, 429: FailureCause.RATE}.get(
            self.status, FailureCause.REQUEST
        )


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None
    thinking: "str | list[_Part] | None" = None
    thought: bool | None = None
    refusal: str | None = None


class _Message(BaseModel):
    content: str | list[_Part | str] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Details(BaseModel):
    reasoning_tokens: _Count = None


class _Usage(BaseModel):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    reasoning_tokens: _Count = None
    completion_tokens_details: _Details | None = None

    def split(self) -> tuple[int, int, int]:
        """Returns the tokens of the prompt, the answer and the reasoning.

        Most servers count reasoning within the completion. Gemini has it only in the total.
        """
        prompt, completion = self.prompt_tokens or 0, self.completion_tokens or 0
        beyond = (self.total_tokens or 0) - prompt - completion
        if prompt and beyond > 0:
            return prompt, completion, beyond
        details = self.completion_tokens_details or _Details()
        reasoning = details.reasoning_tokens or self.reasoning_tokens or 0
        return prompt, max(0, completion - reasoning), reasoning


class _Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    provider: Any = None
    error: Any = None


_BODY = TypeAdapter[Any](_Completion | Annotated[list[_Completion], Field(min_length=1)])


def read(
    status: int, headers: Mapping[str, str], body: bytes, limit: int
) -> Reply | FailedResponse:
    """Reads a response. `limit` is the token limit that was sent, or 0 if none was."""
    answer = _read(status, headers, body, limit)
    if (
        isinstance(answer, FailedResponse)
        and answer.status != 429
        and _LIMIT_REACHED.search(answer.text)
    ):
        return Reply("", truncated=True, tokens=limit)
    return answer


def _read(
    status: int, headers: Mapping[str, str], body: bytes, limit: int
) -> Reply | FailedResponse:
    text = body[:20_000].decode(errors="replace")
    if status != 200:
        return FailedResponse(status, text, _retry_after(headers, text))
    try:
        completion = _BODY.validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:]))
        return FailedResponse(
            200, f"It is no chat completion: {place} {first['msg']}. Check the URL"
        )
    if isinstance(completion, list):
        completion = completion[0]
    choice = completion.choices[0] if completion.choices else _Choice()
    reason = (choice.finish_reason or "").lower()
    fault = completion.error or choice.error
    if fault or reason in _INTERRUPTED:
        code = str(fault.get("code")) if isinstance(fault, dict) else ""
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else _guess_status(str(fault))
        return FailedResponse(
            status, str(fault or f"finish_reason is {reason}"), _retry_after(headers, "")
        )
    if completion.choices is None and not completion.usage:
        return FailedResponse(200, "It is no chat completion: choices is missing. Check the URL")
    return _reply(completion, choice.message or _Message(), reason, limit)


def _reply(
    completion: _Completion, message: _Message, reason: str, limit: int
) -> Reply | FailedResponse:
    parts = _parts(message.content)
    prompt_tokens, tokens, reasoning_tokens = (completion.usage or _Usage()).split()
    paid = prompt_tokens + tokens + reasoning_tokens
    if message.refusal or any(part.refusal for part in parts):
        return FailedResponse(400, "content_filter: the model refused", tokens=paid)
    if reason and reason not in _FINISHED + _CUT_OFF:
        return FailedResponse(400, f"content_filter: finish_reason is {reason}", tokens=paid)
    thoughts = [part for part in parts if part.thought or part.type in _THOUGHT_PARTS]
    texts = [part.text or "" for part in parts if "text" in part.type and part not in thoughts]
    reasoning = [each.text or "" for part in thoughts for each in (part, *_parts(part.thinking))]
    provider = completion.provider if isinstance(completion.provider, str) else ""
    # Some servers say "stop" at the limit, and some do not count the last token. One that went far
    # past the limit has ignored it.
    is_at_limit = limit > 1 and any(
        limit - 1 <= used <= limit + _OVERSHOOT for used in (tokens, tokens + reasoning_tokens)
    )
    return Reply(
        "".join(texts),
        reason in _CUT_OFF or is_at_limit,
        prompt_tokens,
        tokens,
        reasoning=message.reasoning_content or message.reasoning or "".join(reasoning),
        reasoning_tokens=reasoning_tokens,
        exchange=Exchange(
            served_model=completion.model or "",
            fingerprint=" ".join(filter(None, [provider, completion.system_fingerprint])),
            finish_reason=reason,
        ),
    )


def _parts(content: str | list[_Part | str] | list[_Part] | None) -> list[_Part]:
    members = [content] if isinstance(content, str) else content or []
    return [_Part(text=member) if isinstance(member, str) else member for member in members]


def _guess_status(fault: str) -> int:
    """Guesses the status of an error that came inside a 200 without one."""
    if re.search(r"(?i)rate.?limit", fault):
        return 429
    is_known = any(re.search(pattern, fault, re.I) for pattern in _CAUSES_BY_TEXT.values())
    return 400 if is_known or "invalid_request" in fault else 502


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """Returns the seconds to wait, which come as a number, as a date, or in Gemini's body."""
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)
    after = headers.get("retry-after", "") or (in_body[1] if in_body else "")
    for value, unit in ((headers.get("retry-after-ms", ""), 0.001), (after, 1)):
        if re.fullmatch(r"\d+(\.\d*)?", value):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    return None
