"""Finds a member of an enum from its name as a user wrote it."""

from enum import StrEnum
from typing import TypeVar

from driftloop_server.core.errors import BadRequestError

E = TypeVar("E", bound=StrEnum)


def find_member(kind: type[E], name: str, what: str) -> E:
    """`what` is the word for a member in the error."""
    try:
        return kind(name.strip().lower())
    except ValueError:
        raise BadRequestError(
            f"there is no {what} {name[:80]!r}. Choose {', '.join(kind)}"
        ) from None
