"""Times a local model, and estimates from that how long a look will take."""

import asyncio
import time
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Backend, Prompt, Sampling

_TRIAL_TOKENS = 384  # of all slots together
_SHORTEST_TRIAL = 4
# The tokens of prompts are read faster than those of replies are written, and many are shared.
_COST_OF_A_PROMPT_TOKEN = 0.2
# An estimate of cost allows for long replies, and for chains that never reach a fixed point.
_SHARE_USED = 0.55


async def measure_tokens_per_second(model: Backend) -> float:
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


def estimate_seconds(cost: messages.CostEstimate, tokens_per_second: float) -> float:
    tokens = cost.reply_tokens + _COST_OF_A_PROMPT_TOKEN * cost.prompt_tokens
    return _SHARE_USED * tokens / tokens_per_second
