"""The socket between the server and its own worker process. Both ends are ours, so it is pickle.

The server sends `(number, Job, streamed)`, `(number,)` to cancel that job, or an alias to unload.
The worker sends `(number, Piece)` for a streamed reply, and then `(number, result or exception)`.
"""

import asyncio
import pickle
import socket
from collections.abc import Callable
from typing import Any


class Piece(str):
    """Of a reply."""


async def exchange(
    connection: socket.socket, outbox: asyncio.Queue[object], deliver: Callable[[Any], None]
) -> None:
    """Returns when the other end is gone."""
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
