"""Reads requests and writes replies at a sandboxed process's end of its socket."""

import contextlib
import marshal
import os
import sys
from typing import Any

from driftloop_sandbox import wire


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def request(self) -> Any:
        (size,) = wire.REQUEST.unpack(self._read(wire.REQUEST.size))
        return marshal.loads(self._read(size))

    def reply(self, kind: int, body: bytes = b"", cpu_seconds: float = 0.0) -> None:
        printed = _take_printed()
        header = wire.REPLY.pack(kind, cpu_seconds, len(body), len(printed))
        frame = memoryview(header + body + printed)
        while frame:
            frame = frame[os.write(self._descriptor, frame) :]

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self._descriptor, min(size - len(data), 1 << 20))):
                os._exit(0)
            data += chunk
        return data


def described(error: BaseException) -> bytes:
    """Returns the exception's last line, as a traceback would print it."""
    message = ""
    with contextlib.suppress(Exception):
        message = str(error)[: wire.MAX_DETAIL]
    return f"{type(error).__name__}: {message}".removesuffix(": ").encode(errors="replace")


_STANDARD_OUTPUT = sys.stdout


def _take_printed() -> bytes:
    """Returns what was printed since the last reply.

    It rewinds the output, which gives each test the whole allowance.
    """
    try:
        _STANDARD_OUTPUT.flush()
        if size := os.lseek(1, 0, os.SEEK_CUR):
            os.lseek(1, 0, os.SEEK_SET)
            return os.pread(1, min(size, wire.MAX_PRINTED), 0)
    except (OSError, ValueError):
        pass  # the program closed its own output
    return b""
