"""Takes a sample as its benchmark's official harness does.

A harness joins the sample and its tests into one file, which can fail where the function is right:
over a second `main`, a missing include, or a name that the tests use too. It can also be fooled, as
by an early exit. So a sample passes as written if it passes our tests and that file runs as well.
"""

import re
from dataclasses import dataclass, replace

from driftloop_sandbox import Result, Status
from driftloop_server.core.language import Program
from driftloop_server.core.protocols import Sandbox
from driftloop_server.core.task import Benchmark, Task
from driftloop_server.languages import language_named
from driftloop_server.tasks.samples import Sample

_X_AND_PACK = (Benchmark.HUMANEVAL_X, Benchmark.HUMANEVALPACK)
_X_HEADERS = "stdlib.h algorithm math.h stdio.h vector string climits cstring iostream"
_HEADERS = {
    Benchmark.HUMANEVAL_X: _X_HEADERS,
    Benchmark.HUMANEVALPACK: (
        f"{_X_HEADERS} cmath numeric set map queue stack list deque boost/any.hpp sstream fstream"
    ),
}
# Both of those harnesses import these before a Python sample.
_MODULES = """math re sys copy datetime itertools collections heapq statistics functools hashlib
    numpy string"""
_UNINDENTED_LINE = re.compile(r"(?m)^(?![ \t])(?=.*\S)")
_GLOBAL_NAME = re.compile(r"(?m)^(?:(?:def|class) +(\w+)|(\w+) *=)")


@dataclass(frozen=True)
class Submission:
    """A submission has the program for our tests and, where it can matter, the harness's file."""

    program: Program
    file: str = ""
    language: str = ""
    standard: str = ""
    must_be_silent: bool = False

    async def objection(self, sandbox: Sandbox, cpu_seconds: float) -> Result | None:
        """Runs the file, and returns why the harness would fail it, if it would."""
        if not self.file:
            return None
        result = await sandbox.run_file(self.file, self.language, self.standard, cpu_seconds)
        if result.status is Status.PASSED and self.must_be_silent and result.printed:
            detail = f"it printed {result.printed[:80]!r}, and any output is a failure"
            return Result(Status.WRONG_VALUE, detail=detail)
        return None if result.status in (Status.PASSED, Status.UNAVAILABLE) else result


def submit(sample: Sample, task: Task) -> Submission:
    language, test = language_named(task.language), task.official_test
    program = language.program_as_written(sample.source, task, continues=sample.is_completion)
    if test is None:
        return Submission(program)
    benchmark = test.benchmark
    # The two have the same tasks, and only HumanEval-X's harness takes completions.
    if benchmark is Benchmark.HUMANEVALPACK and sample.is_completion:
        benchmark = Benchmark.HUMANEVAL_X
    match task.language:
        case "cpp":
            return _submit_cpp(program, test.source, benchmark)
        case "javascript":
            file = f"{program.code}\n{test.source}"
            must_be_silent = benchmark in _X_AND_PACK
            return Submission(program, file, "javascript", must_be_silent=must_be_silent)
        case "typescript":
            # MBXP's import makes the file a module, which is strict. Little else can go wrong,
            # since the harness runs what tsc writes whatever errors it reports.
            if benchmark is Benchmark.MBXP:
                program = replace(program, code=f'"use strict"; {program.code}')
            return Submission(program)
    if benchmark is Benchmark.HUMANEVAL_X and sample.is_completion:
        body = _UNINDENTED_LINE.split(sample.source, maxsplit=1)[0]
        program = language.program_as_written(body, task, continues=True)
    # EvalPlus, which takes whole programs, does not need them to repeat the prompt's helpers.
    needed = ""
    if benchmark in _X_AND_PACK:
        program = replace(program, code=_with_usual_imports(program.code))
        needed = task.official_prompt or ""
    if _shares_a_name(f"{needed}\n{program.code}", test.source, task.entry_point):
        return Submission(program, f"{program.code}\n{test.source}", "python")
    return Submission(program)


def _submit_cpp(program: Program, test: str, benchmark: Benchmark) -> Submission:
    if benchmark is Benchmark.HUMANEVALPACK:
        before_main = program.code.partition("int main")[0]
        program = replace(program, code=f"using namespace std;\n{before_main}")
    includes = "".join(
        f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n"
        for name in _HEADERS.get(benchmark, "").split()
    )
    standard = "c++11" if benchmark in _X_AND_PACK else "gnu++17"
    return Submission(program, f"{includes}#line 1\n{program.code}\n{test}", "cpp", standard)


def _with_usual_imports(code: str) -> str:
    """Leaves out the modules that the code never names, since some take long to load."""
    words = set(re.findall(r"\w+", code))
    imports = [f"import {name}" for name in _MODULES.split() if name in words]
    if "np" in words:
        imports.append("import numpy as np")
    return "\n".join([*imports, "from typing import *", "from collections import *", code])


def _shares_a_name(code: str, test: str, entry_point: str) -> bool:
    """Says whether the tests use a global of the code. If not, one file behaves as two do."""
    names = {function or variable for function, variable in _GLOBAL_NAME.findall(code)}
    others = (name for name in names - {entry_point} if name in test)
    return any(re.search(rf"\b{name}\b", test) for name in others)
