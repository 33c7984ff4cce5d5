"""Judges a model's answer to one of the verdict's questions."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from driftloop_sandbox import Value
from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Language, UnusableReplyError
from driftloop_server.core.reasoning import extract_answer
from driftloop_server.experiments.cycle.answer_reading import read_answer_value
from driftloop_server.experiments.cycle.questions import Question

_COMPARES = re.compile(r",| ?===?")
_END_OF_AN_ASSERTION = re.compile(r"""((, *| && )("[^"]*"|'[^']*'))?\) *+;? *+(//.*)?$""")
_PLAIN_WORDS = re.compile(r"(?i)(?!(true|false|none|null|undefined)$)[a-z][a-z0-9 ]*")
_LONGEST_ASSERTION = 2000  # characters


class Status(StrEnum):
    PASSED = "passed"
    WRONG_VALUE = "wrong_value"
    NO_ANSWER = "no_answer"
    TRUNCATED = "truncated"
    NOT_RUN = "not_run"


class Asked(NamedTuple):
    """This is a question's prompt and reply. A `first_try` had too little room."""

    prompt: Prompt
    reply: Reply
    first_try: Reply | None = None


@dataclass(frozen=True)
class Prediction:
    """A prediction is a judged answer. With an `error` there was no reply to judge."""

    question: Question
    status: Status
    value: Value | None = None
    prompt: Prompt | None = None
    reply: Reply | None = None
    error: str = ""
    unused_tokens: int = 0
    first_try: Reply | None = None

    @property
    def total_tokens(self) -> int:
        return sum(reply.total_tokens for reply in (self.first_try, self.reply) if reply)


def judged(question: Question, asked: Asked, language: Language) -> Prediction:
    """Reads the answer knowing only the right one's type, and only then compares the two."""
    prompt, reply, first_try = asked
    value, status = None, Status.TRUNCATED
    if not reply.truncated:
        try:
            text = _answer_text(question, prompt, reply)
            value = read_answer_value(text, question.call, language)
            # For any other type, a bare word is a variable's name, which only code can suggest.
            may_be_bare = _opens_backticks(prompt) and isinstance(question.expected.data, str)
            if not value and may_be_bare and _PLAIN_WORDS.fullmatch(text):
                value = Value(text)  # in prose, backticks stand in for a string's quotes
            status = Status.NO_ANSWER
        except UnusableReplyError:
            pass
    elif not needs_more_room(question, prompt, reply):
        status = Status.WRONG_VALUE
    if value:
        is_right = value.matches(question.expected, question.tolerance)
        status = Status.PASSED if is_right else Status.WRONG_VALUE
    if reply.reasoning_closed and status is not Status.PASSED:
        status = Status.TRUNCATED  # the limit may be to blame, and may bind more for one source
    return Prediction(question, status, value, prompt, reply, first_try=first_try)


def needs_more_room(question: Question, prompt: Prompt, reply: Reply) -> bool:
    # Where the value itself runs on, no limit would make it right.
    runs_on = prompt.is_one_line and len(reply.text) > 2 * len(str(question.expected)) + 40
    return reply.reasoning_closed or (reply.truncated and not runs_on)


def _opens_backticks(prompt: Prompt) -> bool:
    return prompt.prefill.endswith(" `")


def _answer_text(question: Question, prompt: Prompt, reply: Reply) -> str:
    text = extract_answer(reply.text)
    ends = [text.index(stop) for stop in prompt.stop if stop.strip("`\n") and stop in text]
    if _opens_backticks(prompt):
        return text[: min(ends, default=None)].partition("`")[0]
    # A prefill may have begun the value, after the call if it has that.
    before, _, after = prompt.prefill.rpartition(question.call)
    text = after.rpartition("\n")[2] + text[: min(ends, default=None)]
    # Or it may have begun an assertion, which the reply closes after the value.
    if before.endswith("(") and "\n" not in after and (sign := _COMPARES.match(text)):
        text = text[sign.end() :].lstrip()
        end = _END_OF_AN_ASSERTION.search(text[:_LONGEST_ASSERTION].partition("\n")[0])
        return text[: end.start()] if end else text
    return text
