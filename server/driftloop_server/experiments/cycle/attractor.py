"""Measures where chains end: whether both starts end alike, and which original they lie nearer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from driftloop_sandbox import Status
from driftloop_server.core.language import MaskedTask
from driftloop_server.core.protocols import Vector
from driftloop_server.execution.prepared_tests import Execution, PreparedTests
from driftloop_server.experiments.cycle.scoring import End, Scorers
from driftloop_server.experiments.cycle.similarity import code_similarity, text_similarity
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.stats.estimate import Estimate, joint_estimate

_UNRELATED_SECONDS = 0.1  # a program may well loop on inputs that were not made for it
_HIGHEST_FLOOR = 0.75  # above it, the scale hardly tells an unrelated task from the original
_EXTREMES = [[text, 0, code, 0] for text in (0, 1) for code in (0, 1)]


@dataclass(frozen=True)
class EndState:
    """An end state describes one task's chains at the last cycle, averaged over repeats.

    `positions` has, for each start, the text's similarity and floor, then the code's.
    """

    same_behaviour: float | None
    positions: Mapping[Modality, Vector] = field(default_factory=dict)


@dataclass(frozen=True)
class Attractor:
    text_nearness: Estimate
    code_nearness: Estimate
    text_floor: float
    code_floor: float
    nearer: Modality | None


async def measure_end_state(
    ends: Mapping[ChainId, End],
    masked: MaskedTask,
    tests: PreparedTests,
    unrelated_task: MaskedTask,
    scorers: Scorers,
) -> EndState:
    """Measures where one task's chains ended. The floors come from `unrelated_task`."""
    ends_alike = [
        _behave_alike(end.program, other.program, masked.task.tolerance)
        for chain, end in ends.items()
        if chain.start is Modality.TEXT
        and (other := ends.get(replace(chain, start=Modality.CODE))) is not None
    ]
    end_state = EndState(float(np.mean(ends_alike)) if ends_alike else None)
    if unrelated_task.task.id == masked.task.id or not unrelated_task.code:
        return end_state

    original, unrelated = [await scorers.encoder.embed(s.text) for s in (masked, unrelated_task)]
    short_tests = replace(
        tests, cases=[replace(c, cpu_seconds=_UNRELATED_SECONDS) for c in tests.cases]
    )
    floor = _share_passed(
        await short_tests.run(unrelated_task.program(unrelated_task.code), scorers.sandbox)
    )

    last = {end.text: await scorers.encoder.embed(end.text) for end in ends.values() if end.text}

    def position(end: End) -> list[float]:
        texts = [
            text_similarity(last[end.text], v) if end.text else 0.0 for v in (original, unrelated)
        ]
        return [*texts, _share_passed(end.program), floor]

    positions = {
        start: np.mean([position(ends[chain]) for chain in ends if chain.start is start], axis=0)
        for start in {chain.start for chain in ends}
    }
    return replace(end_state, positions=positions)


def estimate_attractor(end_states: Sequence[EndState], start: Modality) -> Attractor | None:
    """Returns where one start's chains end. Its text and code differ in depth, so neither wins."""
    rows = [end_state.positions[start] for end_state in end_states if start in end_state.positions]
    return replace(found, nearer=None) if (found := _attractor(rows)) else None


def attractor_at_equal_depth(end_states: Sequence[EndState]) -> Attractor | None:
    """Sets the last text from text against the last program from code.

    Each is then the same number of steps from its original.
    """
    positions = [each.positions for each in end_states if len(each.positions) == len(Modality)]
    return _attractor([np.r_[p[Modality.TEXT][:2], p[Modality.CODE][2:]] for p in positions])


def _attractor(rows: Sequence[Vector]) -> Attractor | None:
    if not rows:
        return None
    text = joint_estimate(rows, _EXTREMES, lambda *means: _rescaled(*means[:2]))
    code = joint_estimate(rows, _EXTREMES, lambda *means: _rescaled(*means[2:]))
    lead = joint_estimate(rows, _EXTREMES, lambda *m: _rescaled(*m[:2]) - _rescaled(*m[2:]))
    if not (text and code and lead):
        return None
    nearer = Modality.TEXT if lead.low > 0 else Modality.CODE if lead.high < 0 else None
    _, text_floor, _, code_floor = np.sort(rows, axis=0).mean(axis=0)
    is_one_scale = max(text_floor, code_floor) <= _HIGHEST_FLOOR
    return Attractor(
        text, code, float(text_floor), float(code_floor), nearer if is_one_scale else None
    )


def _rescaled(similarity: Vector, floor: Vector) -> Vector:
    return (similarity - floor) / (1 - floor)


def _behave_alike(first: Execution | None, second: Execution | None, tolerance: float) -> bool:
    return bool(first and second and code_similarity(first.results, second.results, tolerance) == 1)


def _share_passed(execution: Execution | None) -> float:
    """Returns the share of tests passed, which is the program's similarity to the reference."""
    if execution is None:
        return 0.0
    return float(np.mean([result.status is Status.PASSED for result in execution.results]))
