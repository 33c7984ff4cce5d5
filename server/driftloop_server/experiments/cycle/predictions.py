"""Judges a model's answer to one of the verdict's questions."""

import re
from dataclasses import dataclass
from enum import StrEnum

from driftloop_sandbox import Value
from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Language, UnusableReplyError
from driftloop_server.core.reasoning import extract_answer
from driftloop_server.experiments.cycle.answer_reading import read_answer_value
from driftloop_server.experiments.cycle.questions import Question

_COMPARES = re.compile(r",| ?===?")
_END_OF_AN_ASSERTION = re.compile(r"""((, *| && )("[^"]*"|'[^']*'))?\) *+;? *+(//.*)?$""")
_LONGEST_ASSERTION = 2000  # characters


class Status(StrEnum):
    PASSED = "passed"
    WRONG_VALUE = "wrong_value"
    NO_ANSWER = "no_answer"
    TRUNCATED = "truncated"
    NOT_RUN = "not_run"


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


def judged(question: Question, prompt: Prompt, reply: Reply, language: Language) -> Prediction:
    """Reads the answer without a look at the right one, and only then compares the two."""
    value, status = None, Status.TRUNCATED
    if not reply.truncated:
        try:
            value = read_answer_value(
                _answer_text(question, prompt, reply), question.call, language
            )
            status = Status.NO_ANSWER
        except UnusableReplyError:
            pass
    elif prompt.is_one_line and len(reply.text) > 2 * len(str(question.expected)) + 40:
        status = Status.WRONG_VALUE  # the value itself runs on, so no limit would make it right
    if value:
        is_right = value.matches(question.expected, question.tolerance)
        status = Status.PASSED if is_right else Status.WRONG_VALUE
    return Prediction(question, status, value, prompt, reply)


def _answer_text(question: Question, prompt: Prompt, reply: Reply) -> str:
    text = extract_answer(reply.text)
    ends = [text.index(stop) for stop in prompt.stop if stop.strip("`\n") and stop in text]
    # A prefill may have begun the value, after the call if it has that.
    before, _, after = prompt.prefill.rpartition(question.call)
    text = after.rpartition("\n")[2] + text[: min(ends, default=None)]
    # Or it may have begun an assertion, which the reply closes after the value.
    if before.endswith("(") and "\n" not in after and (sign := _COMPARES.match(text)):
        text = text[sign.end() :].lstrip()
        end = _END_OF_AN_ASSERTION.search(text[:_LONGEST_ASSERTION].partition("\n")[0])
        return text[: end.start()] if end else text
    return text
