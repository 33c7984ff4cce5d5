"""Asking again after a drop or a refusal. The server replays, and what came before is skipped."""

import logging
import random
import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

import grpc

from driftloop.errors import DeadlineExceededError, DivergedError, UnavailableError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
_PASSING = "OVERLOADED", "DRAINING"

log = logging.getLogger("driftloop")


class Resumption:
    """Of one call, over all its tries."""

    def __init__(self, retries: int, timeout: float | None) -> None:
        self._retries, self._failures = retries, 0
        self._was_reached = False
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._delivered: dict[Hashable, int] = {}
        self._counts = Counter[str | None]()
        # For each step that is being streamed: its text so far, in all tries and in this one.
        self._streamed: dict[Hashable, str] = {}
        self._replayed: dict[Hashable, str] = {}

    def time_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def is_new(self, event: Any) -> bool:
        """Raises DivergedError if it is not what was delivered in its place."""
        kind = event.WhichOneof("event")
        if kind == "token":
            return self._has_new_text(event.token)
        self._counts[kind] += 1
        place, content = _identity(kind, event)
        key = kind, place or self._counts[kind]
        if key in self._delivered:
            _require(self._delivered[key] == hash(content), key)
            return False
        self._delivered[key], self._failures = hash(content), 0
        self._streamed.pop(key, None)
        self._replayed.pop(key, None)
        return True

    def pause_after(self, error: UnavailableError) -> float:
        """Seconds to wait before the next try. Raises if there is to be none."""
        self._was_reached |= error.reason in _PASSING or bool(self._delivered)
        may_pass = error.reason in _PASSING if error.reason else self._was_reached
        if not may_pass or self._failures >= self._retries:
            raise error
        pause = min(_FIRST_PAUSE * 2.0**self._failures, _LONGEST_PAUSE) * random.uniform(1, 1.4)
        if (left := self.time_left()) is not None and left <= pause:
            code = grpc.StatusCode.DEADLINE_EXCEEDED
            raise DeadlineExceededError(f"no time is left to ask again: {error}", code)
        self._failures += 1
        self._counts.clear()
        self._replayed.clear()
        cause = f"The server is {error.reason.lower()}" if error.reason else "The stream dropped"
        log.warning(f"{cause}. Asking again, %d of %d.", self._failures, self._retries)
        return pause

    def _has_new_text(self, token: Any) -> bool:
        """Leaves only that in the token."""
        if (key := ("step", (*_chain(token), token.index))) in self._delivered:
            return False
        streamed = self._streamed.get(key, "")
        self._replayed[key] = replayed = self._replayed.get(key, "") + token.text
        _require(replayed.startswith(streamed) or streamed.startswith(replayed), key)
        token.text = replayed[len(streamed) :]
        self._streamed[key] = streamed + token.text
        return bool(token.text)


def _identity(kind: str | None, event: Any) -> tuple[Hashable, Hashable]:
    """Its place in the run, if its order does not say, and what a replay must repeat."""
    own: Any = kind and getattr(event, kind)
    match kind:
        case "started" if hasattr(own, "model"):
            models = [
                (m.alias, m.weights_sha256, m.adapter_sha256, m.build, m.endpoint_model)
                for m in (own.model, own.describer)
            ]
            limits = own.sandbox.cpu_seconds, own.sandbox.memory_mib
            return None, (own.version, *models, own.encoder.weights_sha256, *limits)
        case "task":
            return own.task.id, bool(own.set_aside_reason)
        case "step":
            return (*_chain(own), own.index), (own.content, own.status)
        case "chain_finished":
            return _chain(own), (*own.passed, *own.code_similarity)
        case "attempt":
            return (own.item_id, own.task, own.sample, own.round), own.generation.reply
        case "probed":
            return None, (*own.outputs_given_text, *own.outputs_given_code, *own.codes_given_text)
        case "result":
            return None, own.passed
    return None, None


def _chain(part: Any) -> tuple[Hashable, ...]:
    return part.task_id, part.start, part.repeat, part.route


def _require(is_same: bool, key: Hashable) -> None:
    if not is_same:
        raise DivergedError(
            f"the stream dropped, and asked again the server gave something else for {key}. "
            "The two runs cannot be joined, so start again",
            grpc.StatusCode.ABORTED,
        )
