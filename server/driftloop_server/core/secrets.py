"""Keeps keys out of what is logged, printed or recorded.

No list of names could tell every key, so a value is shown only if it is known to be harmless.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

HIDDEN = "[key]"
HIDDEN_URL = "[url]"
_SECRET_NAME = re.compile(
    r"(?i)key(?![a-z])|token(?!s|iz|_ids)|auth|secret|pass|(?<![a-z])pin(?![a-z])|cookie|credential|signature"
)
# The strings and large numbers of these request fields say how a model is to answer.
_HARMLESS_NAMES = frozenset(
    {
        *("model", "seed", "stop", "verbosity", "service_tier", "samplers", "keep_alive"),
        *("max_tokens", "max_completion_tokens", "budget_tokens", "num_ctx", "stop_token_ids"),
        *("type", "effort", "reasoning_effort", "reasoning_format", "thinking_level"),
        *("thinking_budget_tokens", "reasoning_budget_message"),
        *("order", "only", "ignore", "sort", "quantizations"),
    }
)
_STAND_IN = re.compile(rf"{re.escape(HIDDEN)}|\[hidden [0-9a-f]{{4}}\]")
_SHORTEST = 6  # a shorter value is no key, and replacing it would garble ordinary words
_SHORTEST_PIN = 4
_MASKED_KEY = re.compile(r"[\w-]{1,40}\*{3,}[\w-]*")


def redacted(value: Any, name: str = "") -> Any:
    """Returns a request's fields as they may be recorded. Doing it twice changes nothing more.

    What is named like a key is hidden. A value of an unknown field leaves four digits of its hash,
    which show whether it has changed, and are too few to give it away.
    """
    is_named_as_key = bool(_SECRET_NAME.search(name))
    if isinstance(value, dict):
        return {
            key: redacted(member, name if is_named_as_key else key) for key, member in value.items()
        }
    if isinstance(value, list):
        return [redacted(member, name) for member in value]
    is_text = isinstance(value, str) and not _STAND_IN.fullmatch(value)
    fewest_digits = _SHORTEST_PIN if is_named_as_key else _SHORTEST
    is_long_number = isinstance(value, int) and abs(value) >= 10 ** (fewest_digits - 1)
    if name in _HARMLESS_NAMES or not (is_text or is_long_number):
        return value
    if is_named_as_key:
        return HIDDEN
    return f"[hidden {hashlib.sha256(json.dumps(value).encode()).hexdigest()[:4]}]"


def redacted_json(fields: Any) -> str:
    return json.dumps(redacted(fields), sort_keys=True)


def hidden_values(fields: Any) -> Iterator[str]:
    """Yields each value that `redacted` hides."""
    yield from _differing_values(fields, redacted(fields))


def without(secrets: Iterable[str], text: str) -> str:
    """Hides each secret, and the key in one such as `Bearer KEY`."""
    known = set(secrets)
    known |= {words[1] for words in map(str.split, known) if len(words) == 2}
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, HIDDEN)
    return text


def without_masked_keys(text: str) -> str:
    """Hides what is left of a key that a provider quotes in part, as in `sk-ab****yz`."""
    return _MASKED_KEY.sub(HIDDEN, text)


def _differing_values(given: Any, shown: Any) -> Iterator[str]:
    if isinstance(given, dict):
        given, shown = list(given.values()), list(shown.values())
    if isinstance(given, list):
        for pair in zip(given, shown, strict=True):
            yield from _differing_values(*pair)
    elif given != shown:
        yield str(given)
