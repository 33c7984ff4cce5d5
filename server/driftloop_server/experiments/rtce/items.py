"""Returns the names that these depend on and neither the module nor Python defines."""

import json
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.experiments.rtce.codecs import ae


class Rule(StrEnum):
    STRICT = "strict"
    PUBLISHED = "published"


class Codec(StrEnum):
    RLE = "rle"
    LZW = "lzw"
    HUFFMAN = "huffman"
    AE = "ae"

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.codecs.{self}")

    def encoder_name(self, rule: Rule) -> str:
        return "encode_rounded" if self is Codec.AE and rule is Rule.PUBLISHED else "encode"


class RtceTask(StrEnum):
    OUTPUT = "output"
    INPUT = "input"
    OUTPUT_INVERTED = "output_inverted"
    INPUT_INVERTED = "input_inverted"
    CHAINED = "chained"  # `input`, given the model's own answer to `output`

    @property
    def asks_encoding(self) -> bool:
        return self in (RtceTask.OUTPUT, RtceTask.OUTPUT_INVERTED)

    @property
    def shows_encoder(self) -> bool:
        return self in (RtceTask.OUTPUT, RtceTask.INPUT_INVERTED)


FOUR_TASKS = tuple(task for task in RtceTask if task is not RtceTask.CHAINED)


@dataclass(frozen=True)
class Item:
    """An item is one text under one codec.

    `released_float` is what a file gives as the text's arithmetic code.
    """

    codec: Codec
    text: str
    rule: Rule = Rule.STRICT
    family: str = ""
    id: str = ""
    released_float: float | None = None

    @cached_property
    def encoding(self) -> Any:
        """Gives the true encoding of the text, as it reads after a trip through JSON."""
        encode = getattr(self.codec.module, self.codec.encoder_name(self.rule))
        return json.loads(json.dumps(encode(self.text)))

    @property
    def side(self) -> dict[str, object]:
        side: dict[str, object] = self.codec.module.side(self.text)
        return side

    @cached_property
    def invertible(self) -> bool:
        published = self.codec is Codec.AE and self.rule is Rule.PUBLISHED
        rounded = self.encoding if published else self.released_float
        return rounded is None or ae.decodes_to(Fraction(str(rounded)), self.text)

    @property
    def is_asked(self) -> bool:
        return self.rule is Rule.PUBLISHED or self.invertible


def require_usable(text: str) -> None:
    require_within("input_characters", len(text), "the input")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise BadRequestError("the input holds half of a surrogate pair, which is not a character")
    if "answer]" in text.lower():
        raise BadRequestError("the input holds `ANSWER]`, which would break the tags of its answer")
