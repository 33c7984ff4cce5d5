"""Finds the text that a chat template puts around a message, up to where the answer starts."""

import re
from contextlib import suppress
from datetime import datetime

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from driftloop_server.core.errors import ModelLoadError

_MESSAGE, _ANSWER = "DRIFTLOOP0MESSAGE0GOES0HERE", "DRIFTLOOP0ANSWER0GOES0HERE"
_OPEN_THOUGHT = re.compile(r"<([\w|:]*think)>\s*$")


class _Template(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Formats a fixed date, since today's would change a study from day to day."""
        return datetime(2025, 1, 1).strftime(f)


def around_message(template: str, *, bos: str, eos: str, thinks: bool = False) -> tuple[str, str]:
    """Returns the text that goes before a message, and the text that goes after it.

    Most replies are prefilled with the answer's first words, so any thinking is closed first,
    unless `thinks` is set.
    """
    if not template:
        return "", "\n\n"  # a base model continues plain text

    def rendered(*turns: str) -> list[str]:
        roles = zip(("user", "assistant"), turns, strict=False)
        messages = [{"role": role, "content": content} for role, content in roles]
        formatter = _Template(template, eos, bos, add_generation_prompt=len(turns) == 1)
        return formatter(messages=messages, enable_thinking=thinks).prompt.split(_MESSAGE)  # type: ignore[arg-type]

    try:
        before, after = rendered(_MESSAGE)
    except Exception as error:
        raise ModelLoadError(f"the model's chat template does not render: {error}") from None
    if thinks:
        return before, after
    if thought := _OPEN_THOUGHT.search(after):
        return before, f"{after}\n</{thought[1]}>\n\n"
    # Some models write markup of their own before an answer, which only a finished turn shows.
    with suppress(Exception):
        finished, _ = rendered(_MESSAGE, _ANSWER)[1].split(_ANSWER)
        if finished.startswith(after) and finished.removeprefix(after).strip():
            return before, finished
    return before, after
