"""Implements the Backend Protocol on the caller's own model.

Each prompt is a question on the call.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import grpc
from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.core.backend import OnText, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.rpc import to_proto
from driftloop_server.rpc.streams import Context, writer_of

_STOPPED = "the caller ended its stream with questions left to answer"


def require_first(request: Message, field: str) -> None:
    if not request.HasField(field):
        raise BadRequestError(f"the first message must have `{field}`")


class CallerBackend:
    provenance = Provenance()

    def __init__(self, model: messages.OwnModel, context: Context, alias: str) -> None:
        if alias:
            raise BadRequestError("the caller's own model answers here, so name no other")
        self.info = messages.ModelInfo(alias=model.name[:200] or "caller")
        self.prefills, self.deterministic = model.prefills, model.deterministic
        self._context, self._send = context, writer_of(context)
        self._ids = count(1)
        self._open: dict[int, asyncio.Future[messages.Completion]] = {}
        self._has_stopped = False

    async def write(self, event: messages.Event) -> None:
        await self._send(messages.DriveResponse(event=event))

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        # If the first write carried these and was cancelled, gRPC could send no status.
        await self._context.send_initial_metadata(())
        async with asyncio.TaskGroup() as group:
            listener = group.create_task(self._listen())
            yield
            listener.cancel()

    async def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        """Does nothing, since only the caller knows the size of its model's context."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        if self._has_stopped:
            raise BadRequestError(_STOPPED)
        self._open[id_ := next(self._ids)] = answered = asyncio.get_running_loop().create_future()
        question = messages.Question(
            id=id_,
            prompt=to_proto.plain(prompt if self.prefills else replace(prompt, stop=())),
            sampling=to_proto.plain(sampling.portable()),
        )
        await self._send(messages.DriveResponse(question=question))
        given = await answered
        ends = [at for stop in question.prompt.stop if (at := given.reply.find(stop)) >= 0]
        text = given.reply[: min(ends, default=None)]
        if on_text and text:
            await on_text(text)
        return Reply(text, given.truncated and not ends, given.prompt_tokens, given.reply_tokens)

    def close(self) -> None:
        """Does nothing, since it ends with its call."""

    async def _listen(self) -> None:
        message: Any
        while (message := await self._context.read()) is not grpc.aio.EOF:
            completion = message.completion
            if (answered := self._open.pop(completion.id, None)) is None:
                raise BadRequestError(f"no question with the id {completion.id} is open")
            require_within("text_bytes", len(completion.reply.encode()), "a completion")
            if not answered.cancelled():
                answered.set_result(completion)
        self._has_stopped = True
        if self._open:
            raise BadRequestError(_STOPPED)
