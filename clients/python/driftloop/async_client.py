"""Implements the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Self, TypeVar, cast

import grpc

from driftloop import messages
from driftloop.access import Access, channel_to, headers_of
from driftloop.answers import Answers
from driftloop.client import DEFAULT_ADDRESS, DEFAULT_RETRIES
from driftloop.errors import DriftloopError, UnavailableError, typed_errors
from driftloop.file_parts import FileParts, FilePath, FilesInTurn, in_parts
from driftloop.resumption import Resumption
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop.v1.inversion_pb2_grpc import InversionServiceStub
from driftloop.v1.metric_pb2_grpc import MetricServiceStub
from driftloop.v1.probe_pb2_grpc import ProbeServiceStub
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub
from driftloop.v1.sweep_pb2_grpc import SweepServiceStub

T = TypeVar("T")
_Stream = AsyncGenerator[Any, None]
_Answer = Callable[[messages.Question], Awaitable[messages.Completion]]


class AsyncClient:
    """Offers the calls of `Client` for asyncio. Make it inside a running event loop."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        access: Access | None = None,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        access = access or Access.from_environment()
        self._retries, self._headers = retries, headers_of(access)
        self._channel = cast(grpc.aio.Channel, channel_to(address, access, grpc.aio))
        self._cycle = CycleServiceStub(self._channel)
        self._sweep = SweepServiceStub(self._channel)
        self._metric = MetricServiceStub(self._channel)
        self._sandbox = SandboxServiceStub(self._channel)
        self._inversion = InversionServiceStub(self._channel)
        self._probe = ProbeServiceStub(self._channel)
        self._info = InfoServiceStub(self._channel)

    def run_cycle(
        self, request: messages.RunCycleRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._cycle.RunCycle, request, timeout)

    def run_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._cycle.RunStudy, request, timeout)

    async def estimate_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        return await self._unary(self._cycle.EstimateStudy, request, timeout)

    def drive_study(
        self,
        request: messages.RunStudyRequest,
        answer: _Answer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[messages.Event, None]:
        """Runs a study of your own model.

        `answer` gets as many questions at once as the request's `parallel` allows.
        """
        first = messages.DriveStudyRequest(study=request, model=model)
        return self._drive(self._cycle.DriveStudy, first, answer, timeout)

    async def list_tasks(
        self, request: messages.ListTasksRequest, *, timeout: float | None = None
    ) -> list[messages.Task]:
        return [
            response.task
            for response in await self._listed(self._cycle.ListTasks, request, timeout)
        ]

    def check(
        self, request: messages.CheckRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.CheckResponse, None]:
        return self._stream(self._sandbox.Check, request, timeout)

    async def execute(
        self, request: messages.ExecuteRequest, *, timeout: float | None = None
    ) -> messages.ExecuteResponse:
        return await self._unary(self._sandbox.Execute, request, timeout)

    async def compare_text(
        self, request: messages.CompareTextRequest, *, timeout: float | None = None
    ) -> messages.CompareTextResponse:
        return await self._unary(self._metric.CompareText, request, timeout)

    async def compare_code(
        self, request: messages.CompareCodeRequest, *, timeout: float | None = None
    ) -> messages.CompareCodeResponse:
        return await self._unary(self._metric.CompareCode, request, timeout)

    def score_chains(
        self, request: messages.ScoreChainsRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._metric.ScoreChains, request, timeout)

    async def compare_runs(
        self, request: messages.CompareRunsRequest, *, timeout: float | None = None
    ) -> messages.CompareRunsResponse:
        return await self._unary(self._metric.CompareRuns, request, timeout)

    def score_chain_file(
        self,
        path: FilePath,
        request: messages.ScoreChainsRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> AsyncGenerator[messages.Event, None]:
        parts = FileParts(request or messages.ScoreChainsRequest(), file=path)
        return self._stream(in_parts(self._metric.ScoreChainsInParts), parts, timeout)

    async def compare_run_files(
        self,
        first: FilePath,
        second: FilePath,
        request: messages.CompareRunsRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> messages.CompareRunsResponse:
        parts = FileParts(request or messages.CompareRunsRequest(), first=first, second=second)
        return await self._unary(in_parts(self._metric.CompareRunsInParts), parts, timeout)

    def run_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._sweep.RunSweep, request, timeout)

    async def estimate_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        return await self._unary(self._sweep.EstimateSweep, request, timeout)

    async def compare_several(
        self,
        paths: Sequence[FilePath],
        *,
        metric: str = "",
        margin: float | None = None,
        timeout: float | None = None,
    ) -> messages.SweepSummary:
        parts = FilesInTurn(paths, metric, margin)
        return await self._unary(in_parts(self._sweep.CompareSeveral), parts, timeout)

    def run_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._inversion.RunInversion, request, timeout)

    async def estimate_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        return await self._unary(self._inversion.EstimateInversion, request, timeout)

    def drive_inversion(
        self,
        request: messages.RunInversionRequest,
        answer: _Answer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[messages.Event, None]:
        first = messages.DriveInversionRequest(inversion=request, model=model)
        return self._drive(self._inversion.DriveInversion, first, answer, timeout)

    async def list_items(
        self, request: messages.ListItemsRequest, *, timeout: float | None = None
    ) -> list[messages.ListItemsResponse]:
        return await self._listed(self._inversion.ListItems, request, timeout)

    async def score_answers(
        self, request: messages.ScoreAnswersRequest, *, timeout: float | None = None
    ) -> messages.ScoreAnswersResponse:
        return await self._unary(self._inversion.ScoreAnswers, request, timeout)

    async def score_answer_file(
        self,
        path: FilePath,
        request: messages.ScoreAnswersRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> messages.ScoreAnswersResponse:
        parts = FileParts(request or messages.ScoreAnswersRequest(), file=path)
        return await self._unary(in_parts(self._inversion.ScoreAnswersInParts), parts, timeout)

    def run_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return self._stream(self._probe.RunProbe, request, timeout)

    async def get_info(
        self, *, languages: bool = False, timeout: float | None = None
    ) -> messages.GetInfoResponse:
        return await self._unary(
            self._info.GetInfo, messages.GetInfoRequest(languages=languages), timeout
        )

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _unary(
        self,
        method: Callable[..., Awaitable[T]],
        request: object,
        timeout: float | None,
    ) -> T:
        async def ask(left: float | None) -> T:
            with typed_errors():
                return await method(request, timeout=left, metadata=self._headers)

        return await self._retried(ask, timeout)

    async def _listed(self, method: Any, request: object, timeout: float | None) -> list[Any]:
        async def ask(left: float | None) -> list[Any]:
            signed = partial(method, metadata=self._headers)
            return [response async for response in _responses(signed, request, left)]

        return await self._retried(ask, timeout)

    async def _retried(
        self, ask: Callable[[float | None], Awaitable[T]], timeout: float | None
    ) -> T:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                return await ask(resumption.time_left())
            except UnavailableError as error:
                await asyncio.sleep(resumption.pause_after(error))

    def _stream(self, method: Any, request: object, timeout: float | None) -> _Stream:
        method = partial(method, metadata=self._headers)
        return self._resumed(partial(_responses, method), request, timeout)

    def _drive(self, method: Any, first: Any, answer: _Answer, timeout: float | None) -> _Stream:
        method = partial(method, metadata=self._headers)
        return self._resumed(partial(_driven, method, answer, Answers()), first, timeout)

    async def _resumed(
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


async def _responses(method: Any, request: object, timeout: float | None) -> _Stream:
    call = method(request, timeout=timeout)
    try:
        with typed_errors():
            async for message in call:
                yield message
    finally:
        call.cancel()


async def _driven(
    method: Any, answer: _Answer, answers: Answers, first: Any, timeout: float | None
) -> _Stream:
    call, one_at_a_time = method(timeout=timeout), asyncio.Lock()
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
