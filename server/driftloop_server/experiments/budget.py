"""Lets a run's requests through until it must stop, and then lets those in flight finish.

A reply in flight is paid for whether or not it is read, so it should reach the run file.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from driftloop_server.core import calls
from driftloop_server.core.backend import Backend, OnText, Prompt, Reply, Sampling, Thinking
from driftloop_server.core.errors import (
    BackEndDownError,
    DrainingError,
    EndpointRefusedError,
    PromptTooLongError,
    RunLimitError,
    ServiceError,
    WithheldReplyError,
)
from driftloop_server.experiments.cost import guess_prompt_tokens, guess_tokens

Ask = Callable[[Backend, Prompt, Sampling, OnText | None], Awaitable[Reply]]
_GRACE_SECONDS = 60  # for the replies in flight, once one has failed for good or time is up


class StoppedError(Exception):
    """The run asks for no more replies. Its budget knows why."""


class Budget:
    """A budget serves one run, which may use `most_tokens`, or any number if that is None.

    Requests go together only while all could reach their limits without passing `most_tokens`.
    So the run passes it by one reply at most.

    `most_seconds` count from the first request, so that a run which is resumed always gets further.
    """

    def __init__(self, most_tokens: int | None = None, most_seconds: float | None = None) -> None:
        self._most_seconds = most_seconds
        self._deadline: float | None = None
        self._most, self._spent, self._reserved = most_tokens, 0, 0
        self._cause: ServiceError | None = None
        self._changed = asyncio.Condition()
        self._grace: asyncio.Timeout | None = None

    @property
    def is_out_of_time(self) -> bool:
        return self._deadline is not None and asyncio.get_running_loop().time() >= self._deadline

    @asynccontextmanager
    async def guarding(self) -> AsyncIterator[None]:
        """Turns a StoppedError into its cause, which is RunLimitError for either limit."""
        try:
            async with asyncio.timeout(None) as self._grace:
                if self._deadline:
                    self._begin_grace_at(self._deadline)
                yield
        except (StoppedError, TimeoutError):
            self._check_time()
            if not self._cause:
                raise
            raise self._cause from None

    async def generate(
        self, backend: Backend, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        most = 2 * (guess_prompt_tokens(prompt) + guess_tokens(sampling.system))
        most += sampling.max_tokens
        # Nothing tells in advance whether a model that runs elsewhere will think.
        may_think = backend.provenance.thinks or not backend.provenance.weights_sha256
        if may_think and sampling.thinking is not Thinking.OFF:
            most += sampling.max_thinking_tokens
        await self._reserve(most)
        try:
            reply = await backend.generate(prompt, sampling, on_text)
            if not reply.cached:
                guessed = guess_prompt_tokens(prompt) + guess_tokens(reply.reasoning + reply.text)
                self._spent += reply.total_tokens or guessed
            return reply
        except (WithheldReplyError, PromptTooLongError) as error:
            self._spent += error.unused_tokens or guess_prompt_tokens(prompt)
            raise
        except (EndpointRefusedError, BackEndDownError) as error:
            if not self._cause:
                self._begin_grace_at(asyncio.get_running_loop().time())
            self._cause = self._cause or error
            raise StoppedError from None
        finally:
            self._reserved -= most
            async with self._changed:
                self._changed.notify_all()

    async def require_more(self) -> None:
        """Raises StoppedError at either limit, for work that asks for no reply."""
        await self._reserve(0)

    def _begin_grace_at(self, time: float) -> None:
        if self._grace:
            self._grace.reschedule(time + _GRACE_SECONDS)

    def _check_time(self) -> None:
        if self.is_out_of_time and not self._cause:
            self._cause = RunLimitError("the run has used its time")

    async def _reserve(self, tokens: int) -> None:
        self._check_time()
        if self._most_seconds and not self._deadline:
            self._deadline = asyncio.get_running_loop().time() + self._most_seconds
            self._begin_grace_at(self._deadline)
        if (most := self._most) is not None:
            async with self._changed:
                await self._changed.wait_for(
                    lambda: not self._reserved or self._spent + self._reserved + tokens <= most
                )
            if self._spent >= most and not self._cause:
                self._cause = RunLimitError(f"the run has used its {most:,} tokens")
        if calls.is_winding_down() and not self._cause:
            self._cause = DrainingError("the server is stopping")
        if self._cause:
            raise StoppedError
        self._reserved += tokens
