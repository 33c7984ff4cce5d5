"""Reads requests and writes replies at a child's end of its connection."""

import contextlib
import marshal
from typing import Any

from driftloop_sandbox import wire


class Channel:
    """A subclass says how the bytes travel."""

    def request(self) -> Any:
        (size,) = wire.REQUEST.unpack(self._read(wire.REQUEST.size))
        return marshal.loads(self._read(size))

    def reply(self, kind: int, body: bytes = b"", cpu_seconds: float = 0.0) -> None:
        printed = self._take_printed()
        self._write(wire.REPLY.pack(kind, cpu_seconds, len(body), len(printed)) + body + printed)

    def _read(self, size: int) -> bytes | bytearray:
        raise NotImplementedError

    def _write(self, frame: bytes) -> None:
        raise NotImplementedError

    def _take_printed(self) -> bytes:
        """Returns what was printed since the last reply, and renews the allowance for printing."""
        raise NotImplementedError


def described(error: BaseException) -> bytes:
    """Returns the exception's last line, as a traceback would print it."""
    message = ""
    with contextlib.suppress(Exception):
        message = str(error)[: wire.MAX_DETAIL]
    return f"{type(error).__name__}: {message}".removesuffix(": ").encode(errors="replace")
