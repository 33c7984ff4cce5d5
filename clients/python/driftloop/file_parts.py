"""Turns a request into a stream of requests, which carry its files a piece at a time."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from driftloop import messages

T = TypeVar("T")
FilePath = str | os.PathLike[str]
_PIECE_BYTES = 1 << 20


class FileParts:
    """It can be iterated again, as a call that is asked again needs."""

    def __init__(self, request: Any, **paths: FilePath) -> None:
        self._paths, self._first = paths, type(request)()
        self._first.CopyFrom(request)
        for field, path in paths.items():
            Path(path).stat()  # raises here, since gRPC would hide an error while it sends
            if not os.access(path, os.R_OK):
                raise PermissionError(13, "Permission denied", os.fspath(path))
            name = os.fsencode(Path(path).name).decode(errors="replace")
            file = getattr(self._first, field)
            file.CopyFrom(messages.File(name=file.name or name))

    def __iter__(self) -> Iterator[Any]:
        yield self._first
        for field, path in self._paths.items():
            with open(path, "rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    yield type(self._first)(**{field: messages.File(content=piece)})


def in_parts(method: Callable[..., T]) -> Callable[..., T]:
    """Wraps a call that takes a stream, so that each try starts from the first part."""
    return lambda parts, **options: method(iter(parts), **options)
