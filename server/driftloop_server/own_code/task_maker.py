"""Makes one task from one function: its text, its tests, and how strong those are."""

import ast
import copy
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from driftloop_sandbox import Sandbox, Status
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Masking, UnfitTaskError
from driftloop_server.core.task import Task, TestStrength
from driftloop_server.languages import language_named
from driftloop_server.languages.python.doctests import without_examples
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    Function,
    find_function,
    names_in,
    parse,
)
from driftloop_server.own_code import reasons
from driftloop_server.own_code.branches import TAKEN, noting_branches
from driftloop_server.own_code.examples import Example, examples_in
from driftloop_server.own_code.functions import (
    Cutout,
    PublicFunction,
    SkippedError,
    missing_packages,
)
from driftloop_server.own_code.growing import grown
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.mutants import mutants_of
from driftloop_server.own_code.naming import named, names_for, plain_name
from driftloop_server.own_code.trials import HELPERS, Bench, Trial, went_well
from driftloop_server.tasks.validation import validate_task

_GROWN, _TESTS, _RAISING, _MUTANTS = 160, 50, 5, 25
_FEWEST_TESTS, _LEAST_SCORE, _LEAST_COVERAGE = 5, 0.7, 0.5
_CLOCK = re.compile(r"\b(now|utcnow|today|time|monotonic|perf_counter)\(\)")


@dataclass(frozen=True)
class Made:
    """This is a task, with what its author should know, such as a doctest that is wrong."""

    task: Task
    notes: Sequence[str]


class TaskMaker:
    def __init__(self, linker: Linker, sandbox: Sandbox, seed: int) -> None:
        self._linker, self._sandbox, self._seed = linker, sandbox, seed
        is_future = [getattr(each, "module", "") == "__future__" for each in linker.statements]
        self._whole = Module(
            s for s, skip in zip(linker.statements, is_future, strict=True) if not skip
        )
        # Hints may name what is imported only for a type checker.
        self._futures = parse("from __future__ import annotations").body * any(is_future)

    def make(self, function: PublicFunction, recorded: Sequence[str]) -> Made:
        """`recorded` has the arguments of the calls that tests made. It may raise SkippedError."""
        try:
            return self._make(function, recorded)
        except (BadRequestError, UnfitTaskError) as error:
            raise SkippedError(str(error)) from None
        except (SyntaxError, RecursionError):
            raise SkippedError(TOO_INTRICATE) from None

    def _make(self, function: PublicFunction, recorded: Sequence[str]) -> Made:
        text, _ = without_examples(copy.deepcopy(function.definition))
        if function.obstacle or not text:
            raise SkippedError(function.obstacle or reasons.NO_DOCSTRING)
        cutout = Cutout(function, self._whole, self._futures)
        if missing := sorted(set(missing_packages(cutout.code))):
            raise SkippedError(reasons.needs(missing))
        examples = list(self._examples(function, cutout, recorded))
        setup = cutout.setup_for(
            {name for body, _ in examples for each in body for name in names_in(each)}
        )
        every = [*cutout.code, *setup, *(each for body, _ in examples for each in body)]
        names = names_for(every, cutout.symbol, self._linker.respelled, ["candidate", *HELPERS])
        in_tests = {**names, cutout.symbol: "candidate"}
        bench = Bench(
            self._sandbox, named(cutout.code, names), names[cutout.symbol], named(setup, in_tests)
        )
        seeds = [Trial.of(named(body, in_tests), each.output) for body, each in examples]
        seeds = [
            t.wrapped("raised_by(lambda: {})") if each.raises else t
            for t, (_, each) in zip(seeds, examples, strict=True)
        ]
        measured, seed = (
            [names[each.name] for each in cutout.measured],
            zlib.crc32(f"{self._seed} {function.id}".encode()),
        )
        definitions = [
            each for name in measured if (each := find_function(parse(bench.code), name))
        ]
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
        pool, notes = _pool(bench, seeds, definitions, text, seed)
        trials, coverage = _chosen(bench, _able_to_judge(bench, task, pool), measured)
        mutants = mutants_of(bench.code, measured, _MUTANTS, seed)
        score = sum(not replace(bench, code=each).passes(trials) for each in mutants) / max(
            1, len(mutants)
        )
        is_weak = len(trials) < _FEWEST_TESTS or score < _LEAST_SCORE or coverage < _LEAST_COVERAGE
        used = [source for name, source in HELPERS.items() if any(name in t.source for t in trials)]
        task = replace(
            task,
            tests=tuple(each.test(with_output=not _CLOCK.search(bench.code)) for each in trials),
            input_setup="\n".join([bench.setup, *used]).strip(),
            test_strength=TestStrength(round(coverage, 3), round(score, 3), len(mutants), is_weak),
        )
        validate_task(task)
        return Made(task, notes)

    def _examples(
        self, function: PublicFunction, cutout: Cutout, recorded: Sequence[str]
    ) -> Iterator[tuple[list[ast.stmt], Example]]:
        """Yields the linked examples that use the function: its module's doctests, then calls."""
        name, own = plain_name(function.definition.name), ast.get_docstring(function.definition)
        others = (
            each
            for each in self._linker.docstrings[function.module]
            if name in each and each != own
        )
        found = [
            (each, function.module) for text in (own or "", *others) for each in _examples_in(text)
        ]
        found += [(Example(f"{cutout.symbol}({arguments})"), "") for arguments in recorded]
        for example, module in found:
            with suppress(SyntaxError, *CANNOT_REWRITE):
                body = self._linker.linked_example(example.source, module)
                body = cutout.with_methods_as_functions(body)
                used = {name for each in body for name in names_in(each)}
                is_alone = not any(
                    name != cutout.symbol and plain_name(name) != name for name in used
                )
                if cutout.symbol in used and (
                    is_alone or not any(missing_packages(cutout.setup_for(used)))
                ):
                    yield body, example


@cache
def _examples_in(docstring: str) -> list[Example]:
    try:
        return list(examples_in(docstring))
    except ValueError:
        return []


def _pool(
    bench: Bench, seeds: Sequence[Trial], definitions: Sequence[Function], text: str, seed: int
) -> tuple[list[Trial], list[str]]:
    """Returns the examples and the grown tests on which the reference works, with its values."""
    seeds = list({each.source: each for each in reversed(seeds)}.values())[::-1]
    tried = bench.answered(bench.observable(seeds))
    notes = [
        f"a doctest is left out, as it {result.detail}"
        for t, result in tried
        if result.status is Status.WRONG_VALUE and isinstance(t.expected, str)
    ]
    sound = [trial for trial, result in tried if went_well(result)]
    templates = [each.source for each in sound if "raised_by" not in each.source]
    templates = templates or [re.sub(r"raised_by\(lambda: (.*)\)$", r"\1", t.source) for t in sound]
    sources = grown(definitions[0], definitions, text, templates, _GROWN, seed)
    known = {trial.source for trial, _ in tried}
    more = list({t.source: t for t in map(Trial.of, sources) if t.source not in known}.values())
    tried += bench.answered(more if templates else bench.observable(more))
    # An error that the function raises itself is meant. Any other shows an input of the wrong kind.
    meant = tuple(_errors_raised_in(definitions))
    refused = [
        t
        for t, result in tried
        if result.status is Status.EXCEPTION and result.detail.startswith(meant)
    ]
    pool = [trial for trial, result in tried if went_well(result)]
    if not any("raised_by" not in each.source for each in pool):
        raise SkippedError(reasons.without_tests([result for _, result in tried]))
    pool += [
        t
        for t, result in bench.answered([each.wrapped("raised_by(lambda: {})") for each in refused])
        if went_well(result)
    ]
    return pool, notes


def _errors_raised_in(definitions: Sequence[Function]) -> Iterator[str]:
    for node in (node for each in definitions for node in ast.walk(each)):
        if isinstance(node, ast.Raise) and node.exc:
            yield ast.unparse(getattr(node.exc, "func", node.exc)).rpartition(".")[2]


def _able_to_judge(bench: Bench, task: Task, pool: Sequence[Trial]) -> list[Trial]:
    """Keeps the trials that need the function, and that it passes again with its names masked."""
    absent = replace(
        bench, code=f"{bench.code}\ndef {bench.entry_point}(*_, **__): raise SystemExit"
    )
    needless = absent.passing(pool)
    pool = [each for each in pool if each not in needless]
    again = bench.passing(_without_chance(bench, pool)[::-1])[::-1]
    if len(again) < len(pool) / 2:
        raise SkippedError(reasons.NOT_REPEATABLE)
    tests = tuple(each.test(with_output=False) for each in again)
    masked = language_named(task.language).mask_task(replace(task, tests=tests), Masking.FUNCTIONS)
    if not (
        kept := replace(bench, code=masked.code, entry_point=masked.signature.name).passing(again)
    ):
        raise SkippedError(reasons.NEEDS_ITS_NAME if again else reasons.NO_INPUTS)
    return kept


def _without_chance(bench: Bench, pool: list[Trial]) -> list[Trial]:
    """Drops the trials that draw from `random`, since a repeat may agree by luck."""
    if "random" not in bench.code:
        return pool
    state = Trial("import random\nhash(random.getstate())")
    results = bench.run(each for trial in pool for each in (state, trial, state))
    pairs = zip(pool, results[::3], results[2::3], strict=True)
    return [trial for trial, before, after in pairs if str(before.value) == str(after.value)]


def _chosen(
    bench: Bench, pool: Sequence[Trial], measured: Sequence[str]
) -> tuple[list[Trial], float]:
    """Picks tests for new branches, new paths and new values, and returns their branch coverage.

    The mutants have no part in this, or their score would flatter the tests.
    """
    code, branches = noting_branches(bench.code, measured)
    results = replace(bench, code=code).run(
        each for trial in pool for each in (trial, Trial(TAKEN))
    )
    paths = [frozenset(result.value.data if result.value else ()) for result in results[1::2]]
    chosen, covered, values = dict[int, None](), set[object](), set[str]()

    def is_new_value(at: int) -> bool:
        return str(pool[at].expected) not in values

    for wanted in (
        lambda at: isinstance(pool[at].expected, str) or not paths[at] <= covered,
        lambda at: paths[at] not in map(paths.__getitem__, chosen),
        lambda at: is_new_value(at) and "raised_by" not in pool[at].source,
        lambda at: (
            "raised_by" not in pool[at].source
            or sum("raised_by" in pool[n].source for n in chosen) < _RAISING
        ),
    ):
        for at in range(len(pool)):
            if len(chosen) < _TESTS and at not in chosen and wanted(at):  # type: ignore[no-untyped-call]
                chosen[at] = None
                covered.update(paths[at])
                values.add(str(pool[at].expected))
    trials = [pool[at] for at in sorted(chosen)]
    if not bench.passes(trials):
        raise SkippedError(reasons.NOT_REPEATABLE)
    return trials, len(covered) / branches if branches else 1.0
