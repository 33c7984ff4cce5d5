"""Finds the description in a reply."""

from collections.abc import Iterable

from driftloop_server.core.language import Unusable, UnusableReplyError
from driftloop_server.core.reasoning import without_reasoning


def description_in(reply: str, prefill: str = "") -> str:
    answer = without_reasoning(prefill + reply).strip()
    if not any(character.isalnum() for character in answer.removeprefix(prefill.strip())):
        raise UnusableReplyError(Unusable.NO_TEXT, "the reply holds no description")
    return answer


def up_to_stop(reply: str, stop: Iterable[str], after: str = "") -> str | None:
    """Cuts the answer at the first stop string after `after`, or returns None if there is none."""
    answer = reply.rpartition("</think>")[2]
    if answer.lstrip().startswith("<think>") or (start := answer.find(after)) < 0:
        return None
    ends = [at for string in stop if (at := answer.find(string, start)) >= 0]
    return answer[: min(ends)] if ends else None
