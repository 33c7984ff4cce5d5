"""Summarizes the chains of one start and route, cycle by cycle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.cycle.attractor import Attractor
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.cycle.task_scores import Results
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.stats.estimate import Estimate, estimates
from driftloop_server.stats.shared_operations import Operations

_MAX_FACETS, _MAX_FACET_POINTS = 50, 15_000  # the second keeps a summary within 4 MiB
_OF_BEHAVIOUR = (
    "code_drift",
    "code_delta",
    "pass_rate",
    "retention_first_solved",
    "self_consistency",
)
Curve = Sequence[Estimate]
_Series = Callable[[Chain], Iterable[float]]


@dataclass(frozen=True)
class FacetSurvival:
    facet: str
    survival: Curve


@dataclass(frozen=True, kw_only=True)
class Curves:
    """Curves give each score at every cycle. The fields mirror Curves in summary.proto."""

    start: Modality
    survival: Curve
    text_drift: Curve = ()
    code_drift: Curve = ()
    text_delta: Curve = ()
    code_delta: Curve = ()
    pass_rate: Curve = ()
    endings: Mapping[str, int] = field(default_factory=dict)
    retention_first_solved: Curve = ()
    self_consistency: Curve = ()
    tree_similarity: Curve = ()
    entailment: Curve = ()
    words: Curve = ()
    word_change: Curve = ()
    nodes: Curve = ()
    branches: Curve = ()
    fixed_point: Curve = ()
    fixed_program: Curve = ()
    facets: Sequence[FacetSurvival] = ()
    attractor: Attractor | None = None


def estimate_curves(chains: Sequence[Chain], results: Results) -> Curves:
    """Returns the curves of chains that share a start and route."""
    start, operations = chains[0].id.start, _operations(chains, results)
    from_text, from_code = start is Modality.TEXT, start is Modality.CODE
    # Another tool's chain may begin with a program that is not the reference.
    starts_right = from_code and all(any(chain.passed[:1]) for chain in chains)
    is_cycle = chains[0].id.route is Route.CYCLE

    def curve(series: _Series, *, given: bool) -> Curve:
        return _curve(_by_task(chains, series), given, operations)

    def size(series: _Series) -> Curve:
        table = _by_task(chains, series)  # sizes have no fixed scale, so their range serves as one
        return (
            estimates(table, np.nanmin(table), np.nanmax(table), operations) if table.size else []
        )

    text = _by_task(chains, lambda chain: chain.text_similarity)
    code = _by_task(chains, lambda chain: chain.code_similarity)
    return Curves(
        start=start,
        text_drift=_curve(1 - text, from_text, operations),
        code_drift=_curve(1 - code, from_code, operations),
        text_delta=estimates(text[:, :-1] - text[:, 1:], -1, 1, operations),
        code_delta=estimates(code[:, :-1] - code[:, 1:], -1, 1, operations),
        pass_rate=curve(lambda c: c.passed, given=starts_right),
        endings=Counter(map(_ending, chains)),
        survival=curve(lambda c: accumulate(c.passed, min), given=starts_right),
        retention_first_solved=curve(lambda c: c.passed if any(c.passed[:1]) else [], given=True),
        self_consistency=curve(_consistency, given=True),
        tree_similarity=curve(lambda c: c.tree_similarity, given=from_code),
        entailment=curve(lambda c: c.entailment, given=from_text),
        words=size(lambda c: c.words),
        word_change=_with_a_given_start(size(lambda c: [n - c.words[0] for n in c.words])),
        nodes=size(lambda c: c.nodes),
        branches=size(lambda c: c.branches),
        fixed_point=curve(lambda c: map(min, c.fixed_texts, c.fixed_programs), given=False),
        fixed_program=curve(lambda c: c.fixed_programs, given=False),
        facets=_facet_survival(chains, results, given=starts_right) if is_cycle else [],
    )


def estimate_survivor_curves(chains: Sequence[Chain], results: Results, cycles: int) -> Curves:
    """Returns the curves of chains from one start that each end at their first failure.

    Only `survival` is known for all. The others are of the same chains at every cycle, so that a
    change is not that of the sample.
    """

    def alive(chain: Chain) -> list[bool]:
        return [*chain.passed, *[False] * (cycles + 1 - len(chain.passed))]

    survival = _curve(_by_task(chains, alive), False, _operations(chains, results))
    if not (survivors := [chain for chain in chains if all(chain.passed)]):
        return Curves(start=chains[0].id.start, survival=survival)
    # Behaviour is unchanged in those chains by their choice, which is no measurement.
    found = estimate_curves(survivors, results)
    chosen: dict[str, Any] = dict.fromkeys(_OF_BEHAVIOUR, ())
    return replace(found, survival=survival, endings={}, **chosen)


def _facet_survival(
    chains: Sequence[Chain], results: Results, *, given: bool
) -> list[FacetSurvival]:
    def survival(facet: str) -> FacetSurvival:
        def alive(chain: Chain) -> list[bool]:
            cycles = len(chain.passed)
            lost_at = next((loss.cycle for loss in chain.losses if loss.facet == facet), cycles)
            return [n < lost_at for n in range(cycles)]

        tested = [chain for chain in chains if facet in facets[chain.id.task_id]]
        return FacetSurvival(
            facet, _curve(_by_task(tested, alive), given, _operations(tested, results))
        )

    facets = {chain.id.task_id: results[chain.id.task_id].facets for chain in chains}
    counts = Counter(sorted(facet for of_task in facets.values() for facet in of_task if facet))
    most = min(_MAX_FACETS, _MAX_FACET_POINTS // len(chains[0].passed))
    return [survival(facet) for facet, _ in counts.most_common(most)]


def _operations(chains: Sequence[Chain], results: Results) -> Operations:
    return [results[id_].operations for id_ in dict.fromkeys(c.id.task_id for c in chains)]


def _curve(table: Vector, given: bool, operations: Operations) -> Curve:
    """Estimates the mean of each column.

    `given` means that the first point holds by definition, and so has no interval.
    """
    curve = estimates(table, operations=operations)
    return _with_a_given_start(curve) if given else curve


def _with_a_given_start(curve: Curve) -> Curve:
    if not curve:
        return curve
    first, *rest = curve
    return [replace(first, low=first.value, high=first.value), *rest]


def _by_task(chains: Sequence[Chain], series: _Series) -> Vector:
    """Returns a row for each task, with the mean of its repeats, or NaN where none has a value."""
    repeats = defaultdict[str, list[list[float]]](list)
    for chain in chains:
        repeats[chain.id.task_id].append(list(series(chain)))
    width = max(len(row) for rows in repeats.values() for row in rows)
    sums, counts = np.zeros((2, len(repeats), width))
    for place, rows in enumerate(repeats.values()):
        for row in rows:
            sums[place, : len(row)] += row
            counts[place, : len(row)] += 1
    means: Vector = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    return means


def _consistency(chain: Chain) -> Iterable[bool]:
    matches = [match == 1 for match in chain.output_match]
    return accumulate([True, *matches], min) if matches else []


def _ending(chain: Chain) -> str:
    if chain.failure:
        return chain.failure.value
    if chain.orbit:
        return "fixed_point" if chain.orbit.period == 1 else "longer_orbit"
    return "still_moving"
