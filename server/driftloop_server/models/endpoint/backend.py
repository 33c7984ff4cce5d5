"""Implements the Backend Protocol on an OpenAI-compatible chat endpoint."""

import asyncio
import os
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from driftloop_server.core.backend import OnText, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.errors import BackEndDownError, EndpointRefusedError, ModelLoadError
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import Settings

_SPEC = re.compile(r"(?:(?P<alias>[\w.:-]+)=)?(?P<url>https?://[^#]*)(?:#(?P<name>.*))?", re.DOTALL)
_KEY = "DRIFTLOOP_API_KEY"
_RETRIES, _TIMEOUT_SECONDS = 5, 600


@dataclass(frozen=True)
class Endpoint:
    """An endpoint is written `[ALIAS=]URL[#NAME]`. Each of ALIAS and NAME defaults to the other."""

    alias: str
    url: str
    name: str

    @classmethod
    def parse(cls, spec: str) -> "Endpoint | None":
        if not (match := _SPEC.fullmatch(spec)):
            return None
        if re.search("[@?]", match["url"]):  # the error omits the URL, which may hold a secret
            raise ModelLoadError(f"an endpoint's URL takes no login and no query. Set {_KEY}")
        if not (alias := match["alias"] or match["name"]):
            raise ModelLoadError(f"name the endpoint's model, as in {match['url']}#NAME")
        return cls(alias, match["url"], match["name"] or alias)

    def connect(self, settings: Settings) -> "EndpointBackend":
        return EndpointBackend(self, settings.parallel)

    def key(self) -> str:
        variable = f"{_KEY}_{re.sub(r'[^A-Z0-9]', '_', self.alias.upper())}"
        key = os.environ.get(variable, os.environ.get(_KEY, "")).strip()
        if not re.fullmatch("[!-~]*", key):
            raise ModelLoadError(f"the key of {self.alias} holds a character that no header takes")
        return key


class _Message(BaseModel):
    content: str | None = Field(default=None, max_length=LIMITS["text_bytes"])
    refusal: None = None


class _Choice(BaseModel):
    message: _Message
    # Any other, such as "abort" or "content_filter", is not the model's doing.
    finish_reason: Literal["stop", "length"]


class _Usage(BaseModel):
    prompt_tokens: int = Field(default=0, ge=0, lt=2**32)
    completion_tokens: int = Field(default=0, ge=0, lt=2**32)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class EndpointBackend:
    # Servers differ in how they take a prefill, and one that ignores it says nothing.
    prefills = deterministic = False

    def __init__(self, endpoint: Endpoint, parallel: int) -> None:
        import openai  # it takes half a second

        self._endpoint, self._key = endpoint, endpoint.key()
        self.provenance = Provenance(endpoint_model=endpoint.name, parallel=parallel)
        self._slots = asyncio.Semaphore(parallel)
        key = self._key or "none"
        # Each is named, or the library would send what the environment holds for OpenAI.
        headers: dict[str, Any] = dict.fromkeys(
            ["OpenAI-Organization", "OpenAI-Project"], openai.omit
        )
        self._completions = openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=key,
            default_headers=headers | {"Authorization": f"Bearer {key}"},
            max_retries=_RETRIES,
            timeout=openai.Timeout(_TIMEOUT_SECONDS, connect=5),
        ).chat.completions.with_raw_response

    async def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        """Does nothing, since only the endpoint knows the size of its context."""

    async def generate(
        self,
        prompt: Prompt,
        sampling: Sampling,
        on_text: OnText | None = None,
    ) -> Reply:
        async with self._slots:
            completion = await self._ask(prompt.message, sampling.portable())
        choice, usage = completion.choices[0], completion.usage or _Usage()
        text, truncated = choice.message.content or "", choice.finish_reason == "length"
        if truncated and 0 < usage.completion_tokens < sampling.max_tokens - 1:
            raise EndpointRefusedError(
                f"the endpoint of {self._endpoint.alias} cut a reply at {usage.completion_tokens} "
                f"of {sampling.max_tokens} tokens. Raise its context, or lower --max-tokens"
            )
        if on_text and text:
            await on_text(text)
        return Reply(text, truncated, usage.prompt_tokens, usage.completion_tokens)

    def close(self) -> None:
        """Does nothing, since an endpoint holds no memory here and is never unloaded."""

    async def _ask(self, message: str, sampling: Sampling) -> _Completion:
        import openai

        endpoint = f"the endpoint of {self._endpoint.alias}"
        try:
            response = await self._completions.create(
                model=self._endpoint.name,
                messages=[{"role": "user", "content": message}],
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=sampling.max_tokens,
                seed=sampling.seed,
            )
            return _Completion.model_validate_json(response.content)
        except openai.APIConnectionError:
            raise BackEndDownError(f"{endpoint} did not answer in {_RETRIES + 1} tries") from None
        except openai.APIStatusError as error:
            status = error.status_code
            kind = BackEndDownError if status == 429 or status >= 500 else EndpointRefusedError
            # A refusal of the key may quote it, whole or in part.
            said = (
                f"Check {_KEY}" if status in (401, 403) else self._without_key(error.response.text)
            )
            raise kind(f"{endpoint} answered {status}. {said[:300]}") from None
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
            raise EndpointRefusedError(f"{endpoint} gave no chat completion: {problem}") from None

    def _without_key(self, text: str) -> str:
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())
