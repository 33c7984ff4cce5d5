"""Lets the host exchange frames with one confined child, and time it from outside."""

import os
import select
import signal
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Limits, Status
from driftloop_sandbox.child import SLEEP_FACTOR, Reply, StoppedError, take_reply
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.kernel.seccomp import name_of_call

if TYPE_CHECKING:
    from driftloop_sandbox.kernel.warm_parent import WarmParent

_POLL_MILLISECONDS = 25


class ForkedChild:
    def __init__(self, parent: "WarmParent", limits: Limits) -> None:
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
        self._outbox += wire.framed(request)

    def receive(self) -> Reply:
        milliseconds = 1
        while not (reply := take_reply(self._inbox, self._limits)):
            # Look at the clock first: a reply that is already on its way is then in time.
            overrun = self._overrun()
            if self._exchange():
                continue
            if overrun:
                raise overrun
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
            raise StoppedError(Status.FORBIDDEN_CALL, f"the system call {name} is not allowed")
        return reply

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

    def _overrun(self) -> StoppedError | None:
        if self._cpu_used() > self._cpu_deadline:
            return StoppedError.out_of_time(self._allowance)
        if self._slept > SLEEP_FACTOR * self._allowance:
            return StoppedError.asleep(self._allowance)
        return None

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
            return StoppedError.printed_too_much(self._limits)
        if code != -signal.SIGKILL:
            return self._crash(code)
        if closed_its_socket:
            return StoppedError(Status.CRASHED, "it closed its connection")
        # A child cannot send signals, so this was the machine's doing and not the program's.
        raise SandboxError("a sandbox process was killed from outside, perhaps for lack of memory")

    def _crash(self, code: int) -> StoppedError:
        ending = f"exit code {code}" if code >= 0 else signal.strsignal(-code)
        return StoppedError(Status.CRASHED, f"the process ended: {ending}")

    def _outlives_its_socket(self) -> bool:
        for _ in range(1000):
            if self._state() in "ZX?":
                return False
            time.sleep(0.0002)
        return True
