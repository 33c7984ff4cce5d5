"""Makes one task from one function: its text, its tests, and how strong those are."""

import ast
import copy
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from driftloop_sandbox import Sandbox
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import UnfitTaskError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.languages.python.doctests import without_examples
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    Function,
    list_functions,
    list_names,
    parse,
)
from driftloop_server.own_code import reasons
from driftloop_server.own_code.borrowing import Arguments, shown_arguments, suggested_arguments
from driftloop_server.own_code.branches import Tracer
from driftloop_server.own_code.codebase import Codebase
from driftloop_server.own_code.examples import DocstringExample, find_examples
from driftloop_server.own_code.functions import (
    WITH_ITS_NEEDS,
    Cutout,
    PublicFunction,
    SkippedError,
    missing_packages,
)
from driftloop_server.own_code.gathering import Gathering
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.loading import load_alike
from driftloop_server.own_code.naming import named, names_for, plain_name
from driftloop_server.own_code.selection import able_to_judge, balanced
from driftloop_server.own_code.strength import measure_strength
from driftloop_server.own_code.surroundings import Surroundings
from driftloop_server.own_code.trials import HELPERS, Bench, Trial
from driftloop_server.tasks.validation import validate_task


@dataclass(frozen=True)
class Made:
    """This is a task, with what its author should know, such as a doctest that is wrong."""

    task: Task
    notes: Sequence[str]


class TaskMaker:
    """`recorded` has the arguments of the calls that tests made, by the function's id."""

    def __init__(
        self, linker: Linker, sandbox: Sandbox, recorded: Mapping[str, Sequence[str]], seed: int
    ) -> None:
        self._linker = linker
        self._sandbox = sandbox
        self._recorded = recorded
        self._seed = seed
        self._codebase = Codebase(linker.statements)
        self._surroundings = Surroundings(linker.docstrings, recorded)

    def make(self, function: PublicFunction, description: str = "") -> Made:
        """Raises SkippedError if the function cannot become a task.

        A `description` adds to the docstring, or stands in for it.
        """
        try:
            return self._make(function, description)
        except (BadRequestError, UnfitTaskError) as error:
            raise SkippedError(str(error)) from None
        except (SyntaxError, RecursionError):
            raise SkippedError(TOO_INTRICATE) from None

    def _make(self, function: PublicFunction, description: str) -> Made:
        text = "\n\n".join(filter(None, [read_docstring(function.definition), description]))
        if function.obstacle or not text:
            raise SkippedError(function.obstacle or reasons.NO_DOCSTRING)
        alone = self._least_cutout(function)
        together = Cutout(function, self._codebase)
        if (
            len(alone.code) == len(together.code)
            or self._codebase.is_too_large(together.code)
            or any(missing_packages(together.code))
        ):
            return self._make_from(alone, function, text)
        # A decorator may consult the other functions that it was applied to. Only a run shows that.
        try:
            made = self._make_from(alone, function, text)
        except SkippedError:
            return self._make_from(together, function, text)
        if not self._passes(together, made.task):
            with suppress(SkippedError):  # the siblings themselves may not load in the sandbox
                return self._make_from(together, function, text)
        return made

    def _least_cutout(self, function: PublicFunction) -> Cutout:
        """Leaves out what might change the function's tables or classes, if it does not."""
        named_only, cautious = (
            Cutout(function, self._codebase, choose)
            for choose in (Module.definitions_by_name, Module.definitions_without_siblings)
        )
        is_smaller = len(named_only.code) < len(cautious.code)
        if is_smaller and load_alike(self._sandbox, named_only.code, cautious.code):
            return named_only
        return cautious

    def _passes(self, cutout: Cutout, task: Task) -> bool:
        """Says whether the cutout gives the values that the task's reference does."""
        _, bench, _ = self._with_plain_names(cutout, [])
        bench = replace(bench, setup=task.input_setup)
        reference = replace(bench, code=task.code, entry_point=task.entry_point)
        asked = [Trial(test.expression or f"candidate({test.input})") for test in task.tests]
        return bench.passes([trial for trial, _ in reference.answered(asked)])

    def _make_from(self, cutout: Cutout, function: PublicFunction, text: str) -> Made:
        if missing := sorted(set(missing_packages(cutout.code))):
            raise SkippedError(reasons.needs(missing))
        examples = list(self._examples(function, cutout))
        names, bench, seeds = self._with_plain_names(cutout, examples)
        require_within("program_bytes", len(bench.code.encode()), WITH_ITS_NEEDS)
        in_order = [names[each.name] for each in cutout.measured]
        measured = set(in_order)
        seed = zlib.crc32(f"{self._seed} {function.id}".encode())
        by_name = {each.name: each for each in list_functions(parse(bench.code))}
        definitions = [by_name[name] for name in in_order if name in by_name]
        task = Task(
            id=function.id,
            text=text,
            code=bench.code,
            entry_point=bench.entry_point,
            tests=(),
            context=named(cutout.context, names),
            input_setup="\n".join([bench.setup, *HELPERS.values()]).strip(),
            defined_at=function.defined_at,
        )
        tracer = Tracer(bench, measured)
        gathering = Gathering(bench, tracer, definitions, text, seed)
        pool = gathering.pool(seeds, lambda: self._borrowed(function, text, bench.code, seed))
        pool = able_to_judge(bench, task, pool)
        trials = balanced(pool, tracer.paths(pool))
        if not bench.passes(trials):
            raise SkippedError(reasons.NOT_REPEATABLE)
        strength, weaknesses = measure_strength(bench, tracer, trials, definitions, seed)
        used = [source for name, source in HELPERS.items() if any(name in t.source for t in trials)]
        task = replace(
            task,
            tests=tuple(each.test() for each in trials),
            input_setup="\n".join([bench.setup, *used]).strip(),
            test_strength=strength,
        )
        validate_task(task)
        return Made(task, [*gathering.notes, *weaknesses])

    def _borrowed(
        self, function: PublicFunction, text: str, code: str, seed: int
    ) -> list[Arguments]:
        """Returns values that might be inputs, with the likeliest first."""
        around = self._surroundings
        return [
            *shown_arguments(
                [text, *around.list_docstrings(function)], around.list_calls(function)
            ),
            *suggested_arguments(code, seed),
            *shown_arguments(around.list_docstrings_elsewhere(function), []),
        ]

    def _with_plain_names(
        self, cutout: Cutout, examples: Sequence[tuple[list[ast.stmt], DocstringExample]]
    ) -> tuple[dict[str, str], Bench, list[Trial]]:
        """Names the symbols of the code and its examples together, and returns both as source."""
        in_examples = [each for body, _ in examples for each in body]
        setup = cutout.setup_for(set().union(*map(list_names, in_examples)))
        every = [*cutout.code, *setup, *in_examples]
        names = names_for(every, cutout.symbol, self._linker.respelled, ["candidate", *HELPERS])
        in_tests = {**names, cutout.symbol: "candidate"}
        trials = []
        for body, example in examples:
            trial = Trial.of(named(body, in_tests), example.output)
            trials.append(trial.wrapped("raised_by(lambda: {})") if example.raises else trial)
        code = named(cutout.code, names)
        entry_point = names[cutout.symbol]
        return names, Bench(self._sandbox, code, entry_point, named(setup, in_tests)), trials

    def _examples(
        self, function: PublicFunction, cutout: Cutout
    ) -> Iterator[tuple[list[ast.stmt], DocstringExample]]:
        """Yields the linked examples that use the function: its module's doctests, then calls."""
        own = ast.get_docstring(function.definition)
        others = (each for each in self._surroundings.list_mentions(function) if each != own)
        found = [
            (each, function.module)
            for text in (own or "", *others)
            for each in _readable_examples(text)
        ]
        recorded = self._recorded.get(function.id, ())
        found += [(DocstringExample(f"{cutout.symbol}({arguments})"), "") for arguments in recorded]
        for example, module in found:
            with suppress(SyntaxError, *CANNOT_REWRITE):
                body = self._linker.linked_example(example.source, module)
                body = cutout.with_methods_as_functions(body)
                used = {name for each in body for name in list_names(each)}
                is_alone = not any(
                    name != cutout.symbol and plain_name(name) != name for name in used
                )
                if cutout.symbol in used and (
                    is_alone or not any(missing_packages(cutout.setup_for(used)))
                ):
                    yield body, example


def read_docstring(definition: Function) -> str:
    """Returns the docstring without its examples."""
    text, _ = without_examples(copy.deepcopy(definition))
    return text


@lru_cache(maxsize=4096)
def _readable_examples(docstring: str) -> list[DocstringExample]:
    try:
        return list(find_examples(docstring))
    except ValueError:
        return []
