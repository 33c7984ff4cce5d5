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
from driftloop_server.core.backend import (
    Exchange,
    OnText,
    Prompt,
    Provenance,
    Reply,
    Sampling,
    Thinking,
)
from driftloop_server.core.errors import BadRequestError, WithheldReplyError
from driftloop_server.core.limits import require_within
from driftloop_server.core.reasoning import (
    after_reasoning,
    starts_with_reasoning,
    with_reasoning_apart,
)
from driftloop_server.rpc.streams import Context, event_writer
from driftloop_server.runs.conversion import to_message

_STOPPED = "the caller ended its stream with questions left to answer"


def require_first(request: Message, field: str) -> None:
    if not request.HasField(field):
        raise BadRequestError(f"the first message must have `{field}`")


class CallerBackend:
    def __init__(
        self, model: messages.OwnModel, context: Context, alias: str, sampling: Sampling
    ) -> None:
        if alias:
            raise BadRequestError("the caller's own model answers here, so name no other")
        self.info = messages.ModelInfo(alias=model.name[:200] or "caller", thinks=model.thinks)
        self.provenance = Provenance(thinks=model.thinks)
        self._thinks = self.provenance.will_think(sampling)
        # A reply that was begun for it would leave the model no place to think.
        self.prefills, self.deterministic = model.prefills and not self._thinks, model.deterministic
        self._context, self._send = context, event_writer(context)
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

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        """Does nothing, since only the caller knows the size of its model's context."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        if self._has_stopped:
            raise BadRequestError(_STOPPED)
        self._open[id_ := next(self._ids)] = answered = asyncio.get_running_loop().create_future()
        question = to_message(
            messages.Question,
            id=id_,
            prompt=prompt if self.prefills else replace(prompt, stop=()),
            sampling=sampling.portable(),
        )
        if self._thinks:
            question.sampling.thinking = messages.THINKING_ON
        await self._send(messages.DriveResponse(question=question))
        reply = with_reasoning_apart(_read_reply(await answered), is_thinking=self._thinks)
        if reply.has_reasoning and sampling.thinking is Thinking.OFF:
            raise BadRequestError("the caller's model thought, although the question said not to")
        if ends := [at for stop in question.prompt.stop if (at := reply.text.find(stop)) >= 0]:
            reply = replace(reply, text=reply.text[: min(ends)], truncated=False)
        require_within("text_bytes", len(reply.text.encode()), "a completion")
        if on_text and reply.text:
            await on_text(reply.text)
        return reply

    def close(self) -> None:
        """Does nothing, since it ends with its call."""

    async def _listen(self) -> None:
        message: Any
        while (message := await self._context.read()) is not grpc.aio.EOF:
            completion = message.completion
            if (answered := self._open.pop(completion.id, None)) is None:
                raise BadRequestError(f"no question with the id {completion.id} is open")
            answer = after_reasoning(completion.reply)
            if not (self._thinks or starts_with_reasoning(answer)):
                require_within("text_bytes", len(answer.encode()), "a completion")
            if not answered.cancelled():
                answered.set_result(completion)
        self._has_stopped = True
        if self._open:
            raise BadRequestError(_STOPPED)


def _read_reply(given: messages.Completion) -> Reply:
    if given.withheld:
        raise WithheldReplyError(f"the caller's model gave no reply: {given.withheld[:300]}")
    served = Exchange(served_model=given.served_model[:200], fingerprint=given.fingerprint[:200])
    return Reply(
        given.reply,
        given.truncated,
        given.prompt_tokens,
        given.reply_tokens,
        reasoning=given.reasoning,
        reasoning_tokens=given.reasoning_tokens,
        exchange=served if served != Exchange() else None,
        reasoning_closed=given.reasoning_closed,
    )
