"""Learns from a chat template what goes around a message, and how the model marks its reasoning."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from driftloop_server.core.errors import BadRequestError, ModelLoadError
from driftloop_server.core.reasoning import MARKERS

_SYSTEM, _MESSAGE, _REASONING, _ANSWER = (
    f"DRIFTLOOP0{part}0GOES0HERE" for part in ("SYSTEM", "MESSAGE", "REASONING", "ANSWER")
)
_SWITCHES = "enable_thinking", "thinking", "reasoning"
_NO_BUDGET: dict[str, Any] = {"thinking_budget": 0}
_DATE = datetime(2025, 1, 1)
# A template that was written for tool calls may not render without these.
_NO_TOOLS = {"tools": [], "functions": "[]", "datetime": _DATE.strftime("%b %d %Y")}
_PLAIN_TEXT = "{{ messages[-1].content + '\\n\\n' }}"  # a base model continues plain text
_LONGEST_TEMPLATE = 1 << 19
_PLAIN_TURN = {"content": _ANSWER}
# Templates take a turn's reasoning from a field of one of these names, or from a part.
_REASONED_TURNS = (
    dict.fromkeys(["reasoning_content", "reasoning", "thinking"], _REASONING)
    | {"content": _ANSWER},
    {"content": [{"type": "thinking", "thinking": _REASONING}, {"type": "text", "text": _ANSWER}]},
    {
        "content": {
            "blocks": [
                {"type": "thoughts", "text": _REASONING},
                {"type": "response", "text": _ANSWER},
            ]
        }
    },
)
_MARKER = r"<[^<>]+>|\[[^\[\]]+\]"
_EMPTY_REASONING = re.compile(rf"(.*?)(\s?(?:{_MARKER})\s*)", re.DOTALL)
_WRAPPER = re.compile(r"<(response|answer|output|solution)>[^<>]*</\1>")
_OPEN_TAG = re.compile(r"<([\w|:]*think)>\s*$")


@dataclass(frozen=True)
class ThinkingTurn:
    """This is a prompt that lets the model think, in the parts before and after the message.

    Attributes:
        opening: What the model writes to begin its reasoning. Empty if `after` has begun it.
        to_answer: All that stands between the reasoning and the answer.
        without_reasoning: What stands between `after` and the answer if there is no reasoning.
        end: The marker that follows an answer.
        wrapper_end: The tag that the system prompt asks for after an answer, if any.
    """

    before: str
    after: str
    opening: str
    to_answer: str
    without_reasoning: str
    end: str
    wrapper_end: str

    @property
    def closing(self) -> str:
        """Gives the marker at which the reasoning ends."""
        return _first_marker(self.to_answer) or self.to_answer.strip()

    @property
    def after_closing(self) -> str:
        return self.to_answer.partition(self.closing)[2]


@dataclass(frozen=True)
class Turn:
    """A turn is the text before a message, and from there to where the answer starts at once.

    Attributes:
        space: The whitespace that a finished turn has between `after` and the answer.
    """

    before: str
    after: str
    space: str = ""
    thinking: ThinkingTurn | None = None


# It takes the text before and after a message, and the markers with which reasoning might open.
# It returns the one with which the model begins its reply, or "".
Look = Callable[[str, str, list[str]], str]


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Formats a fixed date, since today's would change a study from day to day."""
        return _DATE.strftime(f)


class ChatTemplate:
    """A chat template is rendered with stand-ins, which show where each part of a turn goes.

    Attributes:
        trims: Whether it takes off the whitespace around a message.
    """

    def __init__(self, source: str, *, bos: str, eos: str) -> None:
        self._source = source
        self._variables: dict[str, Any] = {}
        self._effort: dict[str, Any] = {}
        try:
            self._formatter = _Formatter(source or _PLAIN_TEXT, eos, bos)
            try:
                self._rendered(False)
            except Exception:
                self._variables = _NO_TOOLS
            self._rendered(True)
            self.trims = self._rendered(False, f" {_MESSAGE}\n") == self._rendered(False)
        except Exception as error:  # a template raises whatever it likes
            raise ModelLoadError(
                f"the chat template does not render a plain message: {str(error)[:300]}. "
                "Give one that does with --chat-template FILE"
            ) from None

    def learn_turn(self, look: Look | None = None) -> Turn:
        """Calls `look` if the template does not show whether the model thinks."""
        before, after = self._rendered(False)
        if not self._source:
            return Turn(before, after)
        found = self._thinking_turn()
        if not found and "reasoning_effort" in self._source:
            self._effort = {"reasoning_effort": "high"}
            found = self._thinking_turn()
        finished = self._finished(False, _PLAIN_TURN)
        markup = _markup(after, finished)
        has_switch = (before, after) != self._rendered(True)
        is_shown = found and (has_switch or not found.opening or found.closing in found.before)
        if look and not is_shown:
            if found and found.closing in markup:
                markup = ""  # this empty reasoning is for the thinking model of the same family
            found = self._looked(found, look)
        if found and not has_switch and not found.without_reasoning.strip():
            markup = found.opening + found.to_answer  # so its reasoning is left empty
        elif found and not has_switch:
            markup = found.without_reasoning
        elif found and after.endswith(found.closing) and not finished.startswith(after):
            markup = found.after_closing
        if markup.isspace():
            return Turn(before, after, markup, found)
        return Turn(before, after + markup, "", found)

    def with_system(self, turn: Turn, system: str) -> Turn:
        """Adds a system prompt. If the template has no place for one, it begins the message."""
        thinking = turn.thinking
        if thinking:
            thinking = replace(thinking, before=self._before_with(system, True))
        return replace(turn, before=self._before_with(system, False), thinking=thinking)

    def _before_with(self, system: str, thinks: bool) -> str:
        try:
            usual_before, usual_after = self._rendered(thinks, system=_SYSTEM)
            before, after = self._rendered(thinks, system=system)
        except Exception:
            usual_before = ""
        if _SYSTEM not in usual_before:
            return f"{self._rendered(thinks)[0]}{system}\n\n"
        if after != usual_after:
            raise BadRequestError(
                "the system prompt switches the model's thinking. Use --thinking for that"
            )
        return before

    def _rendered(
        self,
        thinks: bool,
        message: str = _MESSAGE,
        *,
        system: str = "",
        answered: dict[str, Any] | None = None,
    ) -> tuple[str, str]:
        """Returns the text before the message, and the text after it."""
        messages: Any = [{"role": "user", "content": message}]
        if system:
            messages.insert(0, {"role": "system", "content": system})
        if answered:
            messages.append({"role": "assistant", **answered})
        variables: dict[str, Any] = self._variables | dict.fromkeys(_SWITCHES, thinks)
        variables |= self._effort if thinks else _NO_BUDGET
        formatter = copy(self._formatter)  # any thread may render
        formatter.add_generation_prompt = not answered
        prompt = formatter(messages=messages, **variables).prompt
        before, found, after = prompt.partition(_MESSAGE)
        if not found or _MESSAGE in after:
            raise ValueError("it does not hold the message once")
        return before, after

    def _finished(self, thinks: bool, turn: dict[str, Any]) -> str:
        with suppress(Exception):  # a template need not take a turn in this form
            return self._rendered(thinks, answered=turn)[1]
        return ""

    def _thinking_turn(self) -> ThinkingTurn | None:
        before, after = self._rendered(True)
        for turn in _REASONED_TURNS:
            start, _, rest = self._finished(True, turn).partition(_REASONING)
            to_answer, found, _ = rest.partition(_ANSWER)
            # A template that does not know content in parts prints the list itself, with `'type'`.
            if found and _first_marker(to_answer) and "'type'" not in start:
                opening = start[len(after) :] if start.startswith(after) else ""
                if not opening.strip() and _first_marker(to_answer) in after[len(start) :]:
                    return None  # the prompt closes the reasoning, so no switch has turned it on
                return self._marked(opening, to_answer)
        markers = _markers(self._source, before, after, self._rendered(False)[1])
        if not markers:
            return None
        opening, to_answer = markers
        markup = _markup(after, self._finished(True, _PLAIN_TURN))
        if markup.strip() and to_answer.strip() not in markup:
            to_answer += markup
        return self._marked(opening, to_answer)

    def _marked(self, opening: str, to_answer: str) -> ThinkingTurn:
        before, after = self._rendered(True)
        plain = self._finished(True, _PLAIN_TURN)
        opening = opening if opening.strip() else ""
        wrapper = _WRAPPER.search(before)
        if wrapper and f"<{wrapper[1]}>" not in to_answer:
            to_answer += f"<{wrapper[1]}>"
        return ThinkingTurn(
            before,
            after,
            opening,
            to_answer,
            without_reasoning=_markup(after, plain) if opening else "",
            end=_first_marker(plain.partition(_ANSWER)[2]),
            wrapper_end=f"</{wrapper[1]}>" if wrapper else "",
        )

    def _looked(self, guessed: ThinkingTurn | None, look: Look) -> ThinkingTurn | None:
        own = [guessed.opening.strip()] if guessed else []
        tags = [opening for opening in MARKERS if " " not in opening]  # any model may write words
        opening = look(*self._rendered(True), [*own, *tags])
        if opening in own:
            return guessed
        return self._marked(*_known_pair(opening)) if opening else None


def learn_turn(template: str, *, bos: str, eos: str) -> Turn:
    """Goes by the template alone, so a model is taken to think if that has a place for it."""
    return ChatTemplate(template, bos=bos, eos=eos).learn_turn()


def read_template(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            source = file.read(_LONGEST_TEMPLATE + 1)
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise ModelLoadError(f"cannot read the chat template {path}: {cause}") from None
    if not source.strip() or len(source) > _LONGEST_TEMPLATE:
        raise ModelLoadError(
            f"the chat template {path} must have from 1 to {_LONGEST_TEMPLATE:,} characters"
        )
    return source


def _markup(after: str, finished: str) -> str:
    """Returns the markup that a model writes before its answer, which a finished turn shows."""
    start = finished.partition(_ANSWER)[0]
    return start.removeprefix(after) if start.startswith(after) else ""


def _markers(template: str, before: str, after: str, switched_off: str) -> tuple[str, str] | None:
    """Finds what opens and closes reasoning, for a template that leaves it out of past turns."""
    tag = _OPEN_TAG.search(after)
    if switched_off.startswith(after):
        empty = _EMPTY_REASONING.fullmatch(switched_off.removeprefix(after))
        # Reasoning that opens with a line break closes with some, even if the switch omits them.
        if empty and not (tag and after.endswith("\n") and empty[2] == empty[2].strip()):
            return empty[1], empty[2]
    if tag:
        return "", f"\n</{tag[1]}>\n\n"
    # Its system prompt asks for a well-known pair, or it strips one from past turns.
    for text in (before, template):
        for opening, closing in MARKERS.items():
            if closing in text and (text is before or opening in text or closing == "</think>"):
                if text is before and opening + closing in text:
                    return opening, closing
                is_open = after.rstrip().endswith(opening) or (
                    text is before and opening not in text
                )
                written, to_answer = _known_pair(opening)
                return "" if is_open else written, to_answer
    return None


def _known_pair(opening: str) -> tuple[str, str]:
    """Returns a well-known opening and its closing, with the line breaks that are usual."""
    closing = MARKERS[opening]
    is_control_token = "|" in closing
    return f"{opening}\n", f"\n{closing}" if is_control_token else f"\n{closing}\n"


def _first_marker(text: str) -> str:
    found = re.match(_MARKER, text.lstrip())
    return found[0] if found else ""
