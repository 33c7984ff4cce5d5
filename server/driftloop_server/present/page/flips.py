"""Finds the chains that pass in only one of two runs, and the step at which they part."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.run import RunRecord

MAX_FLIPS = 200  # for each candidate


@dataclass(frozen=True)
class ShownFlip:
    """A flip is a chain whose first or last written program passes in only one of two runs.

    Attributes:
        program: It says which of those flipped, and is "first" if both did.
        shared: The last step that the two chains have in common.
        sides: For the baseline and the candidate, the next step and the one that decides.
    """

    program: str
    is_lost: bool
    shared: messages.Step | None
    sides: Sequence[Sequence[messages.Step]]


def flipped_chains(baseline: RunRecord, candidate: RunRecord) -> list[tuple[ChainId, int]]:
    """Returns each chain that flipped, with the n of the program y_n. Those that broke lead."""
    found = []
    for key in baseline.chains.keys() & candidate.chains.keys():
        if key.route == Route.CYCLE:
            before, after = _passes(baseline, key), _passes(candidate, key)
            for n in (_first_written(key), len(before) - 1):
                if before[n] != after[n]:
                    found.append((after[n], key, n))
                    break
    return [(key, n) for _, key, n in sorted(found)]


def explain_flip(baseline: RunRecord, candidate: RunRecord, key: ChainId, n: int) -> ShownFlip:
    chains = [run.steps[key] for run in (baseline, candidate)]
    pairs = enumerate(zip(*chains, strict=False))
    parting = next((at for at, (one, other) in pairs if one.content != other.content), None)
    sides = []
    for run, steps in zip((baseline, candidate), chains, strict=True):
        deciding = _step_standing_for(_step_index(key, n), steps, run.chains[key])
        shown = {deciding} if parting is None else {parting, deciding}
        sides.append([steps[at] for at in sorted(shown)])
    shared = chains[0][parting - 1] if parting else None
    is_lost = _passes(baseline, key)[n]
    return ShownFlip("first" if n == _first_written(key) else "last", is_lost, shared, sides)


def _first_written(key: ChainId) -> int:
    """Returns the n of the model's first program. In a chain from code, y_0 is the reference."""
    return 1 if key.start == Modality.CODE else 0


def _step_index(key: ChainId, n: int) -> int:
    """Returns the index of the step that is y_n."""
    return 2 * n if key.start == Modality.CODE else 2 * n + 1


def _passes(run: RunRecord, key: ChainId) -> list[bool]:
    """Says whether each y_n passes. As in every comparison, nothing passes after a copy."""
    chain = run.chains[key]
    return [
        passed and not 0 < chain.first_copy <= _step_index(key, n)
        for n, passed in enumerate(chain.passed)
    ]


def _step_standing_for(
    index: int, steps: Sequence[messages.Step], chain: messages.ChainFinished
) -> int:
    """Returns the step that decides the outcome at `index`: it, its repeat, a copy or a failure."""
    if 0 < chain.first_copy <= index:
        return min(chain.first_copy, len(steps) - 1)
    while index >= len(steps) and chain.orbit.period:
        index -= 2 * chain.orbit.period
    return max(0, min(index, len(steps) - 1))
