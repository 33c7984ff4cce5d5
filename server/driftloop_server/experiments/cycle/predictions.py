"""Reads and judges a model's answer to one of the verdict's questions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from driftloop_sandbox import Value
from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.fences import blocks_in
from driftloop_server.core.language import Language, UnusableReplyError
from driftloop_server.core.reasoning import answer_in
from driftloop_server.experiments.cycle.questions import Question

_LONGEST_READ = 4000  # characters, at each end of a reply
_MARKED = re.compile(
    r"(?is)\[ANSWER\](.*?)\[/ANSWER\]|<answer>(.*?)</answer>|\\boxed\{([^\n]*)\}"
    r"|(?:^|\n)\W{0,4}(?:the )?(?:final )?answer(?: is)?\W{0,3}[:=]\**[ \t]*([^\n]+)"
)
_LEAD_IN = re.compile(
    r"(?i)==?>?|->|\u2192|:|\b(?:returns?|returned|is|be|gives|yields|equals|outputs?|to|get)\b"
)
_NOUN = re.compile(r"(?i)^(?:the|an?) (?:\w+ )?(?:value|list|string|integer|number|tuple|dict\w*) ")
_QUOTED = re.compile(r"`+([^`]+)`+|\*\*(.+?)\*\*")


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


def judged(question: Question, prompt: Prompt, reply: Reply, language: Language) -> Prediction:
    """Reads the answer without a look at the right one, and only then compares the two."""
    value, status = None, Status.TRUNCATED
    if not reply.truncated:
        try:
            value = value_in(_answer_text(question, prompt, reply), question.call, language)
            status = Status.NO_ANSWER
        except UnusableReplyError:
            pass
    elif prompt.is_one_line and len(reply.text) > 2 * len(str(question.expected)) + 40:
        status = Status.WRONG_VALUE  # the value itself runs on, so no limit would make it right
    if value:
        is_right = value.matches(question.expected, question.tolerance)
        status = Status.PASSED if is_right else Status.WRONG_VALUE
    return Prediction(question, status, value, prompt, reply)


def value_in(answer: str, call: str, language: Language) -> Value | None:
    """Returns the value that the answer gives for the call, or None if it gives none."""
    if len(answer) > 2 * _LONGEST_READ:
        answer = f"{answer[:_LONGEST_READ]}?\n?{answer[-_LONGEST_READ:]}"
    readings = (each for part in _parts(answer.strip(), call) for each in _undecorated(part))
    return next(filter(None, map(language.value_of, readings)), None)


def _answer_text(question: Question, prompt: Prompt, reply: Reply) -> str:
    text = answer_in(reply.text)
    ends = [text.index(stop) for stop in prompt.stop if stop.strip("`\n") and stop in text]
    # A prefill may have begun the value, after the call if it has that.
    begun = prompt.prefill.rpartition(question.call)[2].rpartition("\n")[2]
    return begun + text[: min(ends, default=None)]


def _parts(answer: str, call: str) -> Iterator[str]:
    """Yields the places where an answer may stand, the most explicit first."""
    yield answer
    for marked in reversed(list(_MARKED.finditer(answer))[-1:]):
        yield from _after_lead_ins(next(filter(None, marked.groups()), ""), call)
    blocks = [block for block in blocks_in(answer) if block.text.strip()]
    lines = [line for block in blocks for line in block.text.split("\n") if line.strip()]
    if not lines:
        return
    if blocks[-1].tag is not None:
        yield blocks[-1].text
    yield lines[-1]
    about_call = [line for line in lines if call in line]
    if about_call[-1:] == lines[-1:]:
        yield from _after_lead_ins(lines[-1], call)
    yield lines[0]
    # An explanation may follow the answer, and end in a value that is not the answer.
    yield from (block.text for block in reversed(blocks) if block.tag is not None)
    for line, following in reversed(list(zip(lines, [*lines[1:], ""], strict=True))):
        if call in line:
            yield from _after_lead_ins(line, call)
            yield following
    yield from _after_lead_ins(lines[-1], call)


def _after_lead_ins(line: str, call: str) -> Iterator[str]:
    """Yields what follows each word or sign that may introduce a value, such as "returns"."""
    rest = line.rpartition(call)[2].removeprefix(")").strip().removeprefix("#")
    yield rest
    for lead_in in list(_LEAD_IN.finditer(rest))[:20]:
        after = _NOUN.sub("", rest[lead_in.end() :].strip())
        yield after
        yield re.split(r",? (?:because|since|as|which)\b|\. ", after)[0]
        if call in line and (quoted := _QUOTED.match(after)):
            yield quoted[0]


def _undecorated(part: str) -> Iterator[str]:
    """Yields the part without a full stop, which would make a float of it, and without markup."""
    bare = part.strip().removesuffix(".")
    yield bare
    yield bare.strip("`*$ ").removesuffix(".").strip("`*$ ")
