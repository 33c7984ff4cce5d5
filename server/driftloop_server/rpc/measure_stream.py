"""Measures the functions of one stream together, and answers in their order."""

import asyncio
from typing import Any

import grpc

from driftloop import messages
from driftloop_server.core.errors import (
    BadRequestError,
    NoToolchainError,
    ServiceError,
    WithheldReplyError,
)
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import MANY_SLOTS
from driftloop_server.experiments.failures import as_service_error
from driftloop_server.own_code.measuring import Measurer
from driftloop_server.rpc.streams import Context
from driftloop_server.runs.records import error_message

# Any other error would meet every function, and so it ends the stream.
_OF_ONE_FUNCTION = BadRequestError, NoToolchainError, WithheldReplyError
_MOST_IN_FLIGHT = 2 * MANY_SLOTS


async def measure_stream(measurer: Measurer, request: Any, context: Context) -> None:
    """`request` is the first. The stream is read only as far ahead as the model can use."""
    turns = asyncio.Semaphore(measurer.cores)
    pending = asyncio.Queue[tuple[asyncio.Task[messages.MeasureResponse], int] | None](
        _MOST_IN_FLIGHT
    )
    held_bytes = 0

    async def answer_in_order() -> None:
        nonlocal held_bytes
        while next_one := await pending.get():
            await context.write(await next_one[0])
            held_bytes -= next_one[1]
            pending.task_done()

    # If the first write carried these and was cancelled, gRPC could send no status.
    await context.send_initial_metadata(())
    async with asyncio.TaskGroup() as group:
        group.create_task(answer_in_order())
        while request is not grpc.aio.EOF:
            held_bytes += (size := request.ByteSize())
            await pending.put((group.create_task(_measure(measurer, request, turns)), size))
            if held_bytes > LIMITS["request_bytes"]:
                await pending.join()
            request = await context.read()
        await pending.put(None)


async def _measure(
    measurer: Measurer, request: messages.MeasureRequest, turns: asyncio.Semaphore
) -> messages.MeasureResponse:
    try:
        return await measurer.measure(request, turns)
    except Exception as raised:
        error: ServiceError = as_service_error(raised)
    if not isinstance(error, _OF_ONE_FUNCTION):
        raise error
    id_ = request.id[: LIMITS["name_bytes"]]
    return messages.MeasureResponse(id=id_, error=error_message(error))
