"""Tries tests on a function's reference in the sandbox, and rewrites those that show nothing."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from driftloop_sandbox import Call, Result, Sandbox, Status, Value
from driftloop_server.core.task import Test
from driftloop_server.languages.python.literals import literal_for, read_literal
from driftloop_server.languages.python.syntax import find_globals, parse, unparse_statements
from driftloop_server.own_code import hidden_clock

# Tests call these, so a task's `input_setup` gets those that it needs.
HELPERS = {
    "first_items": """def first_items(items):
    return [item for _, item in zip(range(40), items)]""",
    "raised_by": """def raised_by(call):
    try:
        result = call()
        if hasattr(result, '__next__'):
            [item for _, item in zip(range(40), result)]
    except Exception as error:
        return next(c.__name__ for c in type(error).__mro__ if c.__module__ == 'builtins')""",
}
_FINE = Status.PASSED, Status.RETURNED
_HIDING_THE_CLOCK = f"{inspect.getsource(hidden_clock)}\nhide_the_clock()"


@dataclass(frozen=True)
class Trial:
    """A trial is a test's source, whose last line has its value, and that value once known."""

    source: str
    expected: str | Value | None = None

    @classmethod
    def of(cls, source: str, expected: str | None = None) -> "Trial":
        """Puts the source in one layout, and imports the standard modules that it only names."""
        body = parse(source).body
        binds, reads = (set().union(*parts) for parts in zip(*map(find_globals, body), strict=True))
        owners = {
            ast.unparse(n.value) for s in body for n in ast.walk(s) if isinstance(n, ast.Attribute)
        }
        modules = sorted((reads - binds) & owners & sys.stdlib_module_names)
        return cls(
            "".join(f"import {name}\n" for name in modules) + unparse_statements(body), expected
        )

    @property
    def arguments(self) -> list[ast.expr | ast.keyword] | None:
        """Gives the arguments, if the last line is a plain call of the function."""
        match parse(self.source).body[-1]:
            case ast.Expr(ast.Call(ast.Name("candidate"), positional, named)):
                return [*positional, *named]
        return None

    @property
    def raises(self) -> bool:
        return "raised_by" in self.source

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
        """Gives the expected value in one spelling, whether a doctest or a run supplied it."""
        if isinstance(self.expected, str):
            return str(read_literal(self.expected) or self.expected)
        return str(self.expected)

    @property
    def call(self) -> str:
        """Gives the source without what asks for an error or a truth in place of the value."""
        return re.sub(r"(?m)^(?:raised_by\(lambda: |bool\()(.*)\)\Z", r"\1", self.source)

    def wrapped(self, template: str) -> "Trial":
        before, _, last = self.source.rpartition("\n")
        return Trial(f"{before}\n{template.format(last)}".lstrip())

    def test(self) -> Test:
        output = self.expected
        if isinstance(output, Value):
            output = literal_for(output)
        if self.arguments is None or "\n" in self.source or self.source.count("candidate") > 1:
            return Test(output=output, expression=self.source)
        return Test(", ".join(map(ast.unparse, self.arguments)), output)


@dataclass(frozen=True)
class Bench:
    """A bench runs trials on one function, or on a changed copy of it."""

    sandbox: Sandbox
    code: str
    entry_point: str
    setup: str

    def with_the_clock_hidden(self) -> "Bench":
        """Returns a bench on which a trial fails if its result could depend on the time."""
        return replace(self, code=with_prelude(self.code, f"exec({_HIDING_THE_CLOCK!r}, {{}})"))

    def run(self, trials: Iterable[Trial]) -> list[Result]:
        calls = self._calls(trials)
        results: list[Result] = []
        for _ in range(4):  # the sandbox gives up at a timeout, so the rest are asked again
            if len(results) == len(calls):
                break
            found = self.sandbox.run(self.code, self.entry_point, calls[len(results) :])
            results += [each for each in found if each.status is not Status.NOT_RUN]
        return results + [Result(Status.NOT_RUN)] * (len(calls) - len(results))

    def passes(self, trials: Sequence[Trial]) -> bool:
        results = self.sandbox.run(self.code, self.entry_point, self._calls(trials))
        return all(each.status is Status.PASSED for each in results)

    def observable(self, trials: Sequence[Trial]) -> list[Trial]:
        """Rewrites the trials whose bare value would show nothing, or might never end."""
        asking = "(lambda result: 'lazy' if hasattr(result, '__next__') else result is None)({})"
        kinds = self.run(each.wrapped(asking) for each in trials)
        found = []
        for trial, kind in zip(trials, kinds, strict=True):
            answer = kind.value.data if kind.value else None
            if answer == "lazy":
                trial = trial.wrapped("first_items({})")
            elif answer and kind.printed and not trial.expected:
                trial = trial.wrapped(_PRINTING)
            elif answer and not trial.expected:
                trial = _showing_its_arguments(trial)
            found.append(trial)
        return found

    def showing_changes(self, trials: Sequence[Trial]) -> list[Trial]:
        """Returns the trials with their arguments shown, or none if no call changes those."""
        asking = []
        for before, call, names in map(_naming_its_arguments, trials):
            if names:
                lines = before, f"before = repr([{names}])", call, f"before != repr([{names}])"
                asking.append(Trial("\n".join(lines).lstrip()))
        if not any(each.value and each.value.data for each in self.run(asking)):
            return []
        answered = self.answered(list(map(_showing_its_arguments, trials)))
        return [trial for trial, result in answered if went_well(result)]

    def answered(self, trials: Sequence[Trial]) -> list[tuple[Trial, Result]]:
        """Returns each trial with its result. One that went well has the value as `expected`."""
        pairs = zip(trials, self.run(trials), strict=True)
        return [
            (replace(t, expected=t.expected or r.value) if r.status in _FINE else t, r)
            for t, r in pairs
        ]

    def passing(self, trials: Sequence[Trial]) -> list[Trial]:
        results = zip(trials, self.run(trials), strict=True)
        return [trial for trial, result in results if result.status is Status.PASSED]

    def _calls(self, trials: Iterable[Trial]) -> list[Call]:
        setup = "\n".join([self.setup, *HELPERS.values()])
        return [Call("", each.expected, setup=setup, expression=each.source) for each in trials]


def with_prelude(code: str, prelude: str) -> str:
    """Puts the prelude first, but for an import from `__future__`, which nothing may precede."""
    futures = re.match(r"(from __future__ import .*\n)*", code)
    assert futures is not None
    return f"{futures[0]}{prelude}\n{code[futures.end() :]}"


def looked_at_the_clock(result: Result) -> bool:
    return (
        result.status is Status.CRASHED and f"exit code {hidden_clock.EXIT_CODE}" in result.detail
    )


def went_well(result: Result) -> bool:
    """Says whether it returned, and no address in memory, which another program could not match."""
    return result.status in _FINE and not re.search(r" at 0x[0-9a-f]+", str(result.value))


_PRINTING = (
    "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as shown:\n    {}\n"
    "shown.getvalue()"
)


def _showing_its_arguments(trial: Trial) -> Trial:
    """Makes a call also show the arguments that it may have changed."""
    before, call, names = _naming_its_arguments(trial)
    return Trial(f"{before}\n({call}, {names})".lstrip()) if names else trial


def _naming_its_arguments(trial: Trial) -> tuple[str, str, str]:
    """Returns the lines before the call, the call, and the variables that hold its containers."""
    lines = [trial.source.rpartition("\n")[0]]
    names: list[str] = []
    arguments: list[ast.AST] = []
    for argument in trial.arguments or ():
        value = argument.value if isinstance(argument, ast.keyword) else argument
        match value:
            case ast.List() | ast.Dict() | ast.Set() | ast.Call(ast.Name("set" | "bytearray")):
                name = f"given_{len(names) + 1}" if names else "given"
                names.append(name)
                lines.append(f"{name} = {ast.unparse(value)}")
                value = ast.Name(name)
        if isinstance(argument, ast.keyword):
            arguments.append(ast.keyword(argument.arg, value))
        else:
            arguments.append(value)
    call = f"candidate({', '.join(map(ast.unparse, arguments))})"
    return "\n".join(lines), call, ", ".join(names)
