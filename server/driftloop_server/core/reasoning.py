"""Separates a model's answer from the reasoning that comes before it."""

from driftloop_server.core.language import Unusable, UnusableReplyError


def without_reasoning(reply: str) -> str:
    # Some templates open the block in the prompt, so a lone closing tag ends reasoning too.
    answer = reply.rpartition("</think>")[2]
    if answer.lstrip().startswith("<think>"):
        raise UnusableReplyError(Unusable.TRUNCATED, "the reply ends inside its reasoning")
    return answer
