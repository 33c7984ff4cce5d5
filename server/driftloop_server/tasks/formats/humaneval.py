"""Reads HumanEval and IdentityChain's files, whose prompts are a signature with a docstring."""

import ast
import inspect
import re
from typing import NamedTuple

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.records import Fields
from driftloop_server.core.task import DEFAULT_TOLERANCE, Benchmark, OfficialTest, Task
from driftloop_server.languages.python.asserts import test_from_line, tests_from_check
from driftloop_server.languages.python.syntax import (
    find_function,
    is_string,
    parse,
    unparse_statements,
)
from driftloop_server.tasks.formats.native import TestFields

# HumanEval-X and HumanEvalPack name the language only in the id.
HUMANEVAL_X_ID = re.compile(r"(CPP|Go|Java|JavaScript|Python|Rust|TypeScript)/\d+")
# The hub's HumanEval+ has this line's arguments the wrong way round, so no program could pass.
_FIND_ZERO_MENDED = "_poly(*candidate(*inp), inp) <=", "abs(_poly(*inp, candidate(*inp))) <="


class SplitPrompt(NamedTuple):
    text: str
    context: str


def split_prompt(prompt: str, entry_point: str) -> SplitPrompt:
    """Returns the function's docstring, and the imports and helpers around it."""
    module = parse(prompt)
    function = find_function(module, entry_point)
    if function is None:
        raise BadTaskError(f"the prompt does not define {entry_point[:80]}")
    # The docstring is not always first: one HumanEval prompt imports a module above it.
    strings = [
        evaluate_literal(s.value) for s in function.body if isinstance(s, ast.Expr) and is_string(s)
    ]
    if not strings:
        raise BadTaskError(f"{entry_point} has no docstring in the prompt, so the task has no text")
    context = [s for s in module.body if s is not function and not is_string(s)]
    context += [s for s in function.body if isinstance(s, ast.Import | ast.ImportFrom)]
    return SplitPrompt(inspect.cleandoc(strings[0]).strip(), unparse_statements(context))


class HumanEvalTask(Fields):
    task_id: str
    prompt: str
    entry_point: str = ""  # HumanEval-X leaves it to the script's last line
    canonical_solution: str = ""  # most of MBXP's tasks have none
    test: str
    # These only tell the benchmarks apart.
    buggy_solution: str | None = None
    declaration: str | None = None
    language: str | None = None

    @property
    def benchmark(self) -> Benchmark:
        if self.buggy_solution is not None:
            return Benchmark.HUMANEVALPACK
        if self.declaration is not None or HUMANEVAL_X_ID.fullmatch(self.task_id):
            return Benchmark.HUMANEVAL_X
        return Benchmark.MBXP if self.language else Benchmark.HUMANEVAL

    @property
    def reference(self) -> str:
        return self.prompt + self.canonical_solution if self.canonical_solution.strip() else ""

    def task(self) -> Task:
        entry_point = self.entry_point or _checked_function(self.test)
        text, context = split_prompt(self.prompt, entry_point)
        script = self.test.replace(*_FIND_ZERO_MENDED)
        tests, setup = tests_from_check(script)
        if self.benchmark in (Benchmark.HUMANEVAL, Benchmark.MBXP):
            script += f"\ncheck({entry_point})"
        return Task(
            id=self.task_id,
            text=text,
            code=self.reference,
            entry_point=entry_point,
            official_prompt=self.prompt,
            official_test=OfficialTest(self.benchmark, script),
            tests=tuple(tests),
            context=context,
            script_setup=f"{context}\n{setup}" if any(test.script for test in tests) else "",
        )


def _checked_function(script: str) -> str:
    match parse(script).body:
        case [*_, ast.Expr(ast.Call(ast.Name("check"), [ast.Name(name)]))]:
            return name
    raise BadTaskError("`entry_point` is missing")


class IdentityChainTask(Fields):
    task_id: str
    problem: str
    function_name: str
    canonical_solution: str
    tests: list[TestFields | str]
    atol: float = 0

    def task(self) -> Task:
        text, context = split_prompt(self.problem, self.function_name)
        tests = tuple(
            test_from_line(test, self.function_name) if isinstance(test, str) else test.test()
            for test in self.tests
        )
        return Task(
            id=self.task_id,
            text=text,
            code=self.problem + self.canonical_solution,
            entry_point=self.function_name,
            official_prompt=self.problem,
            tests=tests,
            context=context,
            tolerance=self.atol or DEFAULT_TOLERANCE,
            script_setup=context if any(test.script for test in tests) else "",
        )
