"""Implements the channel of a forked child, which prints to a file in memory."""

import os
import sys

from driftloop_sandbox import wire
from driftloop_sandbox.inside.channel import Channel


class SocketChannel(Channel):
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._standard_output = descriptor, sys.stdout

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self.descriptor, min(size - len(data), 1 << 20))):
                os._exit(0)
            data += chunk
        return data

    def _write(self, frame: bytes) -> None:
        rest = memoryview(frame)
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def _take_printed(self) -> bytes:
        try:
            self._standard_output.flush()
            if size := os.lseek(1, 0, os.SEEK_CUR):
                os.lseek(1, 0, os.SEEK_SET)
                return os.pread(1, min(size, wire.MAX_PRINTED), 0)
        except (OSError, ValueError):
            pass  # the program closed its own output
        return b""
