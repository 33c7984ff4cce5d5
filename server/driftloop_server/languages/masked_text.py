"""Hides in a task's text the names that masking hides in its code."""

import re
from collections.abc import Mapping


def masked_text(text: str, masks: Mapping[str, str]) -> str:
    """Replaces each function's name in the text. A plain word counts only if used as a name."""
    for name, mask in masks.items():
        is_word, name = re.fullmatch(r"[A-Za-z][a-z]*", name), re.escape(name)
        as_name = rf"{name}(?=\()|(?<=[`'\"]){name}(?=[`'\"])|(?<=function ){name}\b"
        text = re.sub(rf"(?<![\w.])(?:{as_name if is_word else name})(?!\w)", mask, text)
    return text
