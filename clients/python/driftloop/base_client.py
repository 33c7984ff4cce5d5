"""Defines each call of the service once, for the blocking client and for the asyncio one."""

# What `_call` and its siblings return differs between the two, so here they return Any.
# mypy: warn_return_any=False

import uuid
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from types import ModuleType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

from driftloop import messages
from driftloop.access import Access, open_channel
from driftloop.file_parts import FileParts, FilePath, FilesInTurn, in_parts
from driftloop.request_builder import build_request, set_flags
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop.v1.inversion_pb2_grpc import InversionServiceStub
from driftloop.v1.metric_pb2_grpc import MetricServiceStub
from driftloop.v1.probe_pb2_grpc import ProbeServiceStub
from driftloop.v1.runs_pb2_grpc import RunServiceStub
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub
from driftloop.v1.sweep_pb2_grpc import SweepServiceStub
from driftloop.v1.verdict_pb2_grpc import VerdictServiceStub

if TYPE_CHECKING:
    from driftloop.async_client import AsyncClient
    from driftloop.client import Client

DEFAULT_ADDRESS = "127.0.0.1:50051"

P = ParamSpec("P")
T = TypeVar("T", covariant=True)
Answerer = TypeVar("Answerer")
Detachable = (
    messages.RunStudyRequest
    | messages.RunSweepRequest
    | messages.RunVerdictRequest
    | messages.RunInversionRequest
    | messages.RunProbeRequest
)
_DETACHABLE = {
    messages.RunStudyRequest: "study",
    messages.RunSweepRequest: "sweep",
    messages.RunVerdictRequest: "verdict",
    messages.RunInversionRequest: "inversion",
    messages.RunProbeRequest: "probe",
}


class _Answered(Protocol[P, T]):
    """This is the type of a method that returns its answer, or in AsyncClient is awaited for it."""

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...


class _Streamed(Protocol[P, T]):
    """This is the type of a method that returns a generator, or in AsyncClient an async one."""

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, AsyncGenerator[T, None]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...


# These two decorators change nothing. They tell type checkers what each client's method returns.
def _answered(method: Callable[Concatenate[Any, P], T]) -> _Answered[P, T]:
    return cast(_Answered[P, T], method)


def _streamed(method: Callable[Concatenate[Any, P], Iterable[T]]) -> _Streamed[P, T]:
    return cast(_Streamed[P, T], method)


class FallibleRequests:
    """An error in making the requests ends their stream and is kept, since gRPC would hide it."""

    def __init__(self, requests: Iterable[object]) -> None:
        self._requests = requests
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[object]:
        try:
            yield from self._requests
        except Exception as error:
            self.error = error


class BaseClient(ABC, Generic[Answerer]):
    """A subclass says only how a call is made. `Answerer` is its type of a caller's own model."""

    _grpc: ModuleType  # `grpc` or `grpc.aio`

    def __init__(
        self, address: str = DEFAULT_ADDRESS, *, access: Access | None = None, retries: int = 10
    ) -> None:
        access = access or Access.from_environment()
        self._retries = retries
        self._headers = (("authorization", f"Bearer {access.token}"),) if access.token else ()
        self._channel = open_channel(address, access, self._grpc)
        self._cycle = CycleServiceStub(self._channel)
        self._sweep = SweepServiceStub(self._channel)
        self._verdict = VerdictServiceStub(self._channel)
        self._metric = MetricServiceStub(self._channel)
        self._sandbox = SandboxServiceStub(self._channel)
        self._inversion = InversionServiceStub(self._channel)
        self._probe = ProbeServiceStub(self._channel)
        self._runs = RunServiceStub(self._channel)
        self._info = InfoServiceStub(self._channel)

    @_answered
    def measure(
        self,
        /,
        code: str | messages.MeasureRequest,
        text: str | None = None,
        tests: Sequence[messages.Test | Mapping[str, Any]] | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> messages.MeasureResponse:
        """Says whether a function's meaning survives the model's description, or else `text`.

        The keywords are the other fields of MeasureRequest, and those of its Sampling.
        """
        request = _build_measure_request(code, {"text": text, "tests": tests, **options})
        return self._call(self._cycle.Measure, request, timeout)

    @_streamed
    def measure_many(
        self,
        /,
        functions: Iterable[str | messages.MeasureRequest],
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Iterable[messages.MeasureResponse]:
        """Yields a response for each function, in order. The keywords are `measure`'s, for all.

        One that cannot be measured has an `error`. A stream that drops is not asked for again.
        """
        if isinstance(functions, str):
            raise TypeError("measure_many takes several functions. For one, call measure")
        requests = FallibleRequests(_build_measure_request(each, options) for each in functions)
        return self._send_all(self._cycle.MeasureMany, requests, timeout)

    @_answered
    def start_run(
        self, request: Detachable, *, key: str = "", timeout: float | None = None
    ) -> messages.RunInfo:
        """Starts a run that outlives this connection. The same `key` gives the same run.

        Without a key it makes one up, so that asking again cannot start the run twice.
        """
        start = messages.StartRunRequest(key=key or uuid.uuid4().hex)
        getattr(start, _DETACHABLE[type(request)]).CopyFrom(request)
        return self._call(self._runs.StartRun, start, timeout)

    @_answered
    def list_runs(self, *, timeout: float | None = None) -> messages.ListRunsResponse:
        """Returns the server's detached runs, the newest first."""
        return self._call(self._runs.ListRuns, messages.ListRunsRequest(), timeout)

    @_answered
    def get_run(self, run_id: str, *, timeout: float | None = None) -> messages.GetRunResponse:
        """Returns where a detached run stands, and its result if it has one."""
        return self._call(self._runs.GetRun, messages.RunRequest(run_id=run_id), timeout)

    @_streamed
    def watch_run(
        self, run_id: str, *, after: int = 0, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams a detached run's events whose `number` is above `after`, until the run ends."""
        request = messages.WatchRunRequest(run_id=run_id, after=after)
        return self._stream(self._runs.WatchRun, request, timeout)

    @_streamed
    def fetch_run(self, run_id: str, *, timeout: float | None = None) -> Iterable[messages.File]:
        """Streams a detached run's files in pieces. One with a `name` begins the next file."""
        return self._read(self._runs.FetchRun, messages.RunRequest(run_id=run_id), timeout)

    @_answered
    def cancel_run(self, run_id: str, *, timeout: float | None = None) -> messages.RunInfo:
        """Ends a detached run, and keeps what it has."""
        return self._call(self._runs.CancelRun, messages.RunRequest(run_id=run_id), timeout)

    @_answered
    def resume_run(self, run_id: str, *, timeout: float | None = None) -> messages.RunInfo:
        """Goes on with a detached run that has ended, and tries again what ended in an error."""
        return self._call(self._runs.ResumeRun, messages.RunRequest(run_id=run_id), timeout)

    @_answered
    def delete_run(self, run_id: str, *, timeout: float | None = None) -> messages.RunInfo:
        """Removes a detached run that has ended, with its files."""
        return self._call(self._runs.DeleteRun, messages.RunRequest(run_id=run_id), timeout)

    @_streamed
    def run_cycle(
        self, request: messages.RunCycleRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams the events of one chain."""
        return self._stream(self._cycle.RunCycle, request, timeout)

    @_streamed
    def run_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams the events of a study. The last is its summary."""
        return self._stream(self._cycle.RunStudy, request, timeout)

    @_answered
    def estimate_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a study would use, without asking a model."""
        return self._call(self._cycle.EstimateStudy, request, timeout)

    @_streamed
    def drive_study(
        self,
        request: messages.RunStudyRequest,
        answer: Answerer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> Iterable[messages.Event]:
        """Runs a study of your own model. `answer` turns a Question into a Completion with no id.

        `Client` asks one question at a time, and `AsyncClient` up to the request's `parallel`.
        """
        first = messages.DriveStudyRequest(study=request, model=model)
        return self._drive(self._cycle.DriveStudy, first, answer, timeout)

    @_answered
    def list_tasks(
        self, request: messages.ListTasksRequest, *, timeout: float | None = None
    ) -> list[messages.Task]:
        """Returns the tasks of a file, a suite or the generator."""
        return self._list(self._cycle.ListTasks, request, timeout, lambda each: each.task)

    @_streamed
    def check(
        self, request: messages.CheckRequest, *, timeout: float | None = None
    ) -> Iterable[messages.CheckResponse]:
        """Streams a verdict for each reference or sample, in input order, then the totals."""
        return self._stream(self._sandbox.Check, request, timeout)

    @_answered
    def execute(
        self, request: messages.ExecuteRequest, *, timeout: float | None = None
    ) -> messages.ExecuteResponse:
        """Runs one program in the sandbox."""
        return self._call(self._sandbox.Execute, request, timeout)

    @_answered
    def compare_text(
        self, request: messages.CompareTextRequest, *, timeout: float | None = None
    ) -> messages.CompareTextResponse:
        """Compares two texts with the sentence encoder."""
        return self._call(self._metric.CompareText, request, timeout)

    @_answered
    def compare_code(
        self, request: messages.CompareCodeRequest, *, timeout: float | None = None
    ) -> messages.CompareCodeResponse:
        """Compares two programs by running both."""
        return self._call(self._metric.CompareCode, request, timeout)

    @_streamed
    def score_chains(
        self, request: messages.ScoreChainsRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Scores recorded chains again, and streams the events of a study."""
        return self._stream(self._metric.ScoreChains, request, timeout)

    @_answered
    def compare_runs(
        self, request: messages.CompareRunsRequest, *, timeout: float | None = None
    ) -> messages.CompareRunsResponse:
        """Says whether the second run drifts more than the first."""
        return self._call(self._metric.CompareRuns, request, timeout)

    @_streamed
    def score_chain_file(
        self,
        path: FilePath,
        request: messages.ScoreChainsRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> Iterable[messages.Event]:
        """Does what `score_chains` does, for a file of any size. `request` has the options."""
        parts = FileParts(request or messages.ScoreChainsRequest(), file=path)
        return self._stream(in_parts(self._metric.ScoreChainsInParts), parts, timeout)

    @_answered
    def compare_run_files(
        self,
        first: FilePath,
        second: FilePath,
        request: messages.CompareRunsRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> messages.CompareRunsResponse:
        """Does what `compare_runs` does, for files of any size. `request` has the options."""
        parts = FileParts(request or messages.CompareRunsRequest(), first=first, second=second)
        return self._call(in_parts(self._metric.CompareRunsInParts), parts, timeout)

    @_streamed
    def run_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams each model's study, a look at a time. The last event has the recommendation."""
        return self._stream(self._sweep.RunSweep, request, timeout)

    @_answered
    def estimate_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a sweep would use, without asking a model."""
        return self._call(self._sweep.EstimateSweep, request, timeout)

    @_answered
    def compare_several(
        self,
        paths: Sequence[FilePath],
        *,
        metric: str = "",
        margin: float | None = None,
        vary: str = "",
        timeout: float | None = None,
    ) -> messages.SweepSummary:
        """Says which of the run files can stand in for the first, as a sweep does."""
        parts = FilesInTurn(paths, metric=metric, margin=margin, vary=vary)
        return self._call(in_parts(self._sweep.CompareSeveral), parts, timeout)

    @_streamed
    def run_verdict(
        self, request: messages.RunVerdictRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams the runs of the whole experiment. The last event has its three findings."""
        return self._stream(self._verdict.RunVerdict, request, timeout)

    @_answered
    def estimate_verdict(
        self, request: messages.RunVerdictRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a verdict would use if it took every look."""
        return self._call(self._verdict.EstimateVerdict, request, timeout)

    @_streamed
    def run_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams the events of a RoundTripCodeEval run. The last is its summary."""
        return self._stream(self._inversion.RunInversion, request, timeout)

    @_answered
    def estimate_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a RoundTripCodeEval run would use."""
        return self._call(self._inversion.EstimateInversion, request, timeout)

    @_streamed
    def drive_inversion(
        self,
        request: messages.RunInversionRequest,
        answer: Answerer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> Iterable[messages.Event]:
        """Runs RoundTripCodeEval on your own model, as `drive_study` does for the cycle."""
        first = messages.DriveInversionRequest(inversion=request, model=model)
        return self._drive(self._inversion.DriveInversion, first, answer, timeout)

    @_answered
    def list_items(
        self, request: messages.ListItemsRequest, *, timeout: float | None = None
    ) -> list[messages.ListItemsResponse]:
        """Returns the items that a RoundTripCodeEval run would ask about."""
        return self._list(self._inversion.ListItems, request, timeout, lambda each: each)

    @_answered
    def score_answers(
        self, request: messages.ScoreAnswersRequest, *, timeout: float | None = None
    ) -> messages.ScoreAnswersResponse:
        """Judges replies to RoundTripCodeEval's questions."""
        return self._call(self._inversion.ScoreAnswers, request, timeout)

    @_answered
    def score_answer_file(
        self,
        path: FilePath,
        request: messages.ScoreAnswersRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> messages.ScoreAnswersResponse:
        """Does what `score_answers` does, for a file of any size. `request` has the options."""
        parts = FileParts(request or messages.ScoreAnswersRequest(), file=path)
        return self._call(in_parts(self._inversion.ScoreAnswersInParts), parts, timeout)

    @_streamed
    def run_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> Iterable[messages.Event]:
        """Streams the events of a probe run. The last is its summary."""
        return self._stream(self._probe.RunProbe, request, timeout)

    @_answered
    def estimate_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the passages and tokens that a probe run would read."""
        return self._call(self._probe.EstimateProbe, request, timeout)

    @_answered
    def get_info(
        self, *, languages: bool = False, timeout: float | None = None
    ) -> messages.GetInfoResponse:
        """Returns the server's models, limits and isolation, and if asked its `languages`."""
        request = messages.GetInfoRequest(languages=languages)
        return self._call(self._info.GetInfo, request, timeout)

    @abstractmethod
    def _call(self, method: Any, request: object, timeout: float | None) -> Any:
        """Makes a call that has one response."""

    @abstractmethod
    def _list(
        self, method: Any, request: object, timeout: float | None, pick: Callable[[Any], Any]
    ) -> Any:
        """Reads a stream whole, and lists what `pick` takes from each response."""

    @abstractmethod
    def _read(self, method: Any, request: object, timeout: float | None) -> Any:
        """Yields the responses of one try at a call."""

    @abstractmethod
    def _send_all(self, method: Any, requests: FallibleRequests, timeout: float | None) -> Any:
        """Does what `_read` does, and then raises any error that ended the requests."""

    @abstractmethod
    def _stream(self, method: Any, request: object, timeout: float | None) -> Any:
        """Yields the events of a stream, and resumes it if it drops."""

    @abstractmethod
    def _drive(self, method: Any, first: Any, answer: Answerer, timeout: float | None) -> Any:
        """Does what `_stream` does, and has `answer` reply to the stream's questions."""


def _build_measure_request(
    function: str | messages.MeasureRequest, options: Mapping[str, Any]
) -> messages.MeasureRequest:
    if isinstance(function, str):
        return build_request(messages.MeasureRequest, {"code": function, **options})
    request = messages.MeasureRequest()
    request.CopyFrom(function)
    set_flags(request, options)
    return request
