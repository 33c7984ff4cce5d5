"""Gathers the tests that a function could have, and chooses among them."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftloop_sandbox import Status
from driftloop_server.core.language import Masking
from driftloop_server.core.task import Task
from driftloop_server.languages import language_named
from driftloop_server.languages.python.syntax import (
    Function,
)
from driftloop_server.own_code import reasons
from driftloop_server.own_code.branches import TAKEN, noting_branches
from driftloop_server.own_code.functions import (
    SkippedError,
)
from driftloop_server.own_code.growing import grown
from driftloop_server.own_code.trials import Bench, Trial, went_well

_GROWN, _TESTS, _RAISING = 160, 50, 5


def pool_of(
    bench: Bench, seeds: Sequence[Trial], definitions: Sequence[Function], text: str, seed: int
) -> tuple[list[Trial], list[str]]:
    """Returns the examples and the grown tests on which the reference works, with its values."""
    seeds = list({each.source: each for each in reversed(seeds)}.values())[::-1]
    tried = bench.answered(bench.observable(seeds))
    notes = [
        f"a doctest is left out, as it {result.detail}"
        for t, result in tried
        if result.status is Status.WRONG_VALUE and "random" not in t.source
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


def able_to_judge(bench: Bench, task: Task, pool: Sequence[Trial]) -> list[Trial]:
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
    kept = replace(bench, code=masked.code, entry_point=masked.signature.name).passing(again)
    if not kept:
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


def chosen_from(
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
