"""Estimates the tokens of a run without a tokenizer, since an endpoint's is not known."""

from dataclasses import dataclass

from driftloop_server.core.backend import Prompt, Sampling, Thinking

_CHARACTERS_A_TOKEN = 3.3  # between the 4 of English and the 3 or fewer of code
_TEMPLATE_TOKENS = 30


@dataclass
class CostEstimate:
    """An estimate adds up requests. Its fields mirror CostEstimate in cost.proto."""

    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    most_tokens: int = 0
    most_reasoning_tokens: int = 0

    def add(self, prompt: int, reply: int, sampling: Sampling, *, longest_prompt: int) -> None:
        self.requests += 1
        self.prompt_tokens += prompt
        self.reply_tokens += min(reply, sampling.max_tokens)
        self.most_tokens += max(prompt, longest_prompt) + sampling.max_tokens
        if sampling.thinking is not Thinking.OFF:
            self.most_reasoning_tokens += sampling.max_thinking_tokens


def tokens_in(text: str) -> int:
    return round(len(text.encode(errors="replace")) / _CHARACTERS_A_TOKEN)


def tokens_of(prompt: Prompt) -> int:
    return _TEMPLATE_TOKENS + tokens_in(prompt.message + prompt.prefill)
