"""Implements the Backend Protocol on an OpenAI-compatible chat endpoint."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import structlog

from driftloop_server.core import secrets
from driftloop_server.core.backend import (
    Exchange,
    OnText,
    Prompt,
    Provenance,
    Reply,
    Sampling,
    Thinking,
)
from driftloop_server.core.errors import (
    BackEndDownError,
    EndpointRefusedError,
    PromptTooLongError,
    ServiceError,
    WithheldReplyError,
)
from driftloop_server.core.limits import require_within
from driftloop_server.core.reasoning import with_reasoning_apart
from driftloop_server.models.endpoint import responses
from driftloop_server.models.endpoint.fields import SWITCHES, Dialect
from driftloop_server.models.endpoint.responses import Cause, Failure
from driftloop_server.models.endpoint.throttle import Throttle

KEY_VARIABLE = "DRIFTLOOP_API_KEY"
_RETRIES, _FIRST_PAUSE, _TIMEOUT_SECONDS = 5, 0.5, 1800
_EMPTY_TRIES = 2
_LEAD_SECONDS = 5  # how long other requests wait for what the first one finds out
_NOTABLE_PAUSE = 5
_SHORTEST_KEY = 12

log = structlog.get_logger()


@dataclass(frozen=True)
class Setup:
    """A setup is all that the operator says of one endpoint. None drops a field or a header."""

    alias: str
    url: str = field(repr=False)
    name: str
    key: str = field(repr=False)
    fields: Mapping[str, Any] = field(repr=False)
    headers: Mapping[str, str | None] = field(repr=False)


@dataclass
class _Findings:
    """These are what requests with the same sampling settings have found out about an endpoint."""

    dialect: Dialect = field(default_factory=Dialect)
    thinks: bool = False
    first_request: asyncio.Event | None = None


class EndpointBackend:
    # Servers differ in how they take a prefill, and one that ignores it says nothing.
    prefills = deterministic = False

    def __init__(self, setup: Setup, parallel: int, patience: float) -> None:
        """`patience` is the longest wait, in seconds, for a rate limit to pass."""
        import openai  # it takes half a second

        self._setup, self._patience, self._throttle = setup, patience, Throttle(parallel)
        in_headers = filter(None, setup.headers.values())
        self._secrets = [setup.key, *in_headers, *secrets.secrets_in(dict(setup.fields))]
        self._subject = f"the endpoint of {setup.alias}"
        self._findings = lru_cache(64)(lambda *_: _Findings())
        self.provenance = Provenance(
            endpoint_model=setup.name,
            parallel=parallel,
            endpoint_fields=self._recorded(setup.fields) if setup.fields else "",
            endpoint_headers=tuple(sorted(setup.headers)),
        )
        key = setup.key or "none"
        # Each is named, or the library would send what the environment holds for OpenAI.
        headers = {"Authorization": f"Bearer {key}", "OpenAI-Organization": None}
        headers |= {"OpenAI-Project": None}
        spelled = {name.lower(): name for name in headers}
        headers |= {spelled.get(n.lower(), n.title()): value for n, value in setup.headers.items()}
        self._headers: dict[str, Any] = {n: value or openai.omit for n, value in headers.items()}
        self._completions = openai.AsyncOpenAI(
            base_url=setup.url,
            api_key=key,
            max_retries=0,
            timeout=openai.Timeout(_TIMEOUT_SECONDS, connect=5),
        ).chat.completions.with_raw_response

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        """Does nothing, since only the endpoint knows the size of its context."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """Sends the first request alone, so that a bad key or a refused field is met only once."""
        findings = self._findings(sampling.temperature, sampling.top_p, sampling.thinking)
        if first := findings.first_request:
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _LEAD_SECONDS)
        else:
            findings.first_request = asyncio.Event()
        try:
            reply = await self._usable_reply(prompt.message, sampling.portable(), findings)
        finally:
            if not first and findings.first_request:
                findings.first_request.set()
        if on_text and reply.text:
            await on_text(reply.text)
        return reply

    def close(self) -> None:
        """Does nothing, since an endpoint holds no memory here and is never unloaded."""

    async def _usable_reply(self, message: str, sampling: Sampling, findings: _Findings) -> Reply:
        """Asks again for an empty reply, and for one that shows too late that the model thinks."""
        retried_tokens = empty_replies = 0
        while empty_replies < _EMPTY_TRIES:
            thinks = findings.thinks or sampling.thinking is Thinking.ON
            reply = await self._ask(message, sampling, findings, thinks=thinks)
            reply = with_reasoning_apart(reply, is_thinking=thinks)
            has_thought = reply.has_reasoning or (reply.truncated and not reply.text.strip())
            if reply.has_reasoning and sampling.thinking is Thinking.OFF:
                raise EndpointRefusedError(
                    f"{self._subject} thinks although it was asked not to. Use --thinking auto, "
                    "or switch thinking off in its own way with --endpoint-field"
                )
            if reply.truncated and not has_thought:
                self._require_whole_limit(reply, sampling)
            findings.thinks |= has_thought and sampling.thinking is Thinking.AUTO
            if not reply.truncated and not reply.text.strip():
                empty_replies += 1
            elif not (reply.truncated and has_thought and findings.thinks and not thinks):
                require_within(
                    "text_bytes", len(reply.text.encode()), f"a reply of {self._subject}"
                )
                exchange = replace(reply.exchange or Exchange(), retried_tokens=retried_tokens)
                return replace(reply, exchange=exchange)
            retried_tokens += reply.total_tokens
        raise WithheldReplyError(f"{self._subject} gave an empty reply {_EMPTY_TRIES} times")

    async def _ask(
        self, message: str, sampling: Sampling, findings: _Findings, *, thinks: bool
    ) -> Reply:
        """Sends a request until it is answered, or has failed for good."""
        given, dialect, faults = self._setup.fields, findings.dialect, 0
        while True:
            fields = {"model": self._setup.name} | dialect.fields(
                sampling, thinks=thinks, given=given
            )
            async with self._throttle.slot():
                answer = await self._post(message, fields, dialect)
                if isinstance(answer, Reply):
                    self._throttle.succeeded()
                    findings.dialect = dialect  # only now, as an error may name fields by chance
                    return answer
                if (cause := answer.cause) is Cause.RATE:
                    self._slow_down(answer)
                    continue
            if cause is Cause.PASSING and faults < _RETRIES and self._can_wait(answer):
                await asyncio.sleep(answer.retry_after or _FIRST_PAUSE * 2**faults)
                faults += 1
            elif cause is Cause.REQUEST and (
                adapted := dialect.adapted(answer.text, sampling, fields, given)
            ):
                dialect = adapted
                if sampling.thinking is Thinking.ON and set(SWITCHES) <= set(dialect.refused):
                    raise EndpointRefusedError(
                        f"{self._subject} takes no request to think. Use --thinking auto"
                    )
            else:
                raise self._error(answer)

    async def _post(
        self, message: str, fields: dict[str, Any], dialect: Dialect
    ) -> Reply | Failure:
        import openai

        began = time.monotonic()
        try:
            response = (
                await self._completions.create(
                    model=self._setup.name,
                    messages=[{"role": "user", "content": message}],
                    extra_body=fields,
                    extra_headers=self._headers,
                )
            ).http_response
        except openai.APIConnectionError:
            return Failure(0, "")
        except openai.APIStatusError as error:
            response = error.response
        limit = fields.get("max_completion_tokens", fields.get("max_tokens"))
        limit = limit if isinstance(limit, int) else 0
        answer = responses.read(response.status_code, response.headers, response.content, limit)
        if isinstance(answer, Failure):
            return answer
        said = answer.exchange or Exchange()
        exchange = Exchange(
            served_model=self._shown(said.served_model),
            fingerprint=self._shown(said.fingerprint),
            request=self._recorded(fields),
            refused_fields=dialect.refused,
            finish_reason=said.finish_reason,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - began, 3),
        )
        # A short key, such as a local server's placeholder, may be a word of a true reply.
        keys = [key for key in self._secrets if len(key) >= _SHORTEST_KEY]
        text, reasoning = (secrets.without(keys, each) for each in (answer.text, answer.reasoning))
        return replace(answer, text=text, reasoning=reasoning, exchange=exchange)

    def _require_whole_limit(self, reply: Reply, sampling: Sampling) -> None:
        """Raises if a reply was cut off by the endpoint's context, and not by our limit."""
        is_ours = not {"max_tokens", "max_completion_tokens"} & self._setup.fields.keys()
        if is_ours and 0 < reply.tokens < sampling.max_tokens - 1:
            raise PromptTooLongError(
                f"{self._subject} cut a reply at {reply.tokens} of {sampling.max_tokens} tokens. "
                "Raise its context, or lower --max-tokens"
            )

    def _slow_down(self, failure: Failure) -> None:
        pause = self._throttle.limited(failure.retry_after, self._patience)
        if pause is None:
            raise BackEndDownError(
                f"{self._subject} limits the rate for longer than --endpoint-patience "
                f"({self._patience:g} s). {self._shown(failure.text)}"
            )
        if pause >= _NOTABLE_PAUSE:
            log.warning(
                "the endpoint limits the rate, so requests pause",
                model=self._setup.alias,
                seconds=round(pause),
                parallel=int(self._throttle.width),
            )

    def _can_wait(self, failure: Failure) -> bool:
        return (failure.retry_after or 0) <= self._patience

    def _error(self, failure: Failure) -> ServiceError:
        said = self._shown(failure.text)
        answered = f"{self._subject} answered {failure.status}"
        match failure.cause:
            case Cause.PASSING if not failure.status:
                return BackEndDownError(f"{self._subject} did not answer in {_RETRIES + 1} tries")
            case Cause.PASSING:
                return BackEndDownError(f"{answered}. {said}")
            case Cause.KEY:  # the refusal may quote the key, whole or in part
                return EndpointRefusedError(f"{answered}. Check {KEY_VARIABLE}")
            case Cause.ACCOUNT:
                return EndpointRefusedError(
                    f"{answered}: the account has no credit or quota left. {said}"
                )
            case Cause.FILTER:
                return WithheldReplyError(f"{self._subject} withheld a reply. {said}")
            case Cause.CONTEXT:
                return PromptTooLongError(
                    f"{self._subject} has too small a context. Raise its context, or lower "
                    f"--max-tokens or --max-thinking-tokens. {said}"
                )
        hint = " --endpoint-field changes or drops a field" * (failure.status in (400, 422))
        return EndpointRefusedError(f"{answered}. {said}{hint}")

    def _shown(self, text: str) -> str:
        return " ".join(secrets.without(self._secrets, text).split())[:400]

    def _recorded(self, fields: Mapping[str, Any]) -> str:
        return secrets.without(self._secrets, json.dumps(dict(fields), sort_keys=True))
