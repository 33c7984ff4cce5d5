"""Keeps keys out of what is logged, printed or recorded."""

import re
from collections.abc import Iterable
from typing import Any

HIDDEN = "[key]"
_SECRET_NAME = re.compile(r"(?i)key(?![a-z])|token(?![s_i])|auth|secret|password|cookie|credential")
_SHORTEST = 6  # a shorter value is no key, and replacing it would garble ordinary words


def is_secret(name: str) -> bool:
    """Says whether a header or a field of this name is likely to hold a key."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(value: Any, name: str = "") -> list[str]:
    """Returns the strings that a JSON value holds under names like those of keys."""
    if isinstance(value, dict):
        return [found for key, member in value.items() for found in secrets_in(member, key)]
    if isinstance(value, list):
        return [found for member in value for found in secrets_in(member, name)]
    return [value] if isinstance(value, str) and is_secret(name) else []


def without(secrets: Iterable[str], text: str) -> str:
    """Hides each secret, and the last word of one such as `Bearer KEY`."""
    known = {part for secret in secrets for part in (secret, secret.rpartition(" ")[2])}
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN) if len(secret) >= _SHORTEST else text
    return text
