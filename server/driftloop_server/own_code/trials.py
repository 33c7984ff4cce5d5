"""Tries tests on a function's reference in the sandbox, and rewrites those that show nothing."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from driftloop_sandbox import Call, Result, Sandbox, Status, Value
from driftloop_server.core.language import Program
from driftloop_server.core.task import Test
from driftloop_server.languages.python.literals import literal_for, read_literal
from driftloop_server.languages.python.scaffold import read_scaffold
from driftloop_server.languages.python.syntax import (
    find_globals,
    list_words,
    parse,
    unparse_statements,
)
from driftloop_server.own_code import hidden_clock
from driftloop_server.own_code.helpers import HELPER_NAMES, write_helpers

FINE = Status.PASSED, Status.RETURNED
_HIDING_THE_CLOCK = f"{inspect.getsource(hidden_clock)}\nhide_the_clock()"


@dataclass(frozen=True)
class Trial:
    """A trial is a test on its way into a task.

    Attributes:
        call: Source whose last line has the value to compare.
        expected: That value, once it is known.
        view: What the last line is put in, so that its value is plain data.
        is_watched: The state of the arguments afterwards is compared too.
        raises: The function is meant to raise an error.
    """

    call: str
    expected: str | Value | None = None
    view: str = "{}"
    is_watched: bool = False
    raises: bool = False

    @classmethod
    def of(cls, source: str, expected: str | None = None) -> "Trial":
        """Puts the source in one layout, and imports the standard modules that it only names."""
        body = parse(source).body
        modules = set(re.findall(r"\b(\w+)\.[^\W\d]", source)) & sys.stdlib_module_names
        if modules:
            found = list(map(find_globals, body))
            modules &= {name for each in found for name in each.reads}
            modules -= {name for each in found for name in each.binds}
        imports = "".join(f"import {name}\n" for name in sorted(modules))
        return cls(imports + unparse_statements(body), expected)

    @property
    def source(self) -> str:
        before, _, last = self.call.rpartition("\n")
        if self.is_watched:
            last = "effects_of(candidate)" + last.removeprefix("candidate")
        return f"{before}\n{self.view.format(last)}".lstrip()

    @cached_property
    def arguments(self) -> list[ast.expr | ast.keyword] | None:
        """Gives the arguments, if the last line is a plain call of the function."""
        last = self.call.rpartition("\n")[2]
        if last.startswith("candidate("):
            match parse(last).body:
                case [ast.Expr(ast.Call(ast.Name("candidate"), positional, named))]:
                    return [*positional, *named]
        return None

    @cached_property
    def repeats_an_argument(self) -> bool:
        """Says whether two arguments are the same, as Hypothesis makes them more often than not."""
        values = (
            each.value if isinstance(each, ast.keyword) else each for each in self.arguments or ()
        )
        sources = [
            each for each in map(ast.unparse, values) if each not in ("True", "False", "None")
        ]
        return len(set(sources)) < len(sources)

    @cached_property
    def outcome(self) -> str:
        """Gives the expected value in one spelling, and without the state if there is a result."""
        if isinstance(self.expected, str):
            return str(read_literal(self.expected) or self.expected)
        if self.expected and self.is_watched and isinstance(effects := self.expected.data, dict):
            result = effects["raised"] or effects["result"]
            return repr(effects["state"] if result is None else result)
        return str(self.expected)

    def shown_by(self, view: str) -> "Trial":
        return replace(self, expected=None, view=view.format(self.view))

    def expecting_an_error(self) -> "Trial":
        return Trial(self.call, view="raised_by(lambda: {})", raises=True)

    def test(self) -> Test:
        output, source = self.expected, self.source
        if isinstance(output, Value):
            output = literal_for(output)
        is_plain = source == self.call and "\n" not in source and source.count("candidate") == 1
        if self.arguments is None or not is_plain:
            return Test(output=output, expression=source)
        return Test(", ".join(map(ast.unparse, self.arguments)), output)


@dataclass(frozen=True)
class Bench:
    """A bench runs trials on one function, or on a changed copy of it.

    Attributes:
        setup: What runs before each trial, after the helpers in `observing.py`.
        prelude: What runs once, before the scaffold and the code.
        is_a_method: The function's first argument is an object, whose state is always compared.
    """

    sandbox: Sandbox
    code: str
    entry_point: str
    setup: str = ""
    scaffold: str = ""
    prelude: str = ""
    is_a_method: bool = False

    def with_the_clock_hidden(self) -> "Bench":
        """Returns a bench on which a trial fails if its result could depend on the time."""
        return replace(self, prelude=f"exec({_HIDING_THE_CLOCK!r}, {{}})")

    def run(self, trials: Iterable[Trial]) -> list[Result]:
        calls = self._calls(list(trials))
        results: list[Result] = []
        for _ in range(4):  # the sandbox gives up at a timeout, so the rest are asked again
            if len(results) == len(calls):
                break
            found = self._run(calls[len(results) :])
            results += [each for each in found if each.status is not Status.NOT_RUN]
        return results + [Result(Status.NOT_RUN)] * (len(calls) - len(results))

    def passes(self, trials: Sequence[Trial]) -> bool:
        results = self._run(self._calls(trials), until_failure=True)
        return all(each.status is Status.PASSED for each in results)

    def observable(self, trials: Sequence[Trial]) -> list[Trial]:
        """Rewrites the trials whose bare value would not show all, or might never end."""
        found = []
        for trial, result in zip(trials, self.run(map(_asking_habits, trials)), strict=True):
            if result.value and not trial.raises:
                trial = self._fit_to_habits(trial, result.value.data, prints=bool(result.printed))
            found.append(trial)
        return found

    def answered(self, trials: Sequence[Trial]) -> list[tuple[Trial, Result]]:
        """Returns each trial with its result. One that went well has the value as `expected`."""
        pairs = zip(trials, self.run(trials), strict=True)
        return [
            (replace(t, expected=t.expected or r.value) if r.status in FINE else t, r)
            for t, r in pairs
        ]

    def passing(self, trials: Sequence[Trial]) -> list[Trial]:
        results = zip(trials, self.run(trials), strict=True)
        return [trial for trial, result in results if result.status is Status.PASSED]

    def write_setup(self, trials: Iterable[Trial]) -> str:
        """Returns the setup, after the helpers that these trials use."""
        used = HELPER_NAMES & list_words(" ".join(trial.source for trial in trials))
        return _with_prelude(self.setup, write_helpers(used)).strip()

    def _fit_to_habits(self, trial: Trial, habits: Sequence[bool], *, prints: bool) -> Trial:
        is_lazy, gives_nothing, changes_an_argument = habits
        if trial.expected is not None and not is_lazy:  # it is the author's own test
            return trial
        if trial.arguments is not None and (self.is_a_method or changes_an_argument):
            trial = Trial(trial.call, is_watched=True)
        elif is_lazy:
            trial = trial.shown_by("first_items({})")
        elif gives_nothing and trial.arguments and not prints:
            has_a_container = any(not isinstance(a, ast.Constant) for a in trial.arguments)
            trial = replace(trial, is_watched=has_a_container)
        return trial.shown_by("printed_by(lambda: {})") if gives_nothing and prints else trial

    @cached_property
    def _program(self) -> Program:
        program = Program(self.code, self.entry_point)
        if self.scaffold:
            program = read_scaffold(self.scaffold).fill(program)
        return replace(program, code=_with_prelude(program.code, self.prelude))

    def _run(self, calls: Sequence[Call], *, until_failure: bool = False) -> Sequence[Result]:
        program = self._program
        return self.sandbox.run(
            program.code, program.entry_point, calls, until_failure=until_failure
        )

    def _calls(self, trials: Sequence[Trial]) -> list[Call]:
        setup = self.write_setup(trials)
        return [Call("", each.expected, setup=setup, expression=each.source) for each in trials]


def looked_at_the_clock(result: Result) -> bool:
    return (
        result.status is Status.CRASHED and f"exit code {hidden_clock.EXIT_CODE}" in result.detail
    )


def went_well(result: Result) -> bool:
    """Says whether it returned, and no address in memory, which another program could not match."""
    if result.status not in FINE or result.value is None:
        return False
    return not re.search(r" at 0x[0-9a-f]+", repr(result.value.data))


def _with_prelude(code: str, prelude: str) -> str:
    """Puts the prelude first, but for an import from `__future__`, which nothing may precede."""
    futures = re.match(r"(from __future__ import .*\n)*", code)
    assert futures is not None
    return f"{futures[0]}{prelude}\n{code[futures.end() :]}"


def _asking_habits(trial: Trial) -> Trial:
    if trial.arguments is None:
        return Trial(trial.call, view="habits_of(lambda: {})()")
    before, _, last = trial.call.rpartition("\n")
    return Trial(f"{before}\nhabits_of(candidate){last.removeprefix('candidate')}")
