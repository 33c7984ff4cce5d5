"""Learns from a chat template what goes around a message, and how the model marks its reasoning."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from driftloop_server.core.errors import BadRequestError, ModelLoadError
from driftloop_server.core.reasoning import MARKERS

_SYSTEM, _MESSAGE, _REASONING, _ANSWER = (
    f"DRIFTLOOP0{part}0GOES0HERE" for part in ("SYSTEM", "MESSAGE", "REASONING", "ANSWER")
)
_SWITCHES = "enable_thinking", "thinking", "reasoning"
# Templates take a turn's reasoning from a field of one of these names, or from a part.
_REASONED_TURNS = (
    dict.fromkeys(["reasoning_content", "reasoning", "thinking"], _REASONING)
    | {"content": _ANSWER},
    {"content": [{"type": "thinking", "thinking": _REASONING}, {"type": "text", "text": _ANSWER}]},
)
_MARKER = r"<[^<>]+>|\[[^\[\]]+\]"
_EMPTY_REASONING = re.compile(rf"(.*?)(\s?(?:{_MARKER})\s*)", re.DOTALL)
_OPEN_TAG = re.compile(r"<([\w|:]*think)>\s*$")


@dataclass(frozen=True)
class ThinkingTurn:
    """This is a prompt that lets the model think, in the parts before and after the message.

    Attributes:
        opening: What the model writes to begin its reasoning. Empty if `after` has begun it.
        to_answer: All that stands between the reasoning and the answer.
        without_reasoning: What stands between `after` and the answer if there is no reasoning.
        end: The marker that follows an answer.
    """

    before: str
    after: str
    opening: str
    to_answer: str
    without_reasoning: str
    end: str

    @property
    def closing(self) -> str:
        """Gives the marker at which the reasoning ends."""
        return _first_marker(self.to_answer) or self.to_answer.strip()

    @property
    def after_closing(self) -> str:
        return self.to_answer.partition(self.closing)[2]


@dataclass(frozen=True)
class Turn:
    """A turn is the text before a message, and from there to where the answer starts at once."""

    before: str
    after: str
    thinking: ThinkingTurn | None = None


class _Template(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Formats a fixed date, since today's would change a study from day to day."""
        return datetime(2025, 1, 1).strftime(f)


def learn_turn(template: str, *, bos: str, eos: str) -> Turn:
    if not template:
        return Turn("", "\n\n")  # a base model continues plain text
    rendered = partial(_rendered, template, bos, eos)
    try:
        before, after = rendered(False)
        thinking = rendered(True)
    except Exception as error:
        raise ModelLoadError(f"the model's chat template does not render: {error}") from None

    def finished(thinks: bool, turn: dict[str, Any]) -> str:
        with suppress(Exception):  # a template need not take a turn in this form
            return rendered(thinks, turn)[1]
        return ""

    plain = {"content": _ANSWER}
    reasoned = [finished(True, turn) for turn in _REASONED_TURNS]
    found = _thinking_turn(template, *thinking, after, finished(True, plain), reasoned)
    if found and (before, after) == thinking and not found.without_reasoning:
        after += found.opening + found.to_answer  # it has no switch, so its reasoning is left empty
    elif found and after.endswith(found.closing) and found.after_closing.strip():
        after += found.after_closing
    else:
        after += _markup(after, finished(False, plain))
    return Turn(before, after, found)


def with_system(turn: Turn, system: str, template: str, *, bos: str, eos: str) -> Turn:
    """Adds a system prompt. If the template has no place for one, it begins the user's message."""
    rendered = partial(_rendered, template, bos, eos)

    def before(thinks: bool, without: str) -> str:
        try:
            has_a_place = _SYSTEM in rendered(thinks, system=_SYSTEM)[0]
            found, after = rendered(thinks, system=system)
        except Exception:  # a template raises whatever it likes
            has_a_place = False
        if not has_a_place:
            return f"{without}{system}\n\n"
        if after != rendered(thinks, system=_SYSTEM)[1]:
            raise BadRequestError(
                "the system prompt switches the model's thinking. Use --thinking for that"
            )
        return found

    thinking = turn.thinking and replace(turn.thinking, before=before(True, turn.thinking.before))
    return replace(turn, before=before(False, turn.before), thinking=thinking)


def _rendered(
    template: str,
    bos: str,
    eos: str,
    thinks: bool,
    answered: dict[str, Any] | None = None,
    system: str = "",
) -> tuple[str, str]:
    messages: Any = [{"role": "user", "content": _MESSAGE}]
    if system:
        messages.insert(0, {"role": "system", "content": system})
    if answered:
        messages.append({"role": "assistant", **answered})
    formatter = _Template(template, eos, bos, add_generation_prompt=not answered)
    switches: dict[str, Any] = dict.fromkeys(_SWITCHES, thinks)
    before, after = formatter(messages=messages, **switches).prompt.split(_MESSAGE)
    return before, after


def _markup(after: str, finished: str) -> str:
    """Returns the markup that a model writes before its answer, which a finished turn shows."""
    start = finished.partition(_ANSWER)[0]
    if not start.startswith(after):
        return ""
    markup = start.removeprefix(after)
    return markup if markup.strip() else ""


def _thinking_turn(
    template: str, before: str, after: str, switched_off: str, plain: str, reasoned: list[str]
) -> ThinkingTurn | None:
    markup = _markup(after, plain)
    end = _first_marker(plain.partition(_ANSWER)[2])
    for turn in reasoned:
        start, _, rest = turn.partition(_REASONING)
        to_answer, found, _ = rest.partition(_ANSWER)
        # A template that does not know content in parts prints the list itself, with `'type'`.
        if found and _first_marker(to_answer) and "'type'" not in start:
            opening = start[len(after) :] if start.startswith(after) else ""
            if not opening.strip() and _first_marker(to_answer) in after[len(start) :]:
                return None  # the prompt closes the reasoning, so none of `_SWITCHES` turned it on
            opening = opening if opening.strip() else ""
            return ThinkingTurn(before, after, opening, to_answer, markup if opening else "", end)
    if not (markers := _markers(template, before, after, switched_off)):
        return None
    opening, to_answer = markers
    if to_answer.strip() not in markup:
        to_answer += markup
    return ThinkingTurn(before, after, opening, to_answer, markup if opening else "", end)


def _markers(template: str, before: str, after: str, switched_off: str) -> tuple[str, str] | None:
    """Finds what opens and closes reasoning, for a template that leaves it out of past turns."""
    if switched_off.startswith(after):
        empty = _EMPTY_REASONING.fullmatch(switched_off.removeprefix(after))
        if empty:
            opening, closing = empty.groups()
            return (opening if opening.strip() else ""), closing
    if tag := _OPEN_TAG.search(after):
        return "", f"\n</{tag[1]}>\n\n"
    # Its system prompt asks for a well-known pair, or it strips one from past turns.
    for text in (before, template):
        for opening, closing in MARKERS.items():
            if closing in text and (text is before or closing == "</think>"):
                is_open = after.rstrip().endswith(opening) or (
                    text is before and opening not in text
                )
                return "" if is_open else opening + "\n", f"\n{closing}\n"
    return None


def _first_marker(text: str) -> str:
    found = re.match(_MARKER, text.lstrip())
    return found[0] if found else ""
