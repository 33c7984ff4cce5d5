"""Builds a request's fields, and adapts them to what an endpoint says that it refuses.

No list of providers could stay current, and a refused request costs nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from driftloop_server.core.backend import Sampling, Thinking
from driftloop_server.core.reasoning import LAST_THOUGHT

# OpenAI, Gemini, Ollama and OpenRouter take the first, vLLM, SGLang and llama-server the second,
# and Claude the third. Each ignores the others, or refuses them by name.
SWITCHES = "reasoning_effort", "chat_template_kwargs", "thinking"
# With these, llama-server closes reasoning at its limit. The message shows that it has.
_BUDGET_FIELDS = "thinking_budget_tokens", "reasoning_budget_message"
# llama-server takes the first, and vLLM, SGLang and OpenRouter the second.
_REPEAT_PENALTIES = "repeat_penalty", "repetition_penalty"
_SENT_IF_SET = "top_k", "min_p", "presence_penalty", "frequency_penalty"
# If an error names several fields, the first of these is dropped, since it matters least.
_DROPPABLE = "top_p", "seed", "reasoning_effort", "chat_template_kwargs", "temperature", "thinking"
_NOT_TAKEN = re.compile(
    r"(?i)unsupported|not support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed)"
    r"|extra_forbidden|input should be '"
)


@dataclass(frozen=True)
class Dialect:
    """A dialect is how an endpoint's requests differ from our first guess."""

    limit_field: str = "max_tokens"
    thinking_type: str = "enabled"
    refused: tuple[str, ...] = ()

    def fields(
        self, sampling: Sampling, *, thinks: bool, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Returns the fields to send. Those that the operator has `given` win, and None drops."""
        limit = sampling.max_tokens
        if thinks:
            limit += sampling.max_thinking_tokens
        limit_field = self.limit_field
        drops_max_tokens = "max_tokens" in given and given["max_tokens"] is None
        if drops_max_tokens or "max_completion_tokens" in given:
            limit_field = "max_completion_tokens"
        fields: dict[str, Any] = {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            limit_field: limit,
            "seed": sampling.seed,
        }
        fields |= {name: value for name in _SENT_IF_SET if (value := getattr(sampling, name))}
        if sampling.repeat_penalty != 1:
            fields |= dict.fromkeys(_REPEAT_PENALTIES, sampling.repeat_penalty)
        if thinks:
            fields |= zip(_BUDGET_FIELDS, (sampling.max_thinking_tokens, LAST_THOUGHT), strict=True)
        if sampling.thinking is not Thinking.AUTO:
            fields |= self._switches(sampling)
        kept = {name: value for name, value in fields.items() if name not in self.refused}
        return {name: value for name, value in (kept | dict(given)).items() if value is not None}

    def adapted(
        self, error: str, sampling: Sampling, sent: Mapping[str, Any], given: Mapping[str, Any]
    ) -> "Dialect | None":
        """Returns a dialect that avoids what the error names, or None if none would be right.

        A setting that was asked for is never dropped, nor is the operator's field.
        """
        ours = sent.keys() - given.keys()
        named = [name for name in sent if name in ours and re.search(rf"\b{name}\b", error)]
        if "max_tokens" in named and "max_completion_tokens" in error and _NOT_TAKEN.search(error):
            return replace(self, limit_field="max_completion_tokens")
        without_budget = replace(self, refused=(*self.refused, *_BUDGET_FIELDS))
        if set(named) & set(_BUDGET_FIELDS):
            return without_budget
        spellings = [name for name in _REPEAT_PENALTIES if name in named]
        if spellings and sent.keys() >= set(_REPEAT_PENALTIES):
            return replace(self, refused=(*self.refused, spellings[0]))
        asked = {"top_p": sampling.top_p != 1, "temperature": sampling.temperature not in (0, 1)}
        for name in _DROPPABLE:
            if name not in named or asked.get(name):
                continue
            if name == "thinking" and "adaptive" in error and sent[name]["type"] == "enabled":
                if "temperature" in named:
                    return None
                return replace(self, thinking_type="adaptive")
            if name not in SWITCHES or _NOT_TAKEN.search(error):
                return replace(self, refused=(*self.refused, name))
        # Nobody asked for these, so they must not fail a run on an endpoint that names no field.
        return without_budget if ours & set(_BUDGET_FIELDS) else None

    def _switches(self, sampling: Sampling) -> dict[str, Any]:
        is_on = sampling.thinking is Thinking.ON
        thinking: dict[str, Any] = {"type": self.thinking_type if is_on else "disabled"}
        if thinking["type"] == "enabled":
            thinking["budget_tokens"] = sampling.max_thinking_tokens
        return {
            "reasoning_effort": "medium" if is_on else "none",
            "chat_template_kwargs": {"enable_thinking": is_on, "thinking": is_on},
            "thinking": thinking,
        }
