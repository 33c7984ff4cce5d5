"""Puts files into requests: whole, or a piece at a time in a stream of requests."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from driftloop import messages

T = TypeVar("T")
FilePath = str | os.PathLike[str]
MAX_REQUEST_BYTES = 128 << 20  # the server's limit `request_bytes`
_PIECE_BYTES = 1 << 20


def name_files(paths: Sequence[FilePath]) -> list[str]:
    """Returns the files' names, or their whole paths where only those tell them apart."""
    names = [Path(path).name for path in paths]
    if len(set(names)) < len(names):
        names = [os.fspath(path) for path in paths]
    return [os.fsencode(name).decode(errors="replace") for name in names]


def read_file(path: FilePath, name: str) -> messages.File:
    """Reads a file whole, or raises ValueError if no request could hold it."""
    if Path(path).stat().st_size > MAX_REQUEST_BYTES:
        raise ValueError(
            f"{name} is past the limit of {MAX_REQUEST_BYTES:,} (request_bytes). Compress it with "
            "gzip, or split it"
        )
    return messages.File(name=name, content=Path(path).read_bytes())


def read_files(paths: Sequence[FilePath]) -> list[messages.File]:
    return list(map(read_file, paths, name_files(paths)))


class FileParts:
    """This is a request, and then the pieces of the files for its fields. Each try iterates it."""

    def __init__(self, request: Any, **paths: FilePath) -> None:
        self._paths, self._first = paths, type(request)()
        self._first.CopyFrom(request)
        for field, path in paths.items():
            _require_readable(path)
            file = getattr(self._first, field)
            file.CopyFrom(messages.File(name=file.name or name_files([path])[0]))

    def __iter__(self) -> Iterator[Any]:
        yield self._first
        for field, path in self._paths.items():
            for piece in _read_pieces(path):
                yield type(self._first)(**{field: piece})


class FilesInTurn:
    """This is the stream of CompareSeveral: each file's name, and then its pieces."""

    def __init__(self, paths: Sequence[FilePath], **fields: Any) -> None:
        self._paths, self._fields = paths, fields
        for path in paths:
            _require_readable(path)

    def __iter__(self) -> Iterator[messages.CompareSeveralRequest]:
        request = messages.CompareSeveralRequest
        for name, path in zip(name_files(self._paths), self._paths, strict=True):
            yield request(file=messages.File(name=name), **self._fields)
            for piece in _read_pieces(path):
                yield request(file=piece)


def in_parts(method: Callable[..., T]) -> Callable[..., T]:
    """Wraps a call that takes a stream, so that each try starts from the first part."""
    return lambda parts, **options: method(iter(parts), **options)


def _require_readable(path: FilePath) -> None:
    """Raises before the call, since gRPC would hide an error that arises while it sends."""
    Path(path).stat()
    if not os.access(path, os.R_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))


def _read_pieces(path: FilePath) -> Iterator[messages.File]:
    with open(path, "rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield messages.File(content=piece)
