"""Chooses a task's tests among the trials that were gathered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from driftloop_server.core.language import Masking
from driftloop_server.core.task import Task
from driftloop_server.languages import language_named
from driftloop_server.languages.python.clock import NUMPY_CLOCK
from driftloop_server.own_code import reasons
from driftloop_server.own_code.branches import BranchPath, without_ties
from driftloop_server.own_code.reasons import SkippedError
from driftloop_server.own_code.trials import Bench, Trial

_TESTS = 50
_DOCTESTS = 25
_RAISING = 15
_REPEATING = 8
_TIES = 2


def able_to_judge(bench: Bench, task: Task, pool: Sequence[Trial]) -> list[Trial]:
    """Keeps the trials that need the function, and that it passes again with its names masked."""
    # numpy reads the clock where it cannot be hidden.
    code = bench.code + bench.scaffold + bench.setup
    pool = [] if NUMPY_CLOCK.search(code) else [t for t in pool if not NUMPY_CLOCK.search(t.call)]
    if not pool:
        raise SkippedError(reasons.READS_THE_CLOCK)
    absent = replace(bench, code=f"def {bench.entry_point}(*_, **__): raise SystemExit")
    needless = {each.call for each in absent.passing(pool)}
    pool = [each for each in pool if each.call not in needless]
    if not pool:
        raise SkippedError(reasons.NOT_REACHED)
    # In the opposite order, so that a value which depends on earlier calls changes.
    backwards = _without_chance(bench, pool)[::-1]
    again = bench.passing(backwards)[::-1]
    if len(again) < len(pool) / 2:
        raise SkippedError(reasons.NOT_REPEATABLE)
    tests = tuple(each.test() for each in again)
    masked = language_named(task.language).mask_task(replace(task, tests=tests), Masking.FUNCTIONS)
    kept = replace(bench, code=masked.code, entry_point=masked.signature.name).passing(again)
    if not kept:
        raise SkippedError(reasons.NEEDS_ITS_NAME)
    return kept


def _without_chance(bench: Bench, pool: list[Trial]) -> list[Trial]:
    """Drops the trials that draw from `random`, since a repeat may agree by luck."""
    if "random" not in bench.code + bench.scaffold + bench.setup:
        return pool
    state = Trial("import random\nhash(random.getstate())")
    results = bench.run(each for trial in pool for each in (state, trial, state))
    pairs = zip(pool, results[::3], results[2::3], strict=True)
    return [trial for trial, before, after in pairs if str(before.value) == str(after.value)]


def balanced(pool: Sequence[Trial], paths: Sequence[BranchPath]) -> list[Trial]:
    """Picks tests so that each outcome, each branch and each path gets a fair share.

    The mutants have no part in this, or their score would flatter the tests.
    """
    outcomes = [trial.outcome for trial in pool]
    branches = list(map(without_ties, paths))
    taken_outright = {branch for path in paths if path == without_ties(path) for branch in path}
    chosen: set[int] = set()
    repeating: set[int] = set()
    counts = Counter[object]()

    def choose(at: int) -> None:
        chosen.add(at)
        counts.update([outcomes[at], paths[at], *branches[at]])
        if pool[at].repeats_an_argument:
            repeating.add(at)

    def is_surplus(at: int) -> bool:
        """Says whether the trial has equal arguments or a tie, and enough such are chosen."""
        if pool[at].repeats_an_argument and len(repeating) >= _REPEATING:
            return True
        is_a_tie = paths[at] != branches[at] and branches[at] <= taken_outright
        return is_a_tie and counts[paths[at]] >= _TIES

    def by_outcome(at: int) -> tuple[int, ...]:
        return is_surplus(at), counts[outcomes[at]], counts[paths[at]]

    def by_branch(at: int) -> tuple[int, ...]:
        rarest = min((counts[each] for each in branches[at]), default=counts[paths[at]])
        return is_surplus(at), rarest, counts[outcomes[at]], counts[paths[at]]

    def by_path(at: int) -> tuple[int, ...]:
        return is_surplus(at), counts[paths[at]], counts[outcomes[at]]

    for at, trial in enumerate(pool):
        is_a_doctest = isinstance(trial.expected, str) and len(chosen) < _DOCTESTS
        has_a_new_branch = not all(counts[each] for each in branches[at])
        if len(chosen) < _TESTS and (is_a_doctest or has_a_new_branch):
            choose(at)
    for rank in cycle([by_outcome, by_branch, by_path]):
        may_raise = sum(pool[at].raises for at in chosen) < _RAISING
        left = [at for at, t in enumerate(pool) if at not in chosen and (may_raise or not t.raises)]
        if not left or len(chosen) == _TESTS:
            break
        choose(min(left, key=rank))
    return [pool[at] for at in sorted(chosen)]
