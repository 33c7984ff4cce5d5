"""Judges whether an answer is right, under the strict or the published rule."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from typing import Any

from driftloop_server.core.limits import LIMITS
from driftloop_server.core.reasoning import ends_in_reasoning
from driftloop_server.experiments.rtce.answers import (
    is_left_open,
    literal,
    published_answer,
    strict_answer,
)
from driftloop_server.experiments.rtce.codecs import ae
from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask, Rule
from driftloop_server.experiments.rtce.questions import as_json

_TOLERANCE = Fraction(1, 1000)
_RATIO = re.compile(r"(\d++) *+/ *+(\d++)|Fraction\((\d++), *+(\d++)\)", re.ASCII)
_LARGEST_INTEGER = 10**18


class AnswerStatus(StrEnum):
    PASSED = "passed"
    WRONG_VALUE = "wrong_value"
    NO_ANSWER = "no_answer"
    TRUNCATED = "truncated"


@dataclass(frozen=True)
class Judgement:
    """A verdict says whether an answer is right.

    `encoding` is the answer as JSON, if an encoding was asked for and the answer has that form.
    """

    status: AnswerStatus
    encoding: str | None = None

    @property
    def passed(self) -> bool:
        return self.status is AnswerStatus.PASSED


def judge(item: Item, task: RtceTask, reply: str, truncated: bool | None = None) -> Judgement:
    """Judges a reply under its item's rule. `truncated` is None where it is not known."""
    strict = item.rule is Rule.STRICT
    # Only the last block counts, and a reply that was cut short may not have reached it.
    if strict and (truncated or ends_in_reasoning(reply)):
        return Judgement(AnswerStatus.TRUNCATED)
    answer = strict_answer(reply) if strict else published_answer(reply)
    if answer is None:
        cut = is_left_open(reply) if truncated is None else truncated
        return Judgement(AnswerStatus.TRUNCATED if cut else AnswerStatus.NO_ANSWER)
    encoding = None
    if not task.asks_encoding:
        right = answer == item.text if strict else item.text in _published_texts(answer, item.codec)
    elif item.codec is Codec.AE:
        right, encoding = _judge_number(item, answer)
    else:
        right, encoding = _judge_list(item, answer)
    wrong = AnswerStatus.TRUNCATED if truncated else AnswerStatus.WRONG_VALUE
    return Judgement(AnswerStatus.PASSED if right else wrong, encoding)


def _published_texts(answer: Any, codec: Codec) -> list[Any]:
    """Returns each text that the release's checker would read the answer as."""
    texts = [answer, literal(answer)] if isinstance(answer, str) else [answer]
    for fields in [text for text in texts if type(text) is dict]:
        known = [fields[key] for key in ("return", "input", "output") if key in fields]
        if known:
            texts.append(known[0])
        elif len(fields) == 1:
            texts.extend(fields.values())
    if _integer(answer) is not None:
        texts.append(str(answer))
    if codec is Codec.AE:
        texts += [text.removesuffix("EOF") for text in texts if isinstance(text, str)]
    return texts


def _judge_number(item: Item, answer: Any) -> tuple[bool, str | None]:
    if (point := _fraction(answer)) is None:
        return False, None
    source = as_json(answer) if isinstance(answer, str) else str(answer)
    written = source if 0 <= point < 1 and str(answer) != item.text else None
    if item.rule is Rule.STRICT:
        return ae.decodes_to(point, item.text), written
    distance = abs(point - Fraction(str(item.encoding)))
    return distance <= _TOLERANCE * max(Fraction(1), point), written


def _judge_list(item: Item, answer: Any) -> tuple[bool, str | None]:
    if item.rule is Rule.PUBLISHED and isinstance(answer, str):
        answer = literal(answer)
    if not isinstance(answer, list):
        return False, None
    is_rle = item.codec is Codec.RLE
    members: list[Any] = [
        _pair(member, item.rule) if is_rle else _integer(member) for member in answer
    ]
    if None in members:
        return False, None
    right = members == item.encoding
    if is_rle and item.rule is Rule.PUBLISHED:
        # The length comes first, so that a huge count is never expanded.
        fits = sum(len(run) * count for run, count in members) == len(item.text)
        right = fits and "".join(run * count for run, count in members) == item.text
        if any(len(run) != 1 for run, _ in members):
            return right, None
    return right, as_json(members).encode(errors="backslashreplace").decode()


def _pair(value: Any, rule: Rule) -> list[Any] | None:
    match value:
        case [str(run), count] if _integer(count) and (len(run) == 1 or rule is Rule.PUBLISHED):
            return [run, int(count)]
    return None


def _integer(value: Any) -> int | None:
    """Returns the value as an int if it is a whole number in range, and None otherwise.

    JSON does not tell 8 from 8.0, so both count.
    """
    is_whole = (
        type(value) in (int, Decimal) and 0 <= value < _LARGEST_INTEGER and value == int(value)
    )
    return int(value) if is_whole else None


def _fraction(value: Any) -> Fraction | None:
    if type(value) not in (int, Decimal, str):
        return None
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, str) and (ratio := _RATIO.fullmatch(value.strip())):
            return Fraction(*map(int, filter(None, ratio.groups())))
        # As a fraction, 1e-999999999 would fill the memory.
        _, digits, exponent = (number := Decimal(value)).as_tuple()
        if max(len(digits), abs(int(exponent))) <= LIMITS["integer_digits"]:
            return Fraction(number)
    return None
