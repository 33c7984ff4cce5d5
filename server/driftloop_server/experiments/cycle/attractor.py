"""Measures where chains end: whether both starts end alike, and which keeps more facets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from driftloop_sandbox import Status
from driftloop_server.core.language import MaskedTask
from driftloop_server.core.protocols import Vector
from driftloop_server.core.task import Task
from driftloop_server.execution.prepared_tests import Execution, PreparedTests
from driftloop_server.experiments.cycle.scoring import End, Scorers
from driftloop_server.experiments.cycle.similarity import code_similarity, text_similarity
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.stats.estimate import Estimate, estimate, joint_estimate
from driftloop_server.stats.shared_operations import Operations

_UNRELATED_SECONDS = 0.1  # a program may well loop on inputs that were not made for it
_EXTREMES = [[text, 0, code, 0] for text in (0, 1) for code in (0, 1)]


@dataclass(frozen=True)
class EndState:
    """An end state describes one task's chains at the last cycle, averaged over repeats.

    `positions` has, for each start, the text's similarity and floor, then the code's.
    `facets_kept` has the shares that the last programs from text and from code keep, or NaN if the
    model did not solve the task from its own text.
    """

    same_behaviour: float | None
    positions: Mapping[Modality, Vector] = field(default_factory=dict)
    facets_kept: tuple[float, float] = math.nan, math.nan


@dataclass(frozen=True)
class Attractor:
    text_nearness: Estimate
    code_nearness: Estimate
    text_floor: float
    code_floor: float
    nearer: Modality | None = None
    facets_from_text: Estimate | None = None
    facets_from_code: Estimate | None = None
    facet_lead: Estimate | None = None


async def measure_end_state(
    ends: Mapping[ChainId, End],
    masked: MaskedTask,
    tests: PreparedTests,
    unrelated_task: MaskedTask,
    scorers: Scorers,
) -> EndState:
    """Measures where one task's chains ended. The floors come from `unrelated_task`."""
    pairs = [
        (end, other)
        for chain, end in ends.items()
        if chain.start is Modality.TEXT
        and (other := ends.get(replace(chain, start=Modality.CODE))) is not None
    ]
    task = masked.task
    ends_alike = [_behave_alike(end.program, other.program, task.tolerance) for end, other in pairs]
    end_state = EndState(float(np.mean(ends_alike)) if ends_alike else None)
    if solved := [pair for pair in pairs if pair[0].has_passed_first]:
        kept = [[_share_of_facets(end.program, task) for end in pair] for pair in solved]
        from_text, from_code = np.mean(kept, axis=0)
        end_state = replace(end_state, facets_kept=(from_text, from_code))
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
    return _attractor(rows)


def attractor_at_equal_depth(
    end_states: Sequence[EndState], operations: Operations
) -> Attractor | None:
    """Sets the last text from text against the last program from code.

    Each is then the same number of steps from its original. They are compared on facets, for which
    the text is judged by the program that the model wrote from it.
    """
    positions = [each.positions for each in end_states if len(each.positions) == len(Modality)]
    found = _attractor([np.r_[p[Modality.TEXT][:2], p[Modality.CODE][2:]] for p in positions])
    kept = np.array([each.facets_kept for each in end_states])
    if found is None or np.isnan(kept).all():
        return found
    from_text, from_code = kept.T
    lead = estimate(from_text - from_code, -1, 1, operations)
    return replace(
        found,
        nearer=Modality.TEXT if lead.low > 0 else Modality.CODE if lead.high < 0 else None,
        facets_from_text=estimate(from_text, operations=operations),
        facets_from_code=estimate(from_code, operations=operations),
        facet_lead=lead,
    )


def _attractor(rows: Sequence[Vector]) -> Attractor | None:
    if not rows:
        return None
    text = joint_estimate(rows, _EXTREMES, lambda *means: _rescaled(*means[:2]))
    code = joint_estimate(rows, _EXTREMES, lambda *means: _rescaled(*means[2:]))
    if not (text and code):
        return None
    _, text_floor, _, code_floor = np.sort(rows, axis=0).mean(axis=0)
    return Attractor(text, code, float(text_floor), float(code_floor))


def _rescaled(similarity: Vector, floor: Vector) -> Vector:
    return (similarity - floor) / (1 - floor)


def _behave_alike(first: Execution | None, second: Execution | None, tolerance: float) -> bool:
    return bool(first and second and code_similarity(first.results, second.results, tolerance) == 1)


def _share_of_facets(execution: Execution | None, task: Task) -> float:
    """Returns the share of the task's facets whose tests the program passes."""
    if execution is None:
        return 0.0
    outcomes = zip(task.tests, execution.results, strict=True)
    lost = {test.facet for test, result in outcomes if result.status is not Status.PASSED}
    return 1 - len(lost) / len({test.facet for test in task.tests})


def _share_passed(execution: Execution | None) -> float:
    """Returns the share of tests passed, which is the program's similarity to the reference."""
    if execution is None:
        return 0.0
    return float(np.mean([result.status is Status.PASSED for result in execution.results]))
