"""The blocking client."""

from collections.abc import Generator
from typing import Any, Self

import grpc

from driftloop import messages
from driftloop.errors import typed_errors
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop.v1.inversion_pb2_grpc import InversionServiceStub
from driftloop.v1.metric_pb2_grpc import MetricServiceStub
from driftloop.v1.probe_pb2_grpc import ProbeServiceStub
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub

DEFAULT_ADDRESS = "127.0.0.1:50051"
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 64 << 20)]


class Client:
    """A connection to a server at `HOST:PORT` or `unix:PATH`.

    Each method raises a DriftloopError if its call fails. `timeout` is in seconds, for the whole
    call. A stream starts when it is first read, and closing it cancels the work on the server.
    """

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._cycle = CycleServiceStub(self._channel)
        self._metric = MetricServiceStub(self._channel)
        self._sandbox = SandboxServiceStub(self._channel)
        self._inversion = InversionServiceStub(self._channel)
        self._probe = ProbeServiceStub(self._channel)
        self._info = InfoServiceStub(self._channel)

    def run_cycle(
        self, request: messages.RunCycleRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of one chain."""
        return _stream(self._cycle.RunCycle, request, timeout)

    def run_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a study. The last is its summary."""
        return _stream(self._cycle.RunStudy, request, timeout)

    def check(
        self, request: messages.CheckRequest, *, timeout: float | None = None
    ) -> Generator[messages.CheckResponse, None, None]:
        """Streams a verdict for each reference or sample, in input order, then the totals."""
        return _stream(self._sandbox.Check, request, timeout)

    def execute(
        self, request: messages.ExecuteRequest, *, timeout: float | None = None
    ) -> messages.ExecuteResponse:
        """Runs one program in the sandbox."""
        with typed_errors():
            return self._sandbox.Execute(request, timeout=timeout)

    def compare_text(
        self, request: messages.CompareTextRequest, *, timeout: float | None = None
    ) -> messages.CompareTextResponse:
        """Compares two texts with the sentence encoder."""
        with typed_errors():
            return self._metric.CompareText(request, timeout=timeout)

    def compare_code(
        self, request: messages.CompareCodeRequest, *, timeout: float | None = None
    ) -> messages.CompareCodeResponse:
        """Compares two programs by running both."""
        with typed_errors():
            return self._metric.CompareCode(request, timeout=timeout)

    def score_chains(
        self, request: messages.ScoreChainsRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Scores recorded chains again, and streams the events of a study."""
        return _stream(self._metric.ScoreChains, request, timeout)

    def compare_runs(
        self, request: messages.CompareRunsRequest, *, timeout: float | None = None
    ) -> messages.CompareRunsResponse:
        """Says whether the second run drifts more than the first."""
        with typed_errors():
            return self._metric.CompareRuns(request, timeout=timeout)

    def run_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a RoundTripCodeEval run. The last is its summary."""
        return _stream(self._inversion.RunInversion, request, timeout)

    def score_answers(
        self, request: messages.ScoreAnswersRequest, *, timeout: float | None = None
    ) -> messages.ScoreAnswersResponse:
        """Judges replies to RoundTripCodeEval's questions."""
        with typed_errors():
            return self._inversion.ScoreAnswers(request, timeout=timeout)

    def run_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a probe run. The last is its summary."""
        return _stream(self._probe.RunProbe, request, timeout)

    def get_info(self, *, timeout: float | None = None) -> messages.GetInfoResponse:
        """The server's models, limits and isolation."""
        with typed_errors():
            return self._info.GetInfo(messages.GetInfoRequest(), timeout=timeout)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stream(method: Any, request: object, timeout: float | None) -> Generator[Any, None, None]:
    call = method(request, timeout=timeout)
    try:
        with typed_errors():
            yield from call
    finally:
        call.cancel()
