"""Implements the Backend Protocol on an OpenAI-compatible chat endpoint."""

import asyncio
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
from driftloop_server.models.endpoint import context, responses
from driftloop_server.models.endpoint.failures import error_for
from driftloop_server.models.endpoint.fields import SWITCHES, Dialect
from driftloop_server.models.endpoint.responses import FailedResponse, FailureCause
from driftloop_server.models.endpoint.setup import SHORTEST_KEY, EndpointSetup
from driftloop_server.models.endpoint.throttle import Throttle

_RETRIES = 5
_FIRST_PAUSE = 0.5
_TIMEOUT_SECONDS = 1800
_EMPTY_TRIES = 2
_LEAD_SECONDS = 5  # how long other requests wait for what the first one finds out
_NOTABLE_PAUSE = 5
_USUAL_HEADERS = "Accept", "Content-Type", "User-Agent"

log = structlog.get_logger()


@dataclass
class _Findings:
    """These are what requests with the same sampling settings have found out about an endpoint."""

    dialect: Dialect = field(default_factory=Dialect)
    thinks: bool = False
    first_request: asyncio.Event | None = None


class EndpointBackend:
    # Servers differ in how they take a prefill, and one that ignores it says nothing.
    prefills = deterministic = False

    def __init__(self, setup: EndpointSetup, parallel: int, patience: float) -> None:
        """`patience` is the longest wait, in seconds, for a rate limit to pass."""
        import openai  # imported late, as it takes half a second

        self._setup = setup
        self._patience = patience
        self._throttle = Throttle(parallel)
        self._secrets = setup.secrets
        self._subject = setup.subject
        self._findings = lru_cache(64)(lambda *_: _Findings())
        self.provenance = Provenance(
            endpoint_model=setup.name,
            parallel=parallel,
            endpoint_fields=secrets.redacted_json(dict(setup.fields)) if setup.fields else "",
            endpoint_headers=tuple(sorted(setup.headers)),
        )
        client = openai.AsyncOpenAI(
            base_url=setup.url,
            api_key=setup.key or "none",
            max_retries=0,
            timeout=openai.Timeout(_TIMEOUT_SECONDS, connect=5),
            # A redirect would take the headers and the fields to wherever it points.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        self._completions = client.chat.completions.with_raw_response
        # The library adds headers from OPENAI_* variables. They may hold keys, so they are dropped.
        headers: dict[str, str | None] = {
            name: None for name in client.default_headers if name not in _USUAL_HEADERS
        }
        spelled = {name.lower(): name for name in client.default_headers}
        for name, value in {"Authorization": f"Bearer {client.api_key}", **setup.headers}.items():
            headers[spelled.get(name.lower(), name.title())] = value
        self._headers: dict[str, Any] = {n: value or openai.omit for n, value in headers.items()}

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        """Does nothing, since only the endpoint knows the size of its context."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """Sends the first request alone, so that a bad key or a refused field is met only once."""
        findings = self._findings(replace(sampling, seed=0, max_tokens=0))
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
        paid = empty_replies = 0
        try:
            while empty_replies < _EMPTY_TRIES:
                thinks = findings.thinks or sampling.thinking is Thinking.ON
                answer, limit = await self._ask(message, sampling, findings, thinks=thinks)
                retried_tokens = paid
                paid += answer.total_tokens
                reply = with_reasoning_apart(answer, is_thinking=thinks)
                self._require_whole_prompt(sampling.system + message, reply)
                # A reply that ends inside its reasoning may have stopped of its own accord, so the
                # context is blamed only if the tokens add up to a usual size of one.
                is_full = context.is_a_usual_size(answer.total_tokens)
                if answer.truncated or (reply.truncated and is_full):
                    self._require_whole_limit(reply, sampling, limit)
                self._require_allowed_thinking(reply, sampling)
                has_thought = reply.has_reasoning or (reply.truncated and not reply.text.strip())
                if has_thought and sampling.thinking is Thinking.AUTO:
                    findings.thinks = True
                lacked_room_to_think = (
                    reply.truncated and has_thought and findings.thinks and not thinks
                )
                if not reply.truncated and not reply.text.strip():
                    empty_replies += 1
                elif not lacked_room_to_think:
                    size = len(reply.text.encode())
                    require_within("text_bytes", size, f"a reply of {self._subject}")
                    exchange = replace(reply.exchange or Exchange(), retried_tokens=retried_tokens)
                    return replace(reply, exchange=exchange)
            raise WithheldReplyError(f"{self._subject} gave an empty reply {_EMPTY_TRIES} times")
        except ServiceError as error:
            error.unused_tokens += paid
            raise

    async def _ask(
        self, message: str, sampling: Sampling, findings: _Findings, *, thinks: bool
    ) -> tuple[Reply, int]:
        """Sends a request until it is answered or has failed for good.

        It returns the reply, and the limit of tokens that the request set.
        """
        given = self._setup.fields
        dialect = findings.dialect
        conversation = [{"role": "user", "content": message}]
        if sampling.system:
            conversation.insert(0, {"role": "system", "content": sampling.system})
        faults = 0
        while True:
            fields = {"model": self._setup.name} | dialect.fields(
                sampling, thinks=thinks, given=given
            )
            async with self._throttle.slot():
                answer = await self._post(conversation, fields, dialect)
                if isinstance(answer, Reply):
                    self._throttle.succeeded()
                    # Kept only once it has worked, since an error may name a field by chance.
                    findings.dialect = dialect
                    return answer, _limit(fields)
                cause = answer.cause
                if cause is FailureCause.RATE:
                    self._slow_down(answer)
                    continue
            if cause is FailureCause.PASSING and faults < _RETRIES and self._can_wait(answer):
                await asyncio.sleep(answer.retry_after or _FIRST_PAUSE * 2**faults)
                faults += 1
            elif cause is FailureCause.REQUEST and (
                adapted := dialect.adapted(answer.text, sampling, fields, given)
            ):
                dialect = adapted
                if sampling.thinking is Thinking.ON and set(SWITCHES) <= set(dialect.refused):
                    raise EndpointRefusedError(
                        f"{self._subject} takes no request to think. Use --thinking auto"
                    )
            else:
                error = error_for(answer, self._shown(answer.text), self._setup, _RETRIES + 1)
                error.unused_tokens = answer.tokens
                raise error

    async def _post(
        self, conversation: Any, fields: dict[str, Any], dialect: Dialect
    ) -> Reply | FailedResponse:
        import openai

        began = time.monotonic()
        try:
            response = (
                await self._completions.create(
                    model=self._setup.name,
                    messages=conversation,
                    extra_body=fields,
                    extra_headers=self._headers,
                )
            ).http_response
        except openai.APIConnectionError:
            return FailedResponse(0, "")
        except openai.APIStatusError as error:
            response = error.response
        limit = _limit(fields)
        answer = responses.read(response.status_code, response.headers, response.content, limit)
        if isinstance(answer, FailedResponse):
            return answer
        said = answer.exchange or Exchange()
        exchange = Exchange(
            served_model=self._shown(said.served_model),
            fingerprint=self._shown(said.fingerprint),
            request=secrets.redacted_json(fields),
            refused_fields=dialect.refused,
            finish_reason=said.finish_reason,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - began, 3),
        )
        # A short key, such as a local server's placeholder, may be a word of a true reply.
        words = (secret.split()[-1] for secret in self._secrets if secret.strip())
        keys = [word for word in words if len(word) >= SHORTEST_KEY]
        text, reasoning = (secrets.without(keys, each) for each in (answer.text, answer.reasoning))
        return replace(answer, text=text, reasoning=reasoning, exchange=exchange)

    def _require_whole_prompt(self, message: str, reply: Reply) -> None:
        if context.has_cut_prompt(message, reply.prompt_tokens):
            raise PromptTooLongError(
                f"{self._subject} counted {reply.prompt_tokens:,} tokens for {len(message):,} "
                "characters, so it has cut the prompt. Raise its context"
            )

    def _require_whole_limit(self, reply: Reply, sampling: Sampling, limit: int) -> None:
        if context.has_cut_reply(reply, sampling, limit):
            used = reply.tokens + reply.reasoning_tokens
            flag = "--max-thinking-tokens" if limit > sampling.max_tokens else "--max-tokens"
            raise PromptTooLongError(
                f"{self._subject} cut a reply at {used:,} of {limit:,} tokens, so its context is "
                f"too small. Raise its context, or lower {flag}"
            )

    def _require_allowed_thinking(self, reply: Reply, sampling: Sampling) -> None:
        if reply.has_reasoning and sampling.thinking is Thinking.OFF:
            raise EndpointRefusedError(
                f"{self._subject} thinks although it was asked not to. Use --thinking auto, "
                "or switch thinking off in its own way with --endpoint-field"
            )

    def _slow_down(self, failure: FailedResponse) -> None:
        pause = self._throttle.limited(failure.retry_after, self._patience)
        if pause is None:
            raise BackEndDownError(
                f"{self._subject} limits the rate, or is overloaded, for longer than "
                f"--endpoint-patience ({self._patience:g} s). It answered {failure.status}. "
                f"{self._shown(failure.text)}"
            )
        if pause >= _NOTABLE_PAUSE:
            log.warning(
                "the endpoint limits the rate or is overloaded, so requests pause",
                model=self._setup.alias,
                seconds=round(pause),
                parallel=int(self._throttle.width),
            )

    def _can_wait(self, failure: FailedResponse) -> bool:
        return (failure.retry_after or 0) <= self._patience

    def _shown(self, text: str) -> str:
        hidden = secrets.without_masked_keys(secrets.without(self._secrets, text))
        return " ".join(hidden.split())[:400]


def _limit(fields: Mapping[str, Any]) -> int:
    """Returns the limit of tokens that a request sets, or 0 if it sets none."""
    limit = fields.get("max_completion_tokens", fields.get("max_tokens"))
    return limit if isinstance(limit, int) else 0
