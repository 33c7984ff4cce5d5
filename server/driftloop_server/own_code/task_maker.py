"""Makes one task from one function: its text, its tests, and how strong those are."""

import ast
import builtins
import copy
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from driftloop_sandbox import Sandbox
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import UnfitTaskError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.languages.python.doctests import without_examples
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import (
    TOO_INTRICATE,
    Function,
    list_functions,
    list_names,
    list_words,
    parse,
    remove_docstrings,
)
from driftloop_server.own_code import reasons
from driftloop_server.own_code.borrowing import Arguments, shown_arguments, suggested_arguments
from driftloop_server.own_code.branches import Tracer
from driftloop_server.own_code.codebase import Codebase
from driftloop_server.own_code.cutout import WITH_ITS_NEEDS, Cutout
from driftloop_server.own_code.examples import DocstringExample
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.gathering import Gathering
from driftloop_server.own_code.helpers import HELPER_NAMES
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.loading import can_load, find_unloadable_call, load_alike
from driftloop_server.own_code.naming import list_symbols, named, names_for, plain_name, with_names
from driftloop_server.own_code.outline import Outline
from driftloop_server.own_code.reasons import SkippedError
from driftloop_server.own_code.recording import Recorded
from driftloop_server.own_code.seeds import Seeds
from driftloop_server.own_code.selection import able_to_judge, balanced
from driftloop_server.own_code.stand_ins import list_missing_packages, with_stand_ins
from driftloop_server.own_code.state import count_outside_reads, with_state_chosen
from driftloop_server.own_code.strength import measure_strength
from driftloop_server.own_code.surroundings import Surroundings
from driftloop_server.own_code.trials import Bench, Trial
from driftloop_server.tasks.validation import validate_task


@dataclass(frozen=True)
class Made:
    """This is a task, with what its author should know, such as a doctest that is wrong."""

    task: Task
    notes: Sequence[str]


class _Draft(NamedTuple):
    bench: Bench
    outline: str
    seeds: list[Trial]


class TaskMaker:
    def __init__(self, linker: Linker, sandbox: Sandbox, recorded: Recorded, seed: int) -> None:
        self._linker = linker
        self._sandbox = sandbox
        self._recorded = recorded
        self._seed = seed
        self._outside_reads = count_outside_reads(linker.statements)
        self._codebase = Codebase(linker.statements)
        self._surroundings = Surroundings(linker.docstrings, recorded)
        self._seeds = Seeds(linker, recorded, self._surroundings, seed)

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
        if function.obstacle:
            raise SkippedError(function.obstacle)
        text = "\n\n".join(filter(None, [read_docstring(function.definition), description]))
        alone = self._least_cutout(function)
        together = Cutout(function, self._codebase)
        if (
            len(alone.code) == len(together.code)
            or self._codebase.is_too_large(together.code)
            or list_missing_packages(together.code)
        ):
            return self._make_from(alone, function, text)
        # A decorator may consult the other functions that it was applied to. Only a run shows that.
        try:
            made = self._make_from(alone, function, text)
        except SkippedError:
            return self._make_from(together, function, text)
        if not self._passes(together, function, made.task):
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

    def _passes(self, cutout: Cutout, function: PublicFunction, task: Task) -> bool:
        """Says whether the cutout gives the values that the task's reference does."""
        reference = bench_for(task, self._sandbox)
        bench = replace(self._draft(cutout, function, []).bench, setup=task.input_setup)
        asked = [Trial(test.expression or f"candidate({test.input})") for test in task.tests]
        return bench.passes([trial for trial, _ in reference.answered(asked)])

    def _make_from(self, cutout: Cutout, function: PublicFunction, text: str) -> Made:
        if not (call := find_unloadable_call(self._sandbox, cutout.runnable_code)):
            return self._grow_task(cutout, function, text)
        made = self._grow_task(cutout.without(call), function, text)
        shown = plain_name(ast.unparse(call))[:80]
        note = f"it is measured without {shown}, which fails in the sandbox"
        return replace(made, notes=[*made.notes, note])

    def _grow_task(self, cutout: Cutout, function: PublicFunction, text: str) -> Made:
        if missing := list_missing_packages(cutout.own_imports):
            raise SkippedError(reasons.needs(missing))
        seed = zlib.crc32(f"{self._seed} {function.id}".encode())
        examples = self._list_runnable(self._seeds.find(function, seed), cutout)
        bench, outline, seeds = self._draft(cutout, function, examples)
        require_within(
            "program_bytes", len(f"{bench.scaffold}{bench.code}".encode()), WITH_ITS_NEEDS
        )
        bench = with_state_chosen(bench, seeds, self._outside_reads)
        definitions = list_functions(parse(bench.code))[::-1]
        task = Task(
            id=function.id,
            text=text,
            code=bench.code,
            entry_point=bench.entry_point,
            tests=(),
            context=outline,
            input_setup=bench.setup,
            defined_at=function.defined_at,
            scaffold=bench.scaffold,
            marks=function.marks,
        )
        tracer = Tracer(bench, {each.name for each in definitions})
        errors = (call.raised for call in self._recorded.get(function.id, ()) if call.raised)
        gathering = Gathering(bench, tracer, definitions, text, seed, errors)
        pool = gathering.pool(seeds, lambda: self._borrowed(function, text, bench, seed))
        pool = able_to_judge(bench, task, pool)
        trials = balanced(pool, tracer.paths(pool))
        if not bench.passes(trials):
            raise SkippedError(reasons.NOT_REPEATABLE)
        strength, weaknesses = measure_strength(bench, tracer, trials, definitions, seed)
        task = replace(
            task,
            tests=tuple(each.test() for each in trials),
            input_setup=bench.write_setup(trials),
            test_strength=strength,
        )
        validate_task(task)
        return Made(task, [*gathering.notes, *weaknesses])

    def _list_runnable(
        self, examples: Sequence[DocstringExample], cutout: Cutout
    ) -> list[DocstringExample]:
        """Leaves out those that need code which cannot load, since all share one setup."""
        symbols = [list_symbols(example.source) for example in examples]
        every = set().union(*symbols)
        setup = cutout.setup_for(every) if every else []
        if not setup or can_load(self._sandbox, [*cutout.runnable_code, *with_stand_ins(setup)]):
            return list(examples)
        broken = {
            symbol
            for symbol in every
            if (own := cutout.setup_for([symbol]))
            if not can_load(self._sandbox, [*cutout.runnable_code, *with_stand_ins(own)])
        }
        runnable = [each for each, used in zip(examples, symbols, strict=True) if not used & broken]
        return runnable or list(examples)

    def _borrowed(
        self, function: PublicFunction, text: str, bench: Bench, seed: int
    ) -> list[Arguments]:
        """Returns values that might be inputs, with the likeliest first."""
        around = self._surroundings
        code = bench.code if function.owner else f"{bench.scaffold}\n{bench.code}"
        return [
            *shown_arguments(
                [text, *around.list_docstrings(function)], around.list_calls(function)
            ),
            *suggested_arguments(code, seed),
            *shown_arguments(around.list_docstrings_elsewhere(function), []),
        ]

    def _draft(
        self, cutout: Cutout, function: PublicFunction, examples: Sequence[DocstringExample]
    ) -> _Draft:
        """Names the symbols of the code and its examples together, and returns both as source."""
        sources = "\n".join(example.source for example in examples)
        symbols = list_symbols(sources)
        setup = cutout.setup_for(symbols) if symbols else []
        used = {plain_name(name) for each in cutout.measured for name in list_names(each)}
        # A program that does not see a name must not find a built-in hidden behind it.
        defined = {plain_name(getattr(each, "name", "")) for each in cutout.code}
        hiding = (defined & vars(builtins).keys()) - used - {plain_name(function.root)}
        reserved = {"candidate", *HELPER_NAMES, *hiding}
        respelled, tests = self._linker.respelled, parse(sources).body
        names = names_for([*cutout.code, *setup], function.root, respelled, reserved, tests)
        in_tests = names if function.owner else {**names, function.root: "candidate"}

        code = parse(named(cutout.measured[::-1], names))
        functions = list_functions(code)[::-1]
        name = functions[0].name
        if function.owner and name in list_names(code):  # there it means a global, such as `max`
            functions[0].name += "_"
        scaffold = parse(source := named(cutout.scaffold, names))
        owner = with_names(function.owner, names)
        outline = Outline(scaffold.body, functions, name, owner).write(function.kind)
        if "__doc__" not in list_words(source):
            remove_docstrings(scaffold)
        bench = Bench(
            self._sandbox,
            ast.unparse(code),
            functions[0].name,
            named(with_stand_ins(setup), in_tests),
            ast.unparse(scaffold),
            is_a_method=function.kind.takes_an_instance,
        )
        seeds = []
        for example in examples:
            trial = Trial.of(example.source, example.output)
            trial = replace(trial, call=with_names(trial.call, in_tests))
            seeds.append(trial.expecting_an_error() if example.raises else trial)
        return _Draft(bench, outline, seeds)


def bench_for(task: Task, sandbox: Sandbox) -> Bench:
    return Bench(sandbox, task.code, task.entry_point, task.input_setup, task.scaffold)


def read_docstring(definition: Function) -> str:
    """Returns the docstring without its examples."""
    text, _ = without_examples(copy.deepcopy(definition))
    return text
