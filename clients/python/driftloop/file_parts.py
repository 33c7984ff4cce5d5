"""Turns a request into a stream of requests, which carry its files a piece at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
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
            name, file = _checked_name(path), getattr(self._first, field)
            file.CopyFrom(messages.File(name=file.name or name))

    def __iter__(self) -> Iterator[Any]:
        yield self._first
        for field, path in self._paths.items():
            yield from (type(self._first)(**{field: piece}) for piece in _pieces(path))


class FilesInTurn:
    """This is the stream of CompareSeveral. Files of one name are known by their paths."""

    def __init__(self, paths: Sequence[FilePath], metric: str, margin: float | None) -> None:
        self._paths, self._metric, self._margin = paths, metric, margin
        self._names = list(map(_checked_name, paths))
        if len(set(self._names)) < len(paths):
            self._names = [os.fsencode(path).decode(errors="replace") for path in paths]

    def __iter__(self) -> Iterator[messages.CompareSeveralRequest]:
        request = messages.CompareSeveralRequest
        for name, path in zip(self._names, self._paths, strict=True):
            yield request(file=messages.File(name=name), metric=self._metric, margin=self._margin)
            yield from (request(file=piece) for piece in _pieces(path))


def _checked_name(path: FilePath) -> str:
    Path(path).stat()  # raises here, since gRPC would hide an error while it sends
    if not os.access(path, os.R_OK):
        raise PermissionError(13, "Permission denied", os.fspath(path))
    return os.fsencode(Path(path).name).decode(errors="replace")


def _pieces(path: FilePath) -> Iterator[messages.File]:
    with open(path, "rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield messages.File(content=piece)


def in_parts(method: Callable[..., T]) -> Callable[..., T]:
    """Wraps a call that takes a stream, so that each try starts from the first part."""
    return lambda parts, **options: method(iter(parts), **options)
