"""Lets the host run a program on a confined Node.js."""

import json
import resource
import signal
from pathlib import Path

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Call, Limits, Status
from driftloop_sandbox.child import StoppedError
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.kernel.child import ForkedChild
from driftloop_sandbox.kernel.warm_parent import WarmParent
from driftloop_sandbox.tester import Tester
from driftloop_sandbox.value import Value

# V8 aborts when its heap cannot grow, and JavaScript has no other way to one of these.
_ABORTS = (signal.SIGABRT, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)


class NodeChild(ForkedChild):
    def __init__(self, parent: WarmParent, limits: Limits) -> None:
        super().__init__(parent, limits)
        # Node.js reserves far more address space than it uses, so the limit is on top of that.
        try:
            pages = int(Path(f"/proc/{self._pid}/statm").read_text().split()[0])
            self._lower(resource.RLIMIT_AS, pages * resource.getpagesize() + limits.memory_bytes)
            self._lower(resource.RLIMIT_NPROC, 0)
        except OSError as error:
            self.end()
            raise SandboxError(f"cannot limit a sandbox process: {error}") from None

    def send(self, request: object) -> None:
        data = request if isinstance(request, bytes) else json.dumps(request).encode()
        self._outbox += wire.REQUEST.pack(len(data)) + data

    def _lower(self, kind: int, value: int) -> None:
        _, ceiling = resource.getrlimit(kind)
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.prlimit(self._pid, kind, (value, value))

    def _crash(self, code: int) -> StoppedError:
        if -code in _ABORTS:
            return StoppedError(Status.OUT_OF_MEMORY, "Node.js aborted, as it does without memory")
        return super()._crash(code)


class NodeParent(WarmParent):
    def child(self) -> NodeChild:
        return NodeChild(self, self._limits)


class NodeTester(Tester):
    _strict_booleans = True

    def _program_request(self, calls: list[Call]) -> object:
        sources = [(call.input, call.setup, call.expression, call.plain_only) for call in calls]
        return "program", self._code, self._entry_point, sources

    def _evaluated(self, source: str) -> Value:
        evaluator = NodeTester(self._parent, self._limits, "const same = (value) => value", "same")
        return evaluator._evaluate_call(Call(f"({source}\n)"), source)


class NodeFileTester(Tester):
    """Its one call is answered once the file has nothing left to run."""

    def __init__(self, parent: NodeParent, limits: Limits, source: str, standard: str) -> None:
        super().__init__(parent, limits, source, "")

    def _program_request(self, calls: list[Call]) -> object:
        return "file", self._code
