"""Retries a call after a drop or a refusal. The server replays, and what came before is skipped."""

import logging
import random
import time
from typing import Any

import grpc

from driftloop import messages
from driftloop.errors import DeadlineExceededError, DivergedError, UnavailableError
from driftloop.recording import append_lines, format_slim_line
from driftloop.run_file import FIRST_EVENTS, OF_NO_RUN

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
_TRANSIENT_REASONS = "OVERLOADED", "DRAINING"

log = logging.getLogger("driftloop")


class Resumption:
    """This remembers what one call has delivered, over all its tries."""

    def __init__(self, retries: int, timeout: float | None) -> None:
        self._retries, self._failures = retries, 0
        self._was_reached = False
        self._last_number = 0
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._delivered: dict[str, str] = {}
        # For each step that is being streamed: its text so far, in all tries and in this one.
        self._streamed: dict[str, str] = {}
        self._replayed: dict[str, str] = {}
        # An endpoint's replies are in no cache, so the next try brings them along. A sweep or a
        # verdict has several runs, so they are kept by the number of their run.
        self._paid_for: dict[int, list[bytes]] = {}
        self._open_run: int | None = None
        self._failed_chains: set[str] = set()

    def request_for(self, request: Any) -> Any:
        """Returns the request for the next try, which resumes if an endpoint has been paid."""
        if self._last_number:
            return messages.WatchRunRequest(run_id=request.run_id, after=self._last_number)
        if not self._paid_for:
            return request
        has_several_runs = "earlier_runs" in request.DESCRIPTOR.fields_by_name
        if not has_several_runs and "resume" not in request.DESCRIPTOR.fields_by_name:
            return request
        again = type(request)()
        again.CopyFrom(request)
        for number, lines in self._paid_for.items():
            if has_several_runs:
                while len(again.earlier_runs) <= number:
                    again.earlier_runs.add()
                recording = again.earlier_runs[number]
            else:
                recording = again.resume
            recording.CopyFrom(append_lines(recording, lines))
        return again

    def time_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def is_new(self, event: Any) -> bool:
        """Says whether to deliver the event, and removes its id.

        It raises DivergedError if another event was delivered under the same key.
        """
        if isinstance(event, messages.Event) and event.number:  # a detached run is never replayed
            self._last_number, self._was_reached, self._failures = event.number, True, 0
            return True
        key, digest, run = event.id.key, event.id.digest, event.id.run
        event.ClearField("id")
        if (kind := event.WhichOneof("event")) == "token":
            return self._has_new_text(key, event.token)
        is_retried = key in self._failed_chains and self._delivered[key] != digest
        if key in self._delivered and not is_retried:
            _require_same(self._delivered[key] == digest, key)
            return False
        if isinstance(event, messages.Event) and kind not in OF_NO_RUN:
            if kind in FIRST_EVENTS:
                self._open_run = run
            # A new event in a sweep's finished look would be taken for part of the look after it.
            _require_same(run == self._open_run, key)
            if kind == "summary":
                self._open_run = None
            self._remember(run, key, event)
        self._delivered[key], self._failures = digest, 0
        self._streamed.pop(key, None)
        self._replayed.pop(key, None)
        return True

    def pause_after(self, error: UnavailableError) -> float:
        """Returns the seconds to wait before the next try. Raises if there is to be none."""
        is_refusal = error.reason in _TRANSIENT_REASONS
        if is_refusal or self._delivered:
            self._was_reached = True
        is_drop = not error.reason and self._was_reached  # or else the address may be wrong
        if not (is_refusal or is_drop) or self._failures >= self._retries:
            raise error
        pause = min(_FIRST_PAUSE * 2.0**self._failures, _LONGEST_PAUSE) * random.uniform(1, 1.4)
        if (left := self.time_left()) is not None and left <= pause:
            code = grpc.StatusCode.DEADLINE_EXCEEDED
            raise DeadlineExceededError(f"no time is left to ask again: {error}", code)
        self._failures += 1
        self._replayed.clear()
        cause = f"The server is {error.reason.lower()}" if error.reason else "The stream dropped"
        log.warning(f"{cause}. Asking again, %d of %d.", self._failures, self._retries)
        return pause

    def _remember(self, run: int, key: str, event: messages.Event) -> None:
        started = event.pilot_started if event.HasField("pilot_started") else event.started
        models = started.model, started.describer, started.writer
        has_endpoint = any(model.endpoint_model for model in models)
        if self._retries and (run in self._paid_for or has_endpoint):
            self._paid_for.setdefault(run, []).append(format_slim_line(event))
            if event.HasField("chain_error") or event.prediction.error:
                self._failed_chains.add(key)  # a resumed run tries it again

    def _has_new_text(self, key: str, token: Any) -> bool:
        """Says whether the token has text that was not yet delivered, and cuts it to that text."""
        if key in self._delivered:
            return False
        streamed = self._streamed.get(key, "")
        self._replayed[key] = replayed = self._replayed.get(key, "") + token.text
        _require_same(replayed.startswith(streamed) or streamed.startswith(replayed), key)
        token.text = replayed[len(streamed) :]
        self._streamed[key] = streamed + token.text
        return bool(token.text)


def _require_same(is_same: bool, key: str) -> None:
    if not is_same:
        raise DivergedError(
            f"the stream dropped, and asked again the server gave something else for {key}. "
            "The two runs cannot be joined, so start again",
            grpc.StatusCode.ABORTED,
        )
