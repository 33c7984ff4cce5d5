"""Defines a child, which is the confined place where one program or one test script runs."""

from typing import NamedTuple, Protocol

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Limits, Status

SLEEP_FACTOR = 3  # a test may sleep for this many times its CPU time
NOT_A_REPLY = "it wrote something that is not a reply"


class Reply(NamedTuple):
    kind: int
    cpu_seconds: float
    body: bytes
    printed: str

    @property
    def detail(self) -> str:
        return self.body[: wire.MAX_DETAIL].decode(errors="replace")


class StoppedError(Exception):
    """A child can take no more tests, through its own doing."""

    def __init__(self, status: Status, detail: str) -> None:
        self.status, self.detail = status, detail

    @classmethod
    def out_of_time(cls, cpu_seconds: float) -> "StoppedError":
        return cls(Status.TIMEOUT, f"more than {cpu_seconds:g} s of CPU time")

    @classmethod
    def asleep(cls, cpu_seconds: float) -> "StoppedError":
        return cls(Status.TIMEOUT, f"still waiting after {SLEEP_FACTOR * cpu_seconds:g} s")

    @classmethod
    def printed_too_much(cls, limits: Limits) -> "StoppedError":
        return cls(Status.OUTPUT_LIMIT, f"it printed more than {limits.printed_bytes} bytes")


class Child(Protocol):
    @property
    def ended(self) -> bool: ...

    def start_clock(self, cpu_seconds: float) -> None:
        """Allows the child this much CPU time from now on."""

    def send(self, request: object) -> None:
        """Queues a request, which the child gets during `receive`."""

    def receive(self) -> Reply:
        """Returns the next reply, or raises StoppedError if none will come."""

    def end(self) -> None:
        """Ends the child, if it has not ended."""


class Parent(Protocol):
    """A parent hands out fresh children. One thread at a time may use it, except for `kill`."""

    def child(self) -> Child: ...

    def kill(self) -> None:
        """Ends the parent, and with it every child."""

    def close(self) -> None: ...


def take_reply(inbox: bytearray, limits: Limits) -> Reply | None:
    """Removes the first reply from what a child has written, or returns None if it is not whole."""
    if len(inbox) < wire.REPLY.size:
        return None
    kind, cpu_seconds, body_size, printed_size = wire.REPLY.unpack_from(inbox)
    if kind > wire.FAILED or printed_size > wire.MAX_PRINTED or not 0 <= cpu_seconds < 1e6:
        raise StoppedError(Status.CRASHED, NOT_A_REPLY)
    if body_size > limits.value_bytes:
        detail = f"its value is larger than {limits.value_bytes} bytes"
        raise StoppedError(Status.OUTPUT_LIMIT, detail)
    body_end = wire.REPLY.size + body_size
    if len(inbox) < body_end + printed_size:
        return None
    body = bytes(inbox[wire.REPLY.size : body_end])
    printed = inbox[body_end : body_end + printed_size].decode(errors="replace")
    del inbox[: body_end + printed_size]
    return Reply(kind, cpu_seconds, body, printed)
