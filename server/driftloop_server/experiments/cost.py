"""Estimates the tokens of a run without a tokenizer, since an endpoint's is not known."""

from collections.abc import Iterable
from typing import TypeVar

from driftloop import messages
from driftloop_server.core.backend import Prompt, Sampling, Thinking

Counts = TypeVar("Counts", messages.CostEstimate, messages.Usage)
_CHARACTERS_A_TOKEN = 3.3  # between the 4 of English and the 3 or fewer of code
_TEMPLATE_TOKENS = 30


def add_request(
    estimate: messages.CostEstimate,
    prompt: int,
    reply: int,
    sampling: Sampling,
    *,
    longest_prompt: int = 0,
) -> None:
    """Adds one request, given the likely tokens of its prompt and of its reply."""
    system = guess_tokens(sampling.system)
    estimate.requests += 1
    estimate.prompt_tokens += system + prompt
    estimate.reply_tokens += min(reply, sampling.max_tokens)
    estimate.most_tokens += system + max(prompt, longest_prompt) + sampling.max_tokens
    if sampling.thinking is not Thinking.OFF:
        estimate.most_reasoning_tokens += sampling.max_thinking_tokens


def add_up(kind: type[Counts], parts: Iterable[Counts]) -> Counts:
    total = kind()
    for part in parts:
        for field, value in part.ListFields():
            setattr(total, field.name, getattr(total, field.name) + value)
    return total


def guess_tokens(text: str) -> int:
    return round(len(text.encode(errors="replace")) / _CHARACTERS_A_TOKEN)


def guess_prompt_tokens(prompt: Prompt) -> int:
    return _TEMPLATE_TOKENS + guess_tokens(prompt.message + prompt.prefill)
