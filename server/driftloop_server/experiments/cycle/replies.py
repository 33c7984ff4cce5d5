"""Takes the next step's text or program from a reply."""

from contextlib import suppress
from dataclasses import replace

from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.fences import split_blocks
from driftloop_server.core.language import MaskedTask, Unusable, UnusableReplyError
from driftloop_server.core.reasoning import after_reasoning, ends_in_reasoning, extract_answer
from driftloop_server.experiments.cycle.quotes import (
    explains_nothing,
    with_names_apart,
    with_names_joined,
    without_quotes,
)

_FENCE = "```"
_PROSE_TAGS = ("text", "txt", "plaintext", "markdown", "md")


def extract_code(reply: Reply, prompt: Prompt, masked: MaskedTask) -> str:
    """Reads the reply as `check` reads a sample, or raises UnusableReplyError."""
    reply = _stopped(reply, prompt)
    try:
        return masked.extract_code(prompt.prefill + reply.text, truncated=reply.truncated)
    except UnusableReplyError:
        if reply.truncated:  # whatever is wrong, the rest might have mended it
            raise _truncated() from None
        raise


def read_description(reply: Reply, prompt: Prompt) -> str:
    """Returns the description, or raises UnusableReplyError.

    If the prompt stops at a fence, no fenced code is part of it.
    """
    reply = _stopped(reply, prompt)
    text = extract_answer(prompt.prefill + reply.text)
    is_whole = not reply.truncated
    if any(_FENCE in stop for stop in prompt.stop) and _FENCE in text:
        prose = [
            b.text.strip() for b in split_blocks(text) if b.tag is None or b.tag in _PROSE_TAGS
        ]
        # A model that is stopped at the fence would have ended there, within the limit.
        text = "\n\n".join(filter(None, prose if is_whole else prose[:1]))
        text, is_whole = text.partition(_FENCE)[0], is_whole or bool(prose[0])
    if not is_whole:
        raise _truncated()
    if not any(c.isalnum() for c in text.strip().removeprefix(prompt.prefill.strip())):
        raise UnusableReplyError(Unusable.NO_TEXT, "the reply holds no description")
    return text.strip()


def read_explanation(
    reply: Reply, prompt: Prompt, code: str, masked: MaskedTask
) -> tuple[str, str]:
    """Returns the description without its quotes of `code`, and with them if it has any.

    It raises UnusableReplyError, but not for a reply that is all quote, which is a copy.
    """
    if not masked.task.scaffold:
        return _take_out_quotes(reply, prompt, code, masked)
    joined = replace(reply, text=with_names_joined(reply.text))
    explanation, whole = _take_out_quotes(joined, prompt, code, masked)
    return with_names_apart(explanation), with_names_apart(whole)


def _take_out_quotes(
    reply: Reply, prompt: Prompt, code: str, masked: MaskedTask
) -> tuple[str, str]:
    program, whole = masked.written_part(code), ""
    with suppress(UnusableReplyError):  # it may have been cut short after a fence
        stops = tuple(stop for stop in prompt.stop if _FENCE not in stop)
        whole = read_description(reply, replace(prompt, stop=stops))
    left = without_quotes(whole, program)
    # However small a part of the program it is, a quote with no explanation beside it is a copy.
    for bare in (left, without_quotes(left, program, short_too=True)):
        if bare != whole and explains_nothing(bare, masked.signature):
            return bare, whole
    prose = read_description(reply, prompt)
    explanation = left if prose == whole else without_quotes(prose, program)
    if left == whole and explanation == prose:
        return prose, ""
    return explanation, whole or prose


def _stopped(reply: Reply, prompt: Prompt) -> Reply:
    """Applies the stop strings for a backend that does not, but for fences, which are read."""
    if reply.truncated and not reply.text.strip():  # the prefill alone is no answer
        raise _truncated()
    if ends_in_reasoning(reply.text):
        return reply
    answer = after_reasoning(reply.text)
    ends = [answer.index(stop) for stop in prompt.stop if _FENCE not in stop and stop in answer]
    return replace(reply, text=answer[: min(ends)], truncated=False) if ends else reply


def _truncated() -> UnusableReplyError:
    return UnusableReplyError(Unusable.TRUNCATED, "the reply reached the token limit")
