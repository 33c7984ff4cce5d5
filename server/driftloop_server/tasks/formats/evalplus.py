"""Reads EvalPlus's HumanEval+ and MBPP+, which list inputs and take answers from the reference."""

import ast
from dataclasses import replace
from typing import Any

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.records import Fields
from driftloop_server.core.task import DEFAULT_TOLERANCE, Task, Test
from driftloop_server.languages.python.syntax import is_string, parse
from driftloop_server.tasks.formats.humaneval import split_prompt
from driftloop_server.tasks.formats.mbpp_plus import ORACLES, restored


class EvalPlusTask(Fields):
    task_id: str
    prompt: str
    entry_point: str
    canonical_solution: str
    base_input: list[list[Any]]
    plus_input: list[list[Any]] | dict[str, Any]  # one task has {} for none
    atol: float = 0

    def task(self) -> Task:
        match parse(self.prompt).body:
            case [only] if is_string(only):
                return self._mbpp(ast.get_docstring(ast.Module([only], [])) or "")
        return self._humaneval()

    def _inputs(self) -> list[list[Any]]:
        return self.base_input + (self.plus_input if isinstance(self.plus_input, list) else [])

    def _task(self, text: str, tests: list[Test]) -> Task:
        return Task(
            id=self.task_id,
            text=text,
            code=self.prompt + self.canonical_solution,
            entry_point=self.entry_point,
            tests=tuple(tests),
            official_prompt=self.prompt,
            tests_are_well_formed=True,
            tolerance=self.atol or DEFAULT_TOLERANCE,
        )

    def _humaneval(self) -> Task:
        text, context = split_prompt(self.prompt, self.entry_point)
        inputs = [_source(arguments) for arguments in self._inputs()]
        if self.entry_point != "find_zero":
            return replace(self._task(text, list(map(Test, inputs))), context=context)
        # Any zero of the polynomial is right, not only the one that the reference finds.
        scripts = [f"assert abs(poly({xs}, candidate({xs}))) <= {self.atol}" for xs in inputs]
        task = self._task(text, [Test(script=script) for script in scripts])
        return replace(task, context=context, script_setup=context)

    def _mbpp(self, text: str) -> Task:
        try:
            inputs = [_source(restored(self.task_id, arguments)) for arguments in self._inputs()]
        except (TypeError, ValueError):
            raise BadTaskError("its inputs are not those of the MBPP+ task with its id") from None
        oracle = ORACLES.get(self.entry_point)
        if not oracle:
            return self._task(text, list(map(Test, inputs)))
        scripts = [f"assert _accepts(candidate({i}), _reference({i}), {i})" for i in inputs]
        # The reference gets its own scope, where its name does not lead to the candidate.
        setup = (
            f"from math import hypot, inf, nan\n_accepts = {oracle}\n_scope = {{}}\n"
            f"exec({self.canonical_solution!r}, _scope)\n_reference = _scope[{self.entry_point!r}]"
        )
        return replace(self._task(text, [Test(script=s) for s in scripts]), script_setup=setup)


def _source(arguments: list[Any]) -> str:
    return ", ".join(map(repr, arguments))
