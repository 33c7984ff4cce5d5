"""Lets the host exchange frames with one confined child, and time it from outside."""

import marshal
import os
import select
import signal
import socket
import time
from pathlib import Path
from typing import NamedTuple

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Limits, Status
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.seccomp import name_of_call
from driftloop_sandbox.warm_parent import WarmParent

_POLL_MILLISECONDS = 25
_SLEEP_FACTOR = 3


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


class Child:
    def __init__(self, parent: WarmParent, limits: Limits) -> None:
        self._parent, self._limits = parent, limits
        self._pid, self._socket = parent.take_child()
        self._socket.setblocking(False)
        self._inbox, self._outbox = bytearray(), bytearray()
        self._ended = False
        try:
            self.start_clock(limits.cpu_seconds + 10)
            self.receive()  # READY, sent once confined and before any untrusted code
        except StoppedError as stopped:
            raise SandboxError(f"a sandbox process could not start: {stopped.detail}") from None
        except SandboxError:
            self._socket.close()
            raise

    def start_clock(self, cpu_seconds: float) -> None:
        self._allowance = cpu_seconds
        self._cpu_deadline = self._cpu_used() + cpu_seconds
        self._slept = 0.0

    def send(self, request: object) -> None:
        data = marshal.dumps(request)  # type: ignore[arg-type]
        self._outbox += wire.REQUEST.pack(len(data)) + data

    def receive(self) -> Reply:
        """Returns the next reply. Raises StoppedError, with the child ended, if none will come."""
        milliseconds = 1
        while not (reply := self._buffered_reply()):
            # Look at the clock first: a reply that is already on its way is then in time.
            overrun = self._overrun()
            if self._exchange():
                continue
            if overrun:
                raise self.stop(Status.TIMEOUT, overrun)
            poll = select.poll()
            poll.register(self._socket, select.POLLIN | (select.POLLOUT if self._outbox else 0))
            if not poll.poll(milliseconds):
                # Only sleep is counted, so time spent waiting for a core or for us is never a
                # timeout. One that sleeps with a reply on its way is waiting for us.
                if self._state() not in "RD" and not poll.poll(0):
                    self._slept += milliseconds / 1000
                milliseconds = min(2 * milliseconds, _POLL_MILLISECONDS)
        if reply.kind == wire.FORBIDDEN_CALL and reply.body[:10].isdigit():
            name = name_of_call(int(reply.body[:9]))
            raise self.stop(Status.FORBIDDEN_CALL, f"the system call {name} is not allowed")
        return reply

    def stop(self, status: Status, detail: str) -> StoppedError:
        self.end()
        return StoppedError(status, detail)

    def end(self) -> None:
        if not self._ended:
            self._ended = True
            try:
                self._parent.end_child(self._pid)
            finally:
                self._socket.close()

    @property
    def ended(self) -> bool:
        return self._ended

    def _buffered_reply(self) -> Reply | None:
        if len(self._inbox) < wire.REPLY.size:
            return None
        kind, cpu_seconds, body_size, printed_size = wire.REPLY.unpack_from(self._inbox)
        if kind > wire.FAILED or printed_size > wire.MAX_PRINTED or not 0 <= cpu_seconds < 1e6:
            raise self.stop(Status.CRASHED, "it wrote something that is not a reply")
        if body_size > self._limits.value_bytes:
            limit = self._limits.value_bytes
            raise self.stop(Status.OUTPUT_LIMIT, f"its value is larger than {limit} bytes")
        body_end = wire.REPLY.size + body_size
        if len(self._inbox) < body_end + printed_size:
            return None
        body = bytes(self._inbox[wire.REPLY.size : body_end])
        printed = self._inbox[body_end : body_end + printed_size].decode(errors="replace")
        del self._inbox[: body_end + printed_size]
        return Reply(kind, cpu_seconds, body, printed)

    def _exchange(self) -> bool:
        """Sends and receives what it can without waiting, and says whether any bytes moved."""
        sent = 0
        try:
            if self._outbox:
                sent = self._socket.send(self._outbox, socket.MSG_NOSIGNAL)
                del self._outbox[:sent]
        except (BlockingIOError, ConnectionError):
            pass  # if it is gone, reading says so
        try:
            received = self._socket.recv(1 << 16)
        except BlockingIOError:
            return sent > 0
        except ConnectionError:
            received = b""
        if not received:
            raise self._cause_of_death()
        self._inbox += received
        return True

    def _overrun(self) -> str:
        if self._cpu_used() > self._cpu_deadline:
            return f"more than {self._allowance:g} s of CPU time"
        if self._slept > _SLEEP_FACTOR * self._allowance:
            return f"still waiting after {_SLEEP_FACTOR * self._allowance:g} s"
        return ""

    def _cpu_used(self) -> float:
        try:
            return time.clock_gettime(~self._pid << 3 | 2)  # clock_getcpuclockid(3)
        except OSError:
            return 0.0

    def _state(self) -> str:
        try:
            return Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            return "?"

    def _cause_of_death(self) -> StoppedError:
        closed_its_socket = self._outlives_its_socket()
        self.end()
        code = os.waitstatus_to_exitcode(self._parent.last_wait_status())
        if code == -signal.SIGSYS:
            # The C library blocks signals around that one call, so no handler could name it.
            detail = "a system call is not allowed, most likely clone, for a thread or a process"
            return StoppedError(Status.FORBIDDEN_CALL, detail)
        if code == -signal.SIGXFSZ:
            limit = self._limits.printed_bytes
            return StoppedError(Status.OUTPUT_LIMIT, f"it printed more than {limit} bytes")
        if code != -signal.SIGKILL:
            ending = f"exit code {code}" if code >= 0 else signal.strsignal(-code)
            return StoppedError(Status.CRASHED, f"the process ended: {ending}")
        if closed_its_socket:
            return StoppedError(Status.CRASHED, "it closed its connection")
        # A child cannot send signals, so this was the machine's doing and not the program's.
        raise SandboxError("a sandbox process was killed from outside, perhaps for lack of memory")

    def _outlives_its_socket(self) -> bool:
        for _ in range(1000):
            if self._state() in "ZX?":
                return False
            time.sleep(0.0002)
        return True
