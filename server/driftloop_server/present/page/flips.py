"""Finds the chains that pass in only one of two runs, and the step at which they part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from driftloop import messages
from driftloop_server.present.page.chains import copy_in
from driftloop_server.present.results.survival import is_lost_to_a_copy
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.run import RunRecord

MAX_FLIPS = 200  # for each candidate


class ShownStep(NamedTuple):
    step: messages.Step
    has_failed: bool
    is_copy: bool


@dataclass(frozen=True)
class ShownFlip:
    """A flip is a chain in which a written program counts as passing in only one of two runs.

    Attributes:
        change: It says in words what the candidate does differently.
        is_copy: The run that lost the chain lost it to a copy, and not to a failing program.
        shared: The last step that the two chains have in common.
        sides: For the baseline and the candidate, the next step and the one that decides.
    """

    change: str
    is_lost: bool
    is_copy: bool
    shared: messages.Step | None
    sides: Sequence[Sequence[ShownStep]]


def flipped_chains(baseline: RunRecord, candidate: RunRecord) -> list[tuple[ChainId, int]]:
    """Returns each chain that flipped, with the n of the program y_n. Those that broke lead.

    That is its first written program, or else its last, or else one that decides its survival.
    """
    found = []
    for key in {key.whole for key in baseline.chains if key.route.is_a_cycle}:
        if _own_key(candidate, key) in candidate.chains:
            before, after = _passes(baseline, key), _passes(candidate, key)
            between = range(len(before)) if all(before) != all(after) else ()
            is_whole = key in baseline.chains and key in candidate.chains
            last = [len(before) - 1] if is_whole else []  # others may end sooner
            for n in (_first_written(key), *last, *between):
                if before[n] != after[n]:
                    found.append((after[n], key, n))
                    break
    return [(key, n) for _, key, n in sorted(found)]


def explain_flip(baseline: RunRecord, candidate: RunRecord, key: ChainId, n: int) -> ShownFlip:
    chains = [run.steps[_own_key(run, key)] for run in (baseline, candidate)]
    pairs = enumerate(zip(*chains, strict=False))
    parting = next((at for at, (one, other) in pairs if one.content != other.content), None)
    is_lost = _passes(baseline, key)[n]
    loser = candidate if is_lost else baseline
    lost = _own_key(loser, key)
    is_copy = _follows_a_copy(loser, lost, n) and (
        loser.chains[lost].passed[n] or is_lost_to_a_copy(loser, lost)
    )
    sides = []
    for run, steps in zip((baseline, candidate), chains, strict=True):
        has_copied, has_failed = run is loser and is_copy, run is loser and not is_copy
        deciding = _step_standing_for(_step_index(key, n), steps, run.chains[_own_key(run, key)])
        if has_copied:
            deciding = copy_in(run, lost).index
        shown = sorted({deciding} if parting is None else {parting, deciding})
        sides.append(
            [
                ShownStep(steps[at], has_failed and at == deciding, has_copied and at == deciding)
                for at in shown
            ]
        )
    if is_copy:
        change = f"a description {'now' if is_lost else 'no longer'} copies the code"
    else:
        change = f"{_name_program(loser, key, n)} now {'fails' if is_lost else 'passes'}"
    return ShownFlip(change, is_lost, is_copy, chains[0][parting - 1] if parting else None, sides)


def _own_key(run: RunRecord, key: ChainId) -> ChainId:
    """Returns the id under which a run has a cycle, which it may have ended at a failure."""
    return key if key in run.chains else replace(key, route=Route.UNTIL_FAILURE)


def _name_program(run: RunRecord, key: ChainId, n: int) -> str:
    if n == _first_written(key):
        return "the first program"
    return "the last program" if n == run.started.cycles else f"the program of cycle {n}"


def _first_written(key: ChainId) -> int:
    """Returns the n of the model's first program. In a chain from code, y_0 is the reference."""
    return 1 if key.start == Modality.CODE else 0


def _step_index(key: ChainId, n: int) -> int:
    """Returns the index of the step that is y_n."""
    return 2 * n if key.start == Modality.CODE else 2 * n + 1


def _passes(run: RunRecord, key: ChainId) -> list[bool]:
    """Says whether each y_n passes. As in every comparison, nothing passes after a copy."""
    key = _own_key(run, key)
    passed = run.chains[key].passed
    found = [each and not _follows_a_copy(run, key, n) for n, each in enumerate(passed)]
    return found + [False] * (run.started.cycles + 1 - len(found))


def _follows_a_copy(run: RunRecord, key: ChainId, n: int) -> bool:
    return 0 < run.chains[key].first_copy <= _step_index(key, n)


def _step_standing_for(
    index: int, steps: Sequence[messages.Step], chain: messages.ChainFinished
) -> int:
    """Returns the step that decides the outcome at `index`: it, its repeat or a failure."""
    while index >= len(steps) and chain.orbit.period:
        index -= 2 * chain.orbit.period
    return max(0, min(index, len(steps) - 1))
