"""Carries messages between the server and its worker process, as pickle since both ends are ours.

The server sends `(number, WorkerJob, streamed)`, `(number,)` to cancel that job, or an alias to
unload. The worker sends `(number, Piece)` for a streamed reply, and then `(number, result or
exception)`. While it works, it also sends now and then the number of tokens since the last.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any


class Piece(str):
    """A piece is a part of a streamed reply's text."""


async def exchange(
    reader: IO[bytes],
    writer: IO[bytes],
    outbox: asyncio.Queue[object],
    deliver: Callable[[Any], None],
) -> None:
    """Sends what `outbox` holds and delivers what arrives, until the other end is gone.

    Threads read and write the pipes, since asyncio cannot on Windows. Each closes its own.
    """
    loop = asyncio.get_running_loop()
    arrived = asyncio.Queue[bytes]()
    leaving = SimpleQueue[bytes]()

    def read() -> None:
        with suppress(RuntimeError), reader:  # the loop may have closed
            with suppress(OSError):
                while data := _read_message(reader):
                    loop.call_soon_threadsafe(arrived.put_nowait, data)
            loop.call_soon_threadsafe(arrived.put_nowait, b"")

    def write() -> None:
        with suppress(OSError), writer:
            while data := leaving.get():
                writer.write(len(data).to_bytes(8) + data)
                writer.flush()

    async def send() -> None:
        while True:
            leaving.put(pickle.dumps(await outbox.get()))

    for work in (read, write):
        threading.Thread(target=work, daemon=True).start()
    try:
        async with asyncio.TaskGroup() as group:
            sending = group.create_task(send())
            while data := await arrived.get():
                deliver(pickle.loads(data))
            sending.cancel()
    finally:
        leaving.put(b"")


def _read_message(reader: IO[bytes]) -> bytes:
    """Returns no bytes if the other end is gone, even halfway through a message."""
    size = int.from_bytes(reader.read(8))
    data = reader.read(size)
    return data if len(data) == size else b""
