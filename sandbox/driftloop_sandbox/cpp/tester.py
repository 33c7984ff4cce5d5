"""Runs a C++ program against its tests.

The program is compiled with its calls, which hold no expected value. Test scripts are compiled
apart from it, against its signature, and run in a judge as Python's do.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from typing import Any

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Call, Limits, Result, Script, Status
from driftloop_sandbox.child import Child, Reply, StoppedError
from driftloop_sandbox.cpp import sources
from driftloop_sandbox.cpp.building import (
    Built,
    NotCompiledError,
    build,
    compile_program,
    compile_source,
    read_errors,
)
from driftloop_sandbox.cpp.parent import Compiled, CppParent
from driftloop_sandbox.cpp.signatures import Signature, read_signatures
from driftloop_sandbox.tester import Tester
from driftloop_sandbox.value import Braces, Value

# Its function takes any expression, or braces, which it writes as a deque.
_EVALUATOR = r"""
struct Literal {
  std::string json;
  template <class T> Literal(const T &value) {
    driftloop::write(value);
    json = driftloop::take_written();
  }
  Literal(std::initializer_list<Literal> members) {
    for (const Literal &member : members) json += (json.empty() ? "" : ",") + member.json;
    json = "{\"deque\":[" + json + "]}";
  }
};
void same(const Literal &value) { driftloop::write_json(value.json.c_str()); }
"""
_NO_SIGNATURE = "a script can call only a function whose parameters and result can cross as data"


class CppTester(Tester):
    _strict_booleans = True
    _parent: CppParent

    def __init__(self, parent: CppParent, limits: Limits, code: str, entry_point: str) -> None:
        super().__init__(parent, limits, code, entry_point)
        self._tests: Sequence[Call | Script] = ()
        self._numbers: dict[int, int] = {}  # maps a test's id() to its number
        self._signatures: list[Signature] | None = None
        self._scripts: dict[tuple[str, str], Built] = {}  # keyed by setup and alias
        self._judge_holds: Built | None = None

    def results(
        self, tests: Sequence[Call | Script], stop: Event | None = None, until_failure: bool = False
    ) -> list[Result]:
        self._tests = tests
        self._numbers = {id(test): number for number, test in enumerate(tests)}
        return super().results(tests, stop, until_failure)

    @property
    def _seconds_to_compile(self) -> int:
        return _compiler_seconds(self._limits) + len(self._tests) // 100

    def _compile(self, source: str) -> Compiled:
        return compile_source(self._parent, source, self._seconds_to_compile)

    @cached_property
    def _has_scripts(self) -> bool:
        return any(isinstance(test, Script) for test in self._tests)

    @cached_property
    def _calls(self) -> Built:
        """Gives the program, compiled with its calls."""
        code, name = self._code, self._entry_point
        no_code = StoppedError(Status.NO_CODE, f"no function named {name}")
        if not sources.is_name(name):
            raise no_code

        def compile_with(tests: Mapping[int, str]) -> Compiled:
            with_calls = partial(
                sources.program_source, name=name, tests=tests, for_judge=self._has_scripts
            )
            return compile_program(self._parent, code, with_calls, self._seconds_to_compile)

        calls = {n: test for n, test in enumerate(self._tests) if isinstance(test, Call)}
        try:
            return build(compile_with, {n: sources.forms_of_call(c) for n, c in calls.items()})
        except NotCompiledError as error:
            if not error.detail.startswith(sources.ENTRY_FILE):
                raise
            # What follows the program also fails if the program leaves something open.
            if errors := self._compile(sources.program_alone(code)).errors:
                raise NotCompiledError(next(read_errors(errors))[1]) from None
            raise (no_code if "not been declared" in error.detail else error) from None

    def _program_request(self, calls: list[Call]) -> object:
        library, places, _ = self._calls
        numbers = (self._numbers[id(call)] for call in calls)
        for_judge = (len(places), len(places) + 1) if self._has_scripts else None
        return "program", library, [places[n] for n in numbers if n in places], for_judge

    def _load(self, program: Child, tests: list[Call | Script]) -> Reply:
        try:
            ready = super()._load(program, tests)
        except StoppedError as stopped:
            if stopped.status is Status.SYNTAX_ERROR:  # link errors only show on loading
                raise NotCompiledError(stopped.detail) from None
            raise
        if self._signatures is None:  # once, or a program could have the scripts compiled anew
            self._signatures = read_signatures(ready.body)
        return ready

    def _run_one(self, program: Child, test: Call | Script) -> Result:
        try:
            built = self._calls if isinstance(test, Call) else self._scripts_like(test)
        except StoppedError as stopped:
            return Result(stopped.status, detail=stopped.detail)
        if error := built.failures.get(self._numbers[id(test)]):
            return Result(Status.COMPILE_ERROR, detail=self._misfit(error))
        return super()._run_one(program, test)

    def _misfit(self, error: str) -> str:
        error = error.replace(f"(const {sources.CANDIDATE_TYPE}) ", self._entry_point)
        return f"the test does not compile against the program: {error}"

    def _scripts_like(self, script: Script) -> Built:
        """Returns the library of all the scripts that share this one's setup and alias."""
        if not (signatures := self._signatures):
            raise StoppedError(Status.UNSUPPORTED_VALUE, _NO_SIGNATURE)
        if (shared := (script.setup, script.alias)) not in self._scripts:
            forms = {
                number: sources.forms_of_script(test)
                for number, test in enumerate(self._tests)
                if isinstance(test, Script) and (test.setup, test.alias) == shared
            }
            try:
                self._scripts[shared] = build(
                    lambda tests: self._compile(sources.judge_source(signatures, *shared, tests)),
                    forms,
                )
            except NotCompiledError as error:
                self._scripts[shared] = Built(b"", {}, dict.fromkeys(forms, error.detail))
        return self._scripts[shared]

    def _start_judge(self, script: Script) -> Child:
        built = self._scripts_like(script)
        if self._judge is None or self._judge.ended or self._judge_holds is not built:
            if self._judge:
                self._judge.end()
            self._judge, self._judge_holds = self._parent.child(), built
            self._judge.send(("judge", built.library))
            self._judge.start_clock(self._limits.cpu_seconds)
            if (ready := self._judge.receive()).kind != wire.READY:
                raise NotCompiledError(self._misfit(ready.detail))
        self._judge.send(built.places[self._numbers[id(script)]])
        return self._judge

    def _evaluated(self, source: str) -> Value:
        evaluator = CppTester(self._parent, self._limits, _EVALUATOR, "same")
        value = evaluator._evaluate_call(Call(source), source)
        return replace(value, data=_with_braces(value.data))


class CppFileTester(Tester):
    """Its one call is of the file's own `main`."""

    _parent: CppParent

    def __init__(self, parent: CppParent, limits: Limits, source: str, standard: str) -> None:
        super().__init__(parent, limits, sources.file_source(source), "main")
        self._standard = standard or "gnu++17"

    def _program_request(self, calls: list[Call]) -> object:
        seconds = _compiler_seconds(self._limits)
        compiled = self._parent.compile_plainly(self._code, seconds, self._standard)
        if compiled.limit:
            raise StoppedError(*compiled.limit)
        if not compiled.library:
            raise NotCompiledError(next(read_errors(compiled.errors))[1])
        return "program", compiled.library, [0], None


def _compiler_seconds(limits: Limits) -> int:
    return math.ceil(3 * limits.cpu_seconds) + 5


def _with_braces(data: Any) -> Any:
    return Braces(map(_with_braces, data)) if isinstance(data, deque) else data
