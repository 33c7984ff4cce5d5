"""Implements the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Literal, Self, overload

import grpc

from driftloop import messages
from driftloop.answers import Answers
from driftloop.base_client import BaseClient, FallibleRequests
from driftloop.errors import DriftloopError, UnavailableError, typed_errors
from driftloop.file_parts import FilePath
from driftloop.request_builder import Tasks
from driftloop.resumption import Resumption
from driftloop.run import Run
from driftloop.study import opening_study

_Stream = AsyncGenerator[Any, None]
_Answerer = Callable[[messages.Question], Awaitable[messages.Completion]]


class AsyncClient(BaseClient[_Answerer]):
    """Offers the methods of `Client` for asyncio. Make it inside a running event loop.

    Await a method that returns one answer, and read a stream with `async for`.
    """

    _grpc = grpc.aio

    @overload
    async def study(
        self, tasks: Tasks = None, *, dry_run: Literal[True], **options: Any
    ) -> messages.CostEstimate: ...
    @overload
    async def study(
        self, tasks: Tasks = None, *, dry_run: Literal[False] = False, **options: Any
    ) -> Run: ...
    async def study(
        self,
        tasks: Tasks = None,
        *,
        out: FilePath | None = None,
        resume: FilePath | None = None,
        force: bool = False,
        dry_run: bool = False,
        progress: bool = True,
        timeout: float | None = None,
        **options: Any,
    ) -> Run | messages.CostEstimate:
        """Does what `Client.study` does."""
        with opening_study(
            tasks, options, out=out, resume=resume, force=force, progress=progress
        ) as study:
            request = await asyncio.to_thread(study.build_request)  # it may have tasks to make
            if dry_run:
                return await self.estimate_study(request, timeout=timeout)
            async with aclosing(self.run_study(request, timeout=timeout)) as events:
                async for event in events:
                    study.add(event)
            return await asyncio.to_thread(study.collect_run)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: Any, request: object, timeout: float | None) -> Any:
        return await self._retry(partial(method, request, metadata=self._headers), timeout)

    async def _list(
        self, method: Any, request: object, timeout: float | None, pick: Callable[[Any], Any]
    ) -> Any:
        async def ask(timeout: float | None) -> list[Any]:
            return [pick(each) async for each in self._read(method, request, timeout)]

        return await self._retry(ask, timeout)

    async def _send_all(
        self, method: Any, requests: FallibleRequests, timeout: float | None
    ) -> _Stream:
        async with aclosing(self._read(method, iter(requests), timeout)) as responses:
            async for response in responses:
                yield response
        if requests.error:
            raise requests.error

    def _stream(self, method: Any, request: object, timeout: float | None) -> _Stream:
        return self._resume(partial(self._read, method), request, timeout)

    def _drive(self, method: Any, first: Any, answer: _Answerer, timeout: float | None) -> _Stream:
        return self._resume(partial(self._converse, method, answer, Answers()), first, timeout)

    async def _retry(self, ask: Callable[..., Awaitable[Any]], timeout: float | None) -> Any:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                with typed_errors():
                    return await ask(timeout=resumption.time_left())
            except UnavailableError as error:
                await asyncio.sleep(resumption.pause_after(error))

    async def _resume(
        self, ask: Callable[[Any, float | None], _Stream], request: object, timeout: float | None
    ) -> _Stream:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                again = resumption.request_for(request)
                async with aclosing(ask(again, resumption.time_left())) as events:
                    async for event in events:
                        if resumption.is_new(event):
                            yield event
                return
            except UnavailableError as error:
                await asyncio.sleep(resumption.pause_after(error))

    async def _read(self, method: Any, request: object, timeout: float | None) -> _Stream:
        call = method(request, timeout=timeout, metadata=self._headers)
        try:
            with typed_errors():
                async for message in call:
                    yield message
        finally:
            call.cancel()

    async def _converse(
        self, method: Any, answer: _Answerer, answers: Answers, first: Any, timeout: float | None
    ) -> _Stream:
        call, one_at_a_time = method(timeout=timeout, metadata=self._headers), asyncio.Lock()
        answering, failures = set[asyncio.Task[None]](), list[BaseException]()

        async def send(request: object) -> None:
            async with one_at_a_time:
                with suppress(grpc.RpcError, asyncio.InvalidStateError):  # the next read fails too
                    await call.write(request)

        async def reply(question: messages.Question) -> None:
            try:
                given = answers.recall(question) or answers.keep(question, await answer(question))
            except (Exception, asyncio.CancelledError) as error:
                failures.append(error)
                call.cancel()
            else:
                await send(type(first)(completion=given))

        try:
            await send(first)
            with typed_errors():
                async for response in call:
                    if response.HasField("event"):
                        yield response.event
                    elif response.HasField("question"):
                        answering.add(task := asyncio.create_task(reply(response.question)))
                        task.add_done_callback(answering.discard)
        except asyncio.CancelledError:
            if not failures:
                raise
        except DriftloopError as error:
            if error.reason or error.code is not grpc.StatusCode.INTERNAL:
                raise
            # grpcio gives this status to a call that was dropped during a write.
            raise UnavailableError(str(error), grpc.StatusCode.UNAVAILABLE) from None
        finally:
            call.cancel()
            for task in answering:
                task.cancel()
        if failures:
            raise failures[0]
