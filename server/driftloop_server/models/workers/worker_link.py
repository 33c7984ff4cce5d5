"""Carries messages between the server and its worker process, as pickle since both ends are ours.

The server sends `(number, Job, streamed)`, `(number,)` to cancel that job, or an alias to unload.
The worker sends `(number, Piece)` for a streamed reply, and then `(number, result or exception)`.
"""

import asyncio
import pickle
import socket
from collections.abc import Callable
from typing import Any


class Piece(str):
    """A piece is a part of a streamed reply's text."""


async def exchange(
    connection: socket.socket, outbox: asyncio.Queue[object], deliver: Callable[[Any], None]
) -> None:
    """Sends what `outbox` holds and delivers what arrives, until the other end is gone."""
    reader, writer = await asyncio.open_connection(sock=connection)

    async def send() -> None:
        while True:
            data = pickle.dumps(await outbox.get())
            writer.write(len(data).to_bytes(8) + data)
            await writer.drain()

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(send())
            while True:
                size = int.from_bytes(await reader.readexactly(8))
                deliver(pickle.loads(await reader.readexactly(size)))
    except* (EOFError, ConnectionError):
        pass
    finally:
        writer.close()
