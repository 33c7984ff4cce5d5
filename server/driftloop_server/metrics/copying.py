"""Measures how much of a program its description quotes instead of explaining."""

import re

FLAGGED_FROM = 0.5
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_RUN = 4


def copying(code: str, description: str) -> float:
    """Returns the share of the code's tokens that the description quotes, in runs of four."""
    body, said = _tokens(code), _tokens(description)
    size = min(_RUN, len(body))
    if size < 3:  # "returns 0" is the only way to say `return 0`
        return 0.0
    runs = {tuple(said[i : i + size]) for i in range(len(said))}
    starts = (i for i in range(len(body) - size + 1) if tuple(body[i : i + size]) in runs)
    return len({i + offset for i in starts for offset in range(size)}) / len(body)


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text.replace('"', "'")) if token != "return"]
