"""Takes one detached run from its request to its end, over as many starts of the server."""

import asyncio
import contextvars
import copy
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import structlog

from driftloop import messages
from driftloop.run_file import OF_NO_RUN, format_now
from driftloop_server.core import calls
from driftloop_server.core.errors import DrainingError, NoRoomError, ServiceError
from driftloop_server.experiments import registry
from driftloop_server.experiments.failures import as_service_error
from driftloop_server.experiments.session import Lab
from driftloop_server.present import kinds
from driftloop_server.present.progress import Counts
from driftloop_server.present.results.detached import is_going
from driftloop_server.runs.places import generations
from driftloop_server.runs.records import error_message
from driftloop_server.store import folder, planning

_RESULTS = "summary", "sweep_summary", "verdict_summary"

log = structlog.get_logger()


class _Tracker:
    """This is what a run's events add up to. Only a run that is going has one.

    Attributes:
        spent_tokens: What it has paid since a caller started or resumed it.
        has_summary: Whether the last event of a run file is a summary.
        ending: The state in which the last event leaves it, if that is its result.
    """

    def __init__(self, info: messages.RunInfo) -> None:
        self._info = info
        self._counts = defaultdict[int, Counts](Counts)
        self._starts: dict[int, messages.Started] = {}
        self.spent_tokens = 0
        self.has_summary = False
        self.ending: messages.State.ValueType | None = None

    def add(self, event: messages.Event, run: int) -> None:
        info, kind = self._info, str(event.WhichOneof("event"))
        info.last_event = event.number
        self._note_ending(event, kind)
        if kind == "run_info":
            self.spent_tokens = 0
        if kind in OF_NO_RUN:
            return
        # A pilot's answers come again after `started`.
        if not (kind == "pilot_answer" and run in self._starts):
            for made in generations(event):
                if not made.cached:
                    self.spent_tokens += made.prompt_tokens + made.reply_tokens
                    self.spent_tokens += made.reasoning_tokens + made.exchange.retried_tokens
        self.has_summary = kind == "summary"
        if kind == "started":
            self._starts[run] = event.started
        self._counts[run].add(event)
        if kind not in ("look", "summary"):  # which would show the next look as begun
            now = kinds.find_progress(self._starts.get(run), self._counts[run])
            title = f"{Path(info.files[run]).stem}: " if len(info.files) > 1 else ""
            info.progress, info.total = title + now.label, now.total or 0
            info.done = min(now.done, info.total)

    def _note_ending(self, event: messages.Event, kind: str) -> None:
        is_last_summary = kind == "summary" and self._info.kind not in planning.WITH_SEVERAL_RUNS
        if kind in _RESULTS and getattr(event, kind).stopped:
            self.ending = messages.STATE_STOPPED
        elif is_last_summary or kind == "sweep_summary" or event.verdict_summary.finished:
            self.ending = messages.STATE_FINISHED
        else:
            self.ending = None


class DetachedRun:
    """`info` is always current. The rest of a run that has ended is only on disk."""

    def __init__(self, path: Path, info: messages.RunInfo) -> None:
        self.path, self.info = path, info
        self._tracker: _Tracker | None = None
        self._task: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._wind_down = threading.Event()

    @property
    def is_going(self) -> bool:
        return is_going(self.info)

    def recover(self) -> None:
        """Mends what a kill has left, and catches up with the files. It blocks."""
        folder.cut_torn_lines(self.path, self.info.files)
        info = copy.deepcopy(self.info)  # which callers may be reading
        tracker, reader = _Tracker(info), folder.EventReader(self.path, info.files)
        while events := reader.read():
            for event in events:
                tracker.add(event, event.id.run)
        self.info, self._tracker = info, tracker

    def begin(self, lab: Lab, places: asyncio.Semaphore) -> None:
        """Lets a recovered run go on once it has a place, unless it already does."""
        has_begun = self._task is not None and not self._task.done()
        if self.is_going and not (has_begun or self._wind_down.is_set()):
            # In a context of its own, or it would end with the call that started it.
            self._task = asyncio.create_task(self._run(lab, places), context=contextvars.Context())
            self._task.add_done_callback(self._forget)

    def queue_again(self) -> None:
        self.info.ClearField("error")
        self._announce(messages.STATE_QUEUED)

    async def cancel(self) -> None:
        task = self._task
        if self.is_going:
            self.end(messages.STATE_CANCELLED)
            if task:
                task.cancel()
        if task:
            await asyncio.wait([task])

    def end(self, state: "messages.State.ValueType", error: ServiceError | None = None) -> None:
        if error:
            self.info.error.CopyFrom(error_message(error))
        try:
            self._announce(state)
        except NoRoomError as failure:  # the next start of the server then goes on with it
            self.info.state = state
            log.error("the end of a run was not recorded", cause=str(failure))
        self._tracker = None
        self._notify()

    async def suspend(self, seconds: float) -> None:
        """Gives the replies in flight so long to arrive, and leaves the run to the next server."""
        self._wind_down.set()
        self._notify()
        if task := self._task:
            if self.info.state == messages.STATE_RUNNING:
                await asyncio.wait([task], timeout=seconds)
            task.cancel()
            await asyncio.wait([task])

    async def watch(self, after: int) -> AsyncIterator[messages.Event]:
        reader = folder.EventReader(self.path, self.info.files, after)
        while True:
            changed, was_going, until = self._changed, self.is_going, self.info.last_event
            while events := await asyncio.to_thread(reader.read, until):
                for event in events:
                    yield event
            if not was_going:
                return
            if self._wind_down.is_set():
                raise DrainingError("the server is stopping. The run goes on when it is back")
            await changed.wait()

    async def get(self) -> messages.GetRunResponse:
        response = messages.GetRunResponse(run=self.info)
        if self.info.kind in planning.WITH_SEVERAL_RUNS:
            name = folder.JOURNAL
        elif self.info.state in (messages.STATE_FINISHED, messages.STATE_STOPPED):
            name = self.info.files[0]
        else:
            return response
        path = self.path / name
        last = await asyncio.to_thread(folder.read_last, path, *_RESULTS, "sweep_progress")
        if last and last.sweep_progress.so_far.candidates:
            response.sweep_summary.CopyFrom(last.sweep_progress.so_far)
        elif last and (kind := str(last.WhichOneof("event"))) in _RESULTS:
            getattr(response, kind).CopyFrom(getattr(last, kind))
        return response

    async def _run(self, lab: Lab, places: asyncio.Semaphore) -> None:
        run_id, tracker, error = self.info.run_id, self._tracker, None
        assert tracker is not None
        structlog.contextvars.bind_contextvars(request_id=run_id, method="DetachedRun")
        try:
            # A kill may have come between the result and the note of the end.
            if tracker.ending is None:
                async with places:
                    self.info.state = messages.STATE_RUNNING
                    with calls.scope(run_id, self._wind_down):
                        request = await asyncio.to_thread(self._plan, tracker.spent_tokens)
                        await registry.run(request, lab, self._write)
        except Exception as raised:
            error = as_service_error(raised)
        # A signal to the server's whole group also ends its workers, which is no fault of the run.
        if not self.is_going or (error and self._wind_down.is_set()):
            return
        if error:
            self.end(messages.STATE_FAILED, error)
        else:
            self.end(tracker.ending or messages.STATE_STOPPED)
        log.info("run ended", state=messages.State.Name(self.info.state))

    def _forget(self, task: asyncio.Task[None]) -> None:
        """A cancelled task would keep all that its run had in memory."""
        if self._task is task:
            self._task = None

    def _plan(self, spent_tokens: int) -> Any:
        request = folder.read_request(self.path)
        return planning.plan_next_try(request, self.info, self.path, spent_tokens)

    async def _write(self, event: messages.Event) -> None:
        if not (self.is_going and self._tracker):
            return
        # That event comes again only to begin a look, or to withdraw a summary.
        is_again = event.started.resumed or event.pilot_started.resumed
        has_looks = self.info.kind in planning.WITH_SEVERAL_RUNS
        if is_again and not (has_looks or self._tracker.has_summary):
            return
        if event.HasField("started"):
            event.started.time = format_now()
        self._append(event)

    def _announce(self, state: "messages.State.ValueType") -> None:
        event = messages.Event(run_info=self.info)
        event.run_info.state, event.run_info.last_event = state, self.info.last_event + 1
        self._append(event)
        self.info.state = state

    def _append(self, event: messages.Event) -> None:
        run, event.number = event.id.run, self.info.last_event + 1
        folder.append(self.path, self.info.files, event)
        self.info.last_event = event.number
        if self._tracker:
            self._tracker.add(event, run)
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
