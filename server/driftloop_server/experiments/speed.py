"""Times a local model, and estimates from that how long a run will take."""

import asyncio
import time
from dataclasses import replace
from random import Random
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.backend import Backend, Prompt, Sampling
from driftloop_server.core.errors import PromptTooLongError

_TRIAL_TOKENS = 384  # of all slots together
_SHORTEST_TRIAL = 4
_TRIAL_NUMBERS = 60  # in a prompt, each of which takes a few tokens
_SHARED_TOKENS = 30  # of each prompt, which are read once for all
# An estimate of cost allows for long replies, and for chains that never reach a fixed point.
_SHARE_USED = 0.7


class Speed(NamedTuple):
    """These are tokens a second, with the model's batch full."""

    reading: float
    writing: float

    def estimate_seconds(self, cost: messages.CostEstimate) -> float:
        read = max(0, cost.prompt_tokens - _SHARED_TOKENS * cost.requests)
        return _SHARE_USED * (read / self.reading + cost.reply_tokens / self.writing)


async def measure_speed(model: Backend) -> Speed:
    writing = await _time_writing(model)
    numbers = Random().choices(range(1000), k=_TRIAL_NUMBERS)  # no earlier prompt began so
    began, sampling = time.monotonic(), Sampling(max_tokens=1, max_thinking_tokens=1)
    try:
        reply = await model.generate(Prompt(" ".join(map(str, numbers))), sampling)
    except PromptTooLongError:
        return Speed(writing, writing)
    return Speed(max(1, reply.prompt_tokens) / (time.monotonic() - began), writing)


async def _time_writing(model: Backend) -> float:
    """Fills the model's batch with sampled stories, which no draft can guess."""

    async def write(most_tokens: int) -> int:
        sampling = Sampling(temperature=1, max_tokens=most_tokens, max_thinking_tokens=most_tokens)
        replies = await asyncio.gather(
            *(
                model.generate(Prompt("Tell a long story."), replace(sampling, seed=seed))
                for seed in range(model.provenance.parallel)
            )
        )
        return sum(reply.tokens + reply.reasoning_tokens for reply in replies)

    await write(1)  # this reads the weights and the prompt, which is not to be timed
    began = time.monotonic()
    tokens = await write(max(_SHORTEST_TRIAL, _TRIAL_TOKENS // model.provenance.parallel))
    return round(tokens / (time.monotonic() - began), 1)
