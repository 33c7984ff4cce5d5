"""Finds from an endpoint's counts of tokens that its context was too small.

Some servers, such as Ollama, drop part of a long prompt or end a reply early, and report no error.
"""

import re

from driftloop_server.core.backend import Reply, Sampling

# Tokenizers split a text into such pieces first, and then give each piece one token or more.
_PIECE = re.compile(r"[^\s\d]?[^\W\d_]+|\d{1,3}|[^\w\s]+")
_FEWEST_TOKENS_A_PIECE = 0.9
_MOST_CHARACTERS_A_TOKEN = 5  # in the count of a proxy that only estimates it from the length
_SMALLEST_CONTEXT = 240
_TEMPLATE_TOKENS = 8


def is_a_usual_size(tokens: int) -> bool:
    """Says whether so many tokens fill a context of a usual size, which is a power of two."""
    return any(abs(tokens - 2**n) <= _TEMPLATE_TOKENS for n in range(10, 21))


def has_cut_prompt(message: str, counted: int) -> bool:
    """Says whether the endpoint counted fewer tokens than the whole message can have."""
    if counted < _SMALLEST_CONTEXT:
        return False
    fewest = _FEWEST_TOKENS_A_PIECE * len(_PIECE.findall(message))
    if not is_a_usual_size(counted):
        fewest = min(fewest, len(message) / _MOST_CHARACTERS_A_TOKEN)
    return counted < fewest


def has_cut_reply(reply: Reply, sampling: Sampling, limit: int) -> bool:
    """Says whether a reply that was cut off had reached none of our limits. `limit` was sent."""
    used = reply.tokens + reply.reasoning_tokens
    # Some servers do not count the last token.
    is_within_limit = 0 < used < limit - 1
    return is_within_limit and reply.reasoning_tokens < sampling.max_thinking_tokens - 1
