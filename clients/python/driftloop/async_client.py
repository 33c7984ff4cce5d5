"""The asyncio client."""

from collections.abc import AsyncGenerator
from typing import Any, Self

import grpc

from driftloop import messages
from driftloop.client import CHANNEL_OPTIONS, DEFAULT_ADDRESS
from driftloop.errors import typed_errors
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop.v1.inversion_pb2_grpc import InversionServiceStub
from driftloop.v1.metric_pb2_grpc import MetricServiceStub
from driftloop.v1.probe_pb2_grpc import ProbeServiceStub
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub


class AsyncClient:
    """The methods of `Client`, for asyncio. Make it inside a running event loop."""

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._cycle = CycleServiceStub(self._channel)
        self._metric = MetricServiceStub(self._channel)
        self._sandbox = SandboxServiceStub(self._channel)
        self._inversion = InversionServiceStub(self._channel)
        self._probe = ProbeServiceStub(self._channel)
        self._info = InfoServiceStub(self._channel)

    def run_cycle(
        self, request: messages.RunCycleRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return _stream(self._cycle.RunCycle, request, timeout)

    def run_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return _stream(self._cycle.RunStudy, request, timeout)

    def check(
        self, request: messages.CheckRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.CheckResponse, None]:
        return _stream(self._sandbox.Check, request, timeout)

    async def execute(
        self, request: messages.ExecuteRequest, *, timeout: float | None = None
    ) -> messages.ExecuteResponse:
        with typed_errors():
            return await self._sandbox.Execute(request, timeout=timeout)

    async def compare_text(
        self, request: messages.CompareTextRequest, *, timeout: float | None = None
    ) -> messages.CompareTextResponse:
        with typed_errors():
            return await self._metric.CompareText(request, timeout=timeout)

    async def compare_code(
        self, request: messages.CompareCodeRequest, *, timeout: float | None = None
    ) -> messages.CompareCodeResponse:
        with typed_errors():
            return await self._metric.CompareCode(request, timeout=timeout)

    def score_chains(
        self, request: messages.ScoreChainsRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return _stream(self._metric.ScoreChains, request, timeout)

    async def compare_runs(
        self, request: messages.CompareRunsRequest, *, timeout: float | None = None
    ) -> messages.CompareRunsResponse:
        with typed_errors():
            return await self._metric.CompareRuns(request, timeout=timeout)

    def run_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return _stream(self._inversion.RunInversion, request, timeout)

    async def score_answers(
        self, request: messages.ScoreAnswersRequest, *, timeout: float | None = None
    ) -> messages.ScoreAnswersResponse:
        with typed_errors():
            return await self._inversion.ScoreAnswers(request, timeout=timeout)

    def run_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[messages.Event, None]:
        return _stream(self._probe.RunProbe, request, timeout)

    async def get_info(self, *, timeout: float | None = None) -> messages.GetInfoResponse:
        with typed_errors():
            return await self._info.GetInfo(messages.GetInfoRequest(), timeout=timeout)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _stream(method: Any, request: object, timeout: float | None) -> AsyncGenerator[Any, None]:
    call = method(request, timeout=timeout)
    try:
        with typed_errors():
            async for message in call:
                yield message
    finally:
        call.cancel()
