"""Finds a member of an enum from its name as a user wrote it."""

from enum import StrEnum
from typing import TypeVar

from driftloop_server.core.errors import BadRequestError

E = TypeVar("E", bound=StrEnum)


def named(kind: type[E], name: str) -> E:
    try:
        return kind(name.strip().lower())
    except ValueError:
        raise BadRequestError(
            f"there is no {kind.__name__.lower()} {name[:80]!r}. Choose {', '.join(kind)}"
        ) from None
