"""Implements the blocking client."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal, Self, overload

import grpc

from driftloop import messages
from driftloop.answers import Answers
from driftloop.base_client import BaseClient, FallibleRequests
from driftloop.errors import UnavailableError, typed_errors
from driftloop.file_parts import FilePath
from driftloop.request_builder import Tasks
from driftloop.resumption import Resumption
from driftloop.run import Run
from driftloop.study import opening_study

_Stream = Generator[Any, None, None]
_Answerer = Callable[[messages.Question], messages.Completion]


class Client(BaseClient[_Answerer]):
    """A client is a connection to a server at `HOST:PORT` or `unix:PATH`.

    Each method raises a DriftloopError if its call fails. `timeout` is in seconds, for the whole
    call. A stream starts when it is first read, and closing it cancels the work on the server.

    A run whose stream drops is asked for again, up to `retries` times in a row without progress,
    and no event is delivered twice. If the replay differs, it raises DivergedError. So is any
    call asked again if the server is full or stopping. `access` defaults to the environment's.
    """

    _grpc = grpc

    @overload
    def study(
        self, tasks: Tasks = None, *, dry_run: Literal[True], **options: Any
    ) -> messages.CostEstimate: ...
    @overload
    def study(
        self, tasks: Tasks = None, *, dry_run: Literal[False] = False, **options: Any
    ) -> Run: ...
    def study(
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
        """Runs a study to its end and returns its results, or with `dry_run` estimates its cost.

        The keywords are the flags of `driftloop run`, such as `cycles=1`. `tasks` is what its TASKS
        may be, as one path or several, or else dictionaries like a task file's lines. Only `out` or
        `resume` makes it write a run file.
        """
        with opening_study(
            tasks, options, out=out, resume=resume, force=force, progress=progress
        ) as study:
            request = study.build_request()
            if dry_run:
                return self.estimate_study(request, timeout=timeout)
            with closing(self.run_study(request, timeout=timeout)) as events:
                for event in events:
                    study.add(event)
            return study.collect_run()

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: Any, request: object, timeout: float | None) -> Any:
        return self._retry(partial(method, request, metadata=self._headers), timeout)

    def _list(
        self, method: Any, request: object, timeout: float | None, pick: Callable[[Any], Any]
    ) -> Any:
        def ask(timeout: float | None) -> list[Any]:
            return [pick(each) for each in self._read(method, request, timeout)]

        return self._retry(ask, timeout)

    def _send_all(self, method: Any, requests: FallibleRequests, timeout: float | None) -> _Stream:
        yield from self._read(method, iter(requests), timeout)
        if requests.error:
            raise requests.error

    def _stream(self, method: Any, request: object, timeout: float | None) -> _Stream:
        return self._resume(partial(self._read, method), request, timeout)

    def _drive(self, method: Any, first: Any, answer: _Answerer, timeout: float | None) -> _Stream:
        return self._resume(partial(self._converse, method, answer, Answers()), first, timeout)

    def _retry(self, ask: Callable[..., Any], timeout: float | None) -> Any:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                with typed_errors():
                    return ask(timeout=resumption.time_left())
            except UnavailableError as error:
                time.sleep(resumption.pause_after(error))

    def _resume(
        self, ask: Callable[[Any, float | None], _Stream], request: object, timeout: float | None
    ) -> _Stream:
        resumption = Resumption(self._retries, timeout)
        while True:
            try:
                again = resumption.request_for(request)
                with closing(ask(again, resumption.time_left())) as events:
                    yield from filter(resumption.is_new, events)
                return
            except UnavailableError as error:
                time.sleep(resumption.pause_after(error))

    def _read(self, method: Any, request: object, timeout: float | None) -> _Stream:
        call = method(request, timeout=timeout, metadata=self._headers)
        try:
            with typed_errors():
                yield from call
        finally:
            call.cancel()

    def _converse(
        self, method: Any, answer: _Answerer, answers: Answers, first: Any, timeout: float | None
    ) -> _Stream:
        requests = SimpleQueue[Any]()
        requests.put(first)
        try:
            with closing(self._read(method, iter(requests.get, None), timeout)) as responses:
                for response in responses:
                    if response.HasField("event"):
                        yield response.event
                    elif response.HasField("question"):
                        question = response.question
                        given = answers.recall(question) or answers.keep(question, answer(question))
                        requests.put(type(first)(completion=given))
        finally:
            requests.put(None)
