"""Writing to a call from many tasks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from driftloop import messages

Context = grpc.aio.ServicerContext[Any, Any]
Write = Callable[[messages.Event], Awaitable[None]]


def writer_of(context: Context) -> Callable[[Any], Awaitable[None]]:
    """gRPC takes one write at a time."""
    one_at_a_time = asyncio.Lock()

    async def write(message: object) -> None:
        async with one_at_a_time:
            await context.write(message)

    return write
