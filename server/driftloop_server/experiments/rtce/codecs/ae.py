"""Arithmetic coding in exact fractions, and the published form, which rounds to one float."""

import math
from collections import Counter
from fractions import Fraction


def counts_of(text: str) -> dict[str, int]:
    return dict(sorted(Counter([*text, "EOF"]).items()))


def starts_of(counts: dict[str, int]) -> dict[str, int]:
    starts, start = {}, 0
    for symbol in sorted(counts):
        starts[symbol] = start
        start += counts[symbol]
    return starts


def encode(text: str) -> str:
    counts = counts_of(text)
    starts, total = starts_of(counts), sum(counts.values())
    low, width, scale = 0, 1, 1
    for symbol in [*text, "EOF"]:
        low = low * total + width * starts[symbol]
        width *= counts[symbol]
        scale *= total
    return str(Fraction(2 * low + width, 2 * scale))


def encode_rounded(text: str) -> float:
    return float(Fraction(encode(text)))


def decode(value: str | float, counts: dict[str, int]) -> str:
    starts, total = starts_of(counts), sum(counts.values())
    point = Fraction(str(value))
    text = ""
    for _ in range(total):
        slot = int(point * total)
        symbol = max(symbol for symbol in starts if starts[symbol] <= slot)
        if symbol == "EOF":
            break
        text += symbol
        point = (point * total - starts[symbol]) / counts[symbol]
    return text


def decodes_to(point: Fraction, text: str) -> bool:
    """Whether `point` lies in the text's last interval. This is much faster than decoding it."""
    width = Fraction(
        math.prod(count**count for count in counts_of(text).values()),
        (len(text) + 1) ** (len(text) + 1),
    )
    return -width / 2 <= point - Fraction(encode(text)) < width / 2


def side(text: str) -> dict[str, object]:
    return {"counts": counts_of(text)}
