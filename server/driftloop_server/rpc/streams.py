"""Lets many asyncio tasks write to one call."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from driftloop import messages
from driftloop_server.rpc.event_ids import EventIds

Context = grpc.aio.ServicerContext[Any, Any]
Write = Callable[[messages.Event], Awaitable[None]]


def event_writer(context: Context) -> Callable[[Any], Awaitable[None]]:
    """Returns a function that gives each event its id, and writes one message at a time."""
    one_at_a_time, ids = asyncio.Lock(), EventIds()

    async def write(message: Any) -> None:
        event = message.event if isinstance(message, messages.DriveResponse) else message
        async with one_at_a_time:
            if event.WhichOneof("event"):  # a question has none
                ids.stamp(event)
            await context.write(message)

    return write
