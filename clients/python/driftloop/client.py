"""Implements the blocking client."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypeVar, cast

import grpc

from driftloop import messages
from driftloop.access import Access, channel_to, headers_of
from driftloop.answers import Answers
from driftloop.errors import UnavailableError, typed_errors
from driftloop.file_parts import FileParts, FilePath, FilesInTurn, in_parts
from driftloop.following import followed
from driftloop.keywords import Tasks, study_request
from driftloop.resumption import Resumption
from driftloop.run import Run
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop.v1.info_pb2_grpc import InfoServiceStub
from driftloop.v1.inversion_pb2_grpc import InversionServiceStub
from driftloop.v1.metric_pb2_grpc import MetricServiceStub
from driftloop.v1.probe_pb2_grpc import ProbeServiceStub
from driftloop.v1.sandbox_pb2_grpc import SandboxServiceStub
from driftloop.v1.sweep_pb2_grpc import SweepServiceStub

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_RETRIES = 10

T = TypeVar("T")
_Stream = Generator[Any, None, None]
_Answer = Callable[[messages.Question], messages.Completion]


class Client:
    """A client is a connection to a server at `HOST:PORT` or `unix:PATH`.

    Each method raises a DriftloopError if its call fails. `timeout` is in seconds, for the whole
    call. A stream starts when it is first read, and closing it cancels the work on the server.

    A run whose stream drops is asked for again, up to `retries` times in a row without progress,
    and no event is delivered twice. If the replay differs, it raises DivergedError. So is any
    call asked again if the server is full or stopping. `access` defaults to the environment's.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        access: Access | None = None,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        access = access or Access.from_environment()
        self._retries, self._headers = retries, headers_of(access)
        self._channel = cast(grpc.Channel, channel_to(address, access))
        self._cycle = CycleServiceStub(self._channel)
        self._sweep = SweepServiceStub(self._channel)
        self._metric = MetricServiceStub(self._channel)
        self._sandbox = SandboxServiceStub(self._channel)
        self._inversion = InversionServiceStub(self._channel)
        self._probe = ProbeServiceStub(self._channel)
        self._info = InfoServiceStub(self._channel)

    def study(
        self,
        tasks: Tasks = None,
        *,
        out: FilePath | None = None,
        progress: bool = True,
        timeout: float | None = None,
        **options: Any,
    ) -> Run:
        """Runs a study to its end, and returns its results as plain Python.

        `tasks` is a task file's path, or dictionaries like its lines. `options` are the flags of
        `driftloop run`, such as `cycles=1`. `out` is a new run file, written as events arrive.
        """
        if out and os.path.exists(out):
            raise FileExistsError(f"{out} exists. Name another file")
        request = study_request(tasks, options)
        request.stream_pilot = True
        with closing(self.run_study(request, timeout=timeout)) as events:
            return Run(followed(events, out, progress=progress))

    def run_cycle(
        self, request: messages.RunCycleRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of one chain."""
        return self._stream(self._cycle.RunCycle, request, timeout)

    def run_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a study. The last is its summary."""
        return self._stream(self._cycle.RunStudy, request, timeout)

    def estimate_study(
        self, request: messages.RunStudyRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a study would use, without asking a model."""
        return self._unary(self._cycle.EstimateStudy, request, timeout)

    def drive_study(
        self,
        request: messages.RunStudyRequest,
        answer: _Answer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> Generator[messages.Event, None, None]:
        """Runs a study of your own model. `answer` gets one question at a time, and sets no id."""
        first = messages.DriveStudyRequest(study=request, model=model)
        return self._drive(self._cycle.DriveStudy, first, answer, timeout)

    def list_tasks(
        self, request: messages.ListTasksRequest, *, timeout: float | None = None
    ) -> list[messages.Task]:
        """Returns the tasks of a file, a suite or the generator."""
        return [response.task for response in self._listed(self._cycle.ListTasks, request, timeout)]

    def check(
        self, request: messages.CheckRequest, *, timeout: float | None = None
    ) -> Generator[messages.CheckResponse, None, None]:
        """Streams a verdict for each reference or sample, in input order, then the totals."""
        return self._stream(self._sandbox.Check, request, timeout)

    def execute(
        self, request: messages.ExecuteRequest, *, timeout: float | None = None
    ) -> messages.ExecuteResponse:
        """Runs one program in the sandbox."""
        return self._unary(self._sandbox.Execute, request, timeout)

    def compare_text(
        self, request: messages.CompareTextRequest, *, timeout: float | None = None
    ) -> messages.CompareTextResponse:
        """Compares two texts with the sentence encoder."""
        return self._unary(self._metric.CompareText, request, timeout)

    def compare_code(
        self, request: messages.CompareCodeRequest, *, timeout: float | None = None
    ) -> messages.CompareCodeResponse:
        """Compares two programs by running both."""
        return self._unary(self._metric.CompareCode, request, timeout)

    def score_chains(
        self, request: messages.ScoreChainsRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Scores recorded chains again, and streams the events of a study."""
        return self._stream(self._metric.ScoreChains, request, timeout)

    def compare_runs(
        self, request: messages.CompareRunsRequest, *, timeout: float | None = None
    ) -> messages.CompareRunsResponse:
        """Says whether the second run drifts more than the first."""
        return self._unary(self._metric.CompareRuns, request, timeout)

    def score_chain_file(
        self,
        path: FilePath,
        request: messages.ScoreChainsRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> Generator[messages.Event, None, None]:
        """Does what `score_chains` does, for a file of any size. `request` has the options."""
        parts = FileParts(request or messages.ScoreChainsRequest(), file=path)
        return self._stream(in_parts(self._metric.ScoreChainsInParts), parts, timeout)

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
        return self._unary(in_parts(self._metric.CompareRunsInParts), parts, timeout)

    def run_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams one study for each model. The last event has the recommendation."""
        return self._stream(self._sweep.RunSweep, request, timeout)

    def estimate_sweep(
        self, request: messages.RunSweepRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a sweep would use, without asking a model."""
        return self._unary(self._sweep.EstimateSweep, request, timeout)

    def compare_several(
        self,
        paths: Sequence[FilePath],
        *,
        metric: str = "",
        margin: float | None = None,
        timeout: float | None = None,
    ) -> messages.SweepSummary:
        """Says which of the run files can stand in for the first, as a sweep does."""
        parts = FilesInTurn(paths, metric, margin)
        return self._unary(in_parts(self._sweep.CompareSeveral), parts, timeout)

    def run_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a RoundTripCodeEval run. The last is its summary."""
        return self._stream(self._inversion.RunInversion, request, timeout)

    def estimate_inversion(
        self, request: messages.RunInversionRequest, *, timeout: float | None = None
    ) -> messages.CostEstimate:
        """Returns the requests and tokens that a RoundTripCodeEval run would use."""
        return self._unary(self._inversion.EstimateInversion, request, timeout)

    def drive_inversion(
        self,
        request: messages.RunInversionRequest,
        answer: _Answer,
        *,
        model: messages.OwnModel | None = None,
        timeout: float | None = None,
    ) -> Generator[messages.Event, None, None]:
        """Runs RoundTripCodeEval on your own model, as `drive_study` does for the cycle."""
        first = messages.DriveInversionRequest(inversion=request, model=model)
        return self._drive(self._inversion.DriveInversion, first, answer, timeout)

    def list_items(
        self, request: messages.ListItemsRequest, *, timeout: float | None = None
    ) -> list[messages.ListItemsResponse]:
        """Returns the items that a RoundTripCodeEval run would ask about."""
        return self._listed(self._inversion.ListItems, request, timeout)

    def score_answers(
        self, request: messages.ScoreAnswersRequest, *, timeout: float | None = None
    ) -> messages.ScoreAnswersResponse:
        """Judges replies to RoundTripCodeEval's questions."""
        return self._unary(self._inversion.ScoreAnswers, request, timeout)

    def score_answer_file(
        self,
        path: FilePath,
        request: messages.ScoreAnswersRequest | None = None,
        *,
        timeout: float | None = None,
    ) -> messages.ScoreAnswersResponse:
        """Does what `score_answers` does, for a file of any size. `request` has the options."""
        parts = FileParts(request or messages.ScoreAnswersRequest(), file=path)
        return self._unary(in_parts(self._inversion.ScoreAnswersInParts), parts, timeout)

    def run_probe(
        self, request: messages.RunProbeRequest, *, timeout: float | None = None
    ) -> Generator[messages.Event, None, None]:
        """Streams the events of a probe run. The last is its summary."""
        return self._stream(self._probe.RunProbe, request, timeout)

    def get_info(
        self, *, languages: bool = False, timeout: float | None = None
    ) -> messages.GetInfoResponse:
        """Returns the server's models, limits and isolation, and if asked its `languages`."""
        return self._unary(
            self._info.GetInfo, messages.GetInfoRequest(languages=languages), timeout
        )

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unary(self, method: Callable[..., T], request: object, timeout: float | None) -> T:
        return self._retried(partial(method, request, metadata=self._headers), timeout)

    def _listed(self, method: Any, request: object, timeout: float | None) -> list[Any]:
        ask = partial(_responses, partial(method, metadata=self._headers), request)
        return self._retried(lambda timeout: list(ask(timeout)), timeout)

    def _retried(self, ask: Callable[..., T], timeout: float | None) -> T:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                with typed_errors():
                    return ask(timeout=resumption.time_left())
            except UnavailableError as error:
                time.sleep(resumption.pause_after(error))

    def _stream(self, method: Any, request: object, timeout: float | None) -> _Stream:
        method = partial(method, metadata=self._headers)
        return self._resumed(partial(_responses, method), request, timeout)

    def _drive(self, method: Any, first: Any, answer: _Answer, timeout: float | None) -> _Stream:
        method = partial(method, metadata=self._headers)
        return self._resumed(partial(_driven, method, answer, Answers()), first, timeout)

    def _resumed(
        self, ask: Callable[[Any, float | None], _Stream], request: object, timeout: float | None
    ) -> _Stream:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                with closing(
                    ask(resumption.request_for(request), resumption.time_left())
                ) as events:
                    yield from filter(resumption.is_new, events)
                return
            except UnavailableError as error:
                time.sleep(resumption.pause_after(error))


def _responses(method: Any, request: object, timeout: float | None) -> _Stream:
    call = method(request, timeout=timeout)
    try:
        with typed_errors():
            yield from call
    finally:
        call.cancel()


def _driven(
    method: Any, answer: _Answer, answers: Answers, first: Any, timeout: float | None
) -> _Stream:
    requests = SimpleQueue[Any]()
    requests.put(first)
    try:
        with closing(_responses(method, iter(requests.get, None), timeout)) as responses:
            for response in responses:
                if response.HasField("event"):
                    yield response.event
                elif response.HasField("question"):
                    question = response.question
                    given = answers.recall(question) or answers.keep(question, answer(question))
                    requests.put(type(first)(completion=given))
    finally:
        requests.put(None)
