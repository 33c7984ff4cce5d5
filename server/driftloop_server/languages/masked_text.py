"""Hides in a task's text the names that masking hides in its code."""

import re
from collections.abc import Mapping

# No word of prose is in snake_case or camelCase.
_IDENTIFIER = re.compile(r"(?<!\w)(?:\w*_\w*|[a-z][a-z\d]*[A-Z]\w*)")


def masked_text(text: str, masks: Mapping[str, str]) -> str:
    """Replaces each function's name in the text. A plain word counts only if used as a name."""
    for name, mask in masks.items():
        pattern = re.escape(name)
        if re.fullmatch(r"[A-Za-z][a-z]*", name):
            pattern = rf"{name}(?=\()|(?<=[`'\"]){name}(?=[`'\"])|(?<=function ){name}\b"
        text = re.sub(rf"(?<![\w.])(?:{pattern})(?!\w)", mask, text)
    return text


def with_other_spellings(masks: Mapping[str, str], text: str) -> dict[str, str]:
    """Adds `is_prime` for `isPrime`, since a text translated from another language keeps its names.

    Prose stays: "the GCD" does not name the function `gcd`.
    """
    by_letters = {plain_spelling(old): new for old, new in masks.items() if old != new}
    words = [*_IDENTIFIER.findall(text), *re.findall(r"(?<!\w)\w++(?=\()", text)]
    others = {
        word: by_letters[plain_spelling(word)]
        for word in words
        if plain_spelling(word) in by_letters
    }
    return others | dict(masks)


def plain_spelling(name: str) -> str:
    return name.replace("_", "").lower()
