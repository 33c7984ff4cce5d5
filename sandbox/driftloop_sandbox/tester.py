"""Runs one program against its tests, and reaches every verdict outside the program's process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event

from driftloop_sandbox import codec, wire
from driftloop_sandbox.cases import Call, Limits, Result, Script, Status
from driftloop_sandbox.child import NOT_A_REPLY, Child, Parent, Reply, StoppedError
from driftloop_sandbox.errors import InvalidTestError
from driftloop_sandbox.packing import PackedValue
from driftloop_sandbox.parsing import evaluate_literal
from driftloop_sandbox.value import Value
from driftloop_sandbox.value_store import ValueStore, joined

_FAILURES = {
    wire.RAISED: Status.EXCEPTION,
    wire.SYNTAX_ERROR: Status.SYNTAX_ERROR,
    wire.NO_CODE: Status.NO_CODE,
    wire.OUT_OF_MEMORY: Status.OUT_OF_MEMORY,
    wire.FORBIDDEN: Status.FORBIDDEN_CALL,
    wire.UNSUPPORTED: Status.UNSUPPORTED_VALUE,
}
_FINE = Status.PASSED, Status.RETURNED
_AFTER_A_FAILURE = Result(Status.NOT_RUN, detail="an earlier test failed")


class Tester:
    """Runs tests in one process until one of them ends it. The rest then get a fresh one.

    It speaks to Python's children. Each other language has a subclass.
    """

    _strict_booleans = False

    def __init__(self, parent: Parent, limits: Limits, code: str, entry_point: str) -> None:
        self._parent, self._limits = parent, limits
        self._code, self._entry_point = code, entry_point
        self._program: Child | None = None
        self._judge: Child | None = None
        self._values = ValueStore(limits.value_bytes)
        self._printed_on_load = ""

    def results(
        self, tests: Sequence[Call | Script], stop: Event | None = None, until_failure: bool = False
    ) -> list[Result]:
        # Calls go first, all in one request, so that they cost no round trips.
        order = sorted(range(len(tests)), key=lambda index: isinstance(tests[index], Script))
        results: dict[int, Result] = {}
        settled = 0  # the tests before this one have all gone well
        try:
            outcomes = self._run_in_order([tests[index] for index in order], stop)
            for index, outcome in zip(order, outcomes, strict=True):
                results[index] = self._compared(tests[index], outcome)
                while settled in results and results[settled].status in _FINE:
                    settled += 1
                if until_failure and settled in results:
                    break
        finally:
            self._end_children()
        return [results.get(index, _AFTER_A_FAILURE) for index in range(len(tests))]

    def _run_in_order(self, tests: list[Call | Script], stop: Event | None) -> Iterator[Result]:
        timeouts = 0
        for place, test in enumerate(tests):
            try:
                if stop and stop.is_set():
                    raise StoppedError(Status.NOT_RUN, "the run was stopped")
                if timeouts == self._limits.timeouts:
                    raise StoppedError(Status.NOT_RUN, f"{timeouts} timeouts")
                if self._program is None or self._program.ended:
                    self._program = self._parent.child()
                    self._load(self._program, tests[place:])
            except StoppedError as stopped:
                yield from [Result(stopped.status, detail=stopped.detail)] * (len(tests) - place)
                return
            result = self._run_one(self._program, test)
            if result.status is Status.UNAVAILABLE:
                yield from [result] * (len(tests) - place)
                return
            if result.status is Status.TIMEOUT:
                timeouts += 1
            yield result

    def _program_request(self, calls: list[Call]) -> object:
        sources = [(call.input, call.setup, call.expression) for call in calls]
        return "program", self._code, self._entry_point, sources

    def _load(self, program: Child, tests: list[Call | Script]) -> Reply:
        program.send(self._program_request([test for test in tests if isinstance(test, Call)]))
        program.start_clock(self._limits.cpu_seconds)
        reply = program.receive()
        if reply.kind != wire.READY:
            raise StoppedError(_FAILURES.get(reply.kind, Status.CRASHED), reply.detail)
        self._printed_on_load = reply.printed
        return reply

    def _run_one(self, program: Child, test: Call | Script) -> Result:
        allowance = test.cpu_seconds or self._limits.cpu_seconds
        program.start_clock(allowance)
        try:
            if isinstance(test, Call):
                result = self._read_call(program.receive(), test)
            else:
                result = self._run_script(program, test, allowance)
        except StoppedError as stopped:
            self._end_children()
            return Result(stopped.status, detail=stopped.detail)
        # The child runs ahead of this loop, so its own count can be past what was seen from here.
        if result.cpu_seconds > allowance:
            return Result(Status.TIMEOUT, detail=StoppedError.out_of_time(allowance).detail)
        if self._printed_on_load:
            printed = (self._printed_on_load + result.printed)[: wire.MAX_PRINTED]
            result, self._printed_on_load = replace(result, printed=printed), ""
        return result

    def _read_call(self, reply: Reply, call: Call) -> Result:
        expected = call.output
        has_returned = reply.kind == wire.RETURNED
        if has_returned and isinstance(expected, PackedValue) and reply.body == expected.encoded:
            # The same bytes are the same value, so neither needs decoding.
            value: Value = PackedValue(reply.body, True, self._strict_booleans)
            return Result(Status.PASSED, value, "", reply.printed, reply.cpu_seconds, reply.body)
        result = self._read_result(reply)
        if result.value is None:
            return result
        value = self._values.keep(result.value, reply.body)
        encoded = reply.body if value is result.value else b""
        return Result(Status.RETURNED, value, "", reply.printed, reply.cpu_seconds, encoded)

    def _read_result(self, reply: Reply) -> Result:
        if reply.kind == wire.OUT_OF_MEMORY:  # what it still holds must not starve the next test
            raise StoppedError(Status.OUT_OF_MEMORY, reply.detail)
        if reply.kind in _FAILURES:
            status = _FAILURES[reply.kind]
            return Result(status, None, reply.detail, reply.printed, reply.cpu_seconds)
        if reply.kind != wire.RETURNED:
            raise StoppedError(Status.CRASHED, NOT_A_REPLY)
        return Result(Status.RETURNED, self._decoded(reply), "", reply.printed, reply.cpu_seconds)

    def _decoded(self, reply: Reply) -> Value:
        if not self._values.has_room(reply.body):
            most = self._values.most_bytes
            raise StoppedError(Status.OUTPUT_LIMIT, f"its values together pass {most} bytes")
        try:
            data, opaque = codec.decode(reply.body)
        except ValueError:
            raise StoppedError(Status.CRASHED, "it wrote something that is not a value") from None
        return Value(data, not opaque, self._strict_booleans)

    def _start_judge(self, script: Script) -> Child:
        """Returns a judge that has been asked to run the script."""
        if self._judge is None or self._judge.ended:
            self._judge = self._parent.child()
            self._judge.send(("judge",))
        self._judge.send((script.source, script.setup, script.alias))
        return self._judge

    def _run_script(self, program: Child, script: Script, allowance: float) -> Result:
        judge = self._start_judge(script)
        judge.start_clock(max(allowance, self._limits.cpu_seconds))

        values: list[Value] = []
        in_memory: list[bytes] = []
        complete, raised, printed, cpu_seconds = True, False, "", 0.0
        while (request := judge.receive()).kind == wire.CALL:
            if b'{"opaque":' in request.body and not self._decoded(request).complete:
                raise StoppedError(Status.UNSUPPORTED_VALUE, "an argument cannot cross as data")
            program.send(request.body)
            reply = program.receive()
            call = self._read_result(reply)
            if call.value is None:
                raise StoppedError(call.status, call.detail)
            match call.value.data:
                case [value, _, exception]:
                    value = Value(value, strict_booleans=self._strict_booleans)
                    values.append(self._values.keep(value, reply.body, part=0))
                    if values[-1] is value:
                        in_memory.append(reply.body)
                    if exception is not None:
                        raised = True
                case _:
                    raise StoppedError(Status.CRASHED, NOT_A_REPLY)
            complete = complete and call.value.complete
            printed = (printed + call.printed)[: wire.MAX_PRINTED]
            cpu_seconds += call.cpu_seconds
            judge.send(reply.body)

        if request.kind == wire.PASSED:
            status = Status.PASSED
        elif request.kind == wire.RAISED:
            status = Status.EXCEPTION
        elif request.kind == wire.OUT_OF_MEMORY:
            raise StoppedError(Status.OUT_OF_MEMORY, "the test itself ran out of memory")
        else:
            status = Status.WRONG_VALUE if complete else Status.UNSUPPORTED_VALUE
        returned = None if raised or not values else joined(values, complete)
        encoded = b""
        if returned and len(in_memory) == len(values):
            encoded = b"[%b]" % b",".join(in_memory)
        return Result(status, returned, request.detail, printed, cpu_seconds, encoded)

    def _end_children(self) -> None:
        try:
            if self._program:
                self._program.end()
        finally:
            if self._judge:
                self._judge.end()

    def _compared(self, test: Call | Script, result: Result) -> Result:
        if isinstance(test, Script) or result.status is not Status.RETURNED or not result.value:
            return result
        if not result.value.complete:
            detail = f"returned {result.value}, which cannot cross as data"
            return replace(result, status=Status.UNSUPPORTED_VALUE, detail=detail)
        if test.output is None:
            return result
        try:
            output = test.output
            expected = output if isinstance(output, Value) else self._evaluated(output)
        except StoppedError as stopped:
            return Result(stopped.status, detail=stopped.detail)
        if result.value.matches(expected, test.tolerance):
            return Result(
                Status.PASSED, result.value, "", result.printed, result.cpu_seconds, result.encoded
            )
        detail = result.value.describe_difference(expected, test.tolerance)
        return replace(result, status=Status.WRONG_VALUE, detail=detail)

    def _evaluated(self, source: str) -> Value:
        try:
            return Value(evaluate_literal(source))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            pass  # it is code, such as `float("inf")`, so it gets a process of its own
        evaluator = Tester(self._parent, self._limits, "def same(value): return value", "same")
        return evaluator._evaluate_call(Call(f"({source}\n)"), source)

    def _evaluate_call(self, call: Call, source: str) -> Value:
        """Runs the call that evaluates an expected output, whose source is given."""
        [result] = self.results([call])
        if result.status is Status.UNAVAILABLE:
            raise StoppedError(result.status, result.detail)
        if result.status is not Status.RETURNED or result.value is None:
            raise InvalidTestError(f"the output {source[:100]!r} is not a value: {result.detail}")
        return result.value


class FileTester(Tester):
    """Python runs a file by loading it, so its one call has nothing left to do."""

    def __init__(self, parent: Parent, limits: Limits, source: str, standard: str) -> None:
        super().__init__(parent, limits, f"{source}\ndef _has_ended(): pass", "_has_ended")
