"""Makes the transplant's figures and its finding, by the rule in docs/verdict.md."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from operator import attrgetter
from statistics import fmean

import numpy as np

from driftloop import messages
from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.probes.transplant.families import CHANCE, FAMILY_SIZE
from driftloop_server.experiments.probes.transplant.prompts import Source
from driftloop_server.experiments.probes.transplant.scoring import ScoredFamily, Shares, pick_place
from driftloop_server.runs.conversion import to_message
from driftloop_server.stats.asymmetry import Finding, Item, Obstacle, Ruling, decide_asymmetry
from driftloop_server.stats.estimate import Estimate, estimate

FEWEST_OPERATIONS = 60
ALIKE_TOKENS = 5  # the most by which a text and a program differ, if their lengths count as alike
_CLAIMS = {
    Finding.SUPPORTS: "The hidden state holds less of a function from code than from text",
    Finding.CONTRADICTS: "The hidden state holds a function from code about as well as from text, "
    "or better",
    Finding.INCONCLUSIVE: "The transplant cannot tell whether the state holds less from code",
}

_Donor = messages.TransplantDonor


def summarize(families: Sequence[ScoredFamily], layers: Sequence[int]) -> messages.Summary:
    text, code = (_pool(families, source).picked for source in (Source.TEXT, Source.CODE))
    gaps = _pool(families, Source.TEXT).curve - _pool(families, Source.CODE).curve
    own_text, own_code = _at_own_layers(families, layers)
    figures = [
        *(_source_figure(families, layers, source) for source in Source),
        _figure("transplant_lift", _over_operations(text - CHANCE)),
        _figure(
            "transplant_gap",
            _over_operations(text - code),
            by_layer=list(map(_over_operations, gaps.T)),
            layers=list(layers),
            picked_layers=[family.event.picked_layer for family in families],
            by_form=_split_gap(families, lambda _, code: code.style),
            by_register=_split_gap(families, lambda text, _: text.style),
            by_length=_split_gap(families, _compare_lengths),
        ),
        _figure("gap_at_own_layers", _over_operations(own_text - own_code)),
        _figure("scrambling_gap", _scrambling_gap(families)),
    ]
    finding, reason = decide(families, layers)
    return to_message(
        messages.Summary,
        metrics={figure.name: figure.estimate for figure in figures},
        task_count=len(text),
        figures=figures,
        verdict=to_message(
            messages.Verdict, finding=finding, reason=f"{_CLAIMS[finding]}: {reason}."
        ),
    )


def decide(families: Sequence[ScoredFamily], layers: Sequence[int]) -> tuple[Finding, str]:
    """Returns the finding with a clause that gives its bound. A failed control withdraws it.

    The bound is the weaker of those at the pooled layer and at each source's own.
    """
    text, code = (_pool(families, source).picked for source in (Source.TEXT, Source.CODE))
    ruling = _apply_rule(text, code)
    if ruling.obstacle in (Obstacle.FLOOR, Obstacle.CEILING):
        return ruling.finding, ruling.reason
    at_own = _apply_rule(*_at_own_layers(families, layers))
    if len(text) < FEWEST_OPERATIONS:
        obstacle = f"a finding takes at least {FEWEST_OPERATIONS} operations"
    elif ruling.finding is Finding.INCONCLUSIVE:
        obstacle = f"{len(text)} operations are too few for a finding"
    elif _scrambling_gap(families).low <= 0:
        obstacle = "even scrambled code shows no clear deficit"
    elif at_own.finding is not ruling.finding:
        obstacle = "there is no such finding if text and code each pick their own layer"
    elif ruling.finding is Finding.SUPPORTS:
        return ruling.finding, min(ruling, at_own, key=attrgetter("lead_at_least")).reason
    else:
        return ruling.finding, max(ruling, at_own, key=attrgetter("lead_at_most")).reason
    most = math.ceil(1000 * max(0, ruling.lead_at_most, at_own.lead_at_most)) / 10
    return Finding.INCONCLUSIVE, f"text leads by at most {most} points, but {obstacle}"


def _apply_rule(text: Vector, code: Vector) -> Ruling:
    by_operation = zip(text, code, _name_families(len(text)), strict=True)
    items = [Item(one, other, CHANCE, family) for one, other, family in by_operation]
    return decide_asymmetry(items, baseline_name="chance")


def _scrambling_gap(families: Sequence[ScoredFamily]) -> Estimate:
    text, scrambled = (_pool(families, each).picked for each in (Source.TEXT, Source.SCRAMBLED))
    return _over_operations(text - scrambled)


def _at_own_layers(families: Sequence[ScoredFamily], layers: Sequence[int]) -> list[Vector]:
    """Returns the shares from text and from code, had each source alone picked its layers.

    One layer for both would show a gap in a model that holds them alike, but at different depths.
    """
    picked = [layers.index(family.event.picked_layer) for family in families]
    found = []
    for source in (Source.TEXT, Source.CODE):
        shares = _pool(families, source)
        own = [pick_place(families[:number], len(layers), source) for number in range(len(picked))]
        at_own, at_picked = (
            shares.curve[range(len(shares.curve)), np.repeat(places, FAMILY_SIZE)]
            for places in (own, picked)
        )
        found.append(shares.picked + at_own - at_picked)
    return found


def _source_figure(
    families: Sequence[ScoredFamily], layers: Sequence[int], source: Source
) -> messages.ProbeFigure:
    real, shuffled = _pool(families, source), _pool(families, source, shuffled=True)
    return _figure(
        f"transplant_from_{source}",
        _over_operations(real.picked, floor=0),
        chance=CHANCE,
        baselines={"shuffled_donors": _over_operations(shuffled.picked, floor=0)},
        by_layer=[_over_operations(shares, floor=0) for shares in real.curve.T],
        shuffled_by_layer=[_over_operations(shares, floor=0) for shares in shuffled.curve.T],
        layers=list(layers),
    )


def _split_gap(
    families: Sequence[ScoredFamily], name_part: Callable[[_Donor, _Donor], str]
) -> Mapping[str, Estimate]:
    """Estimates the gap within each part. Every pair of a text and a program is in one part."""
    gaps = defaultdict[str, dict[tuple[int, int], list[float]]](lambda: defaultdict(list))
    for family in families:
        donors, shares = family.event.donors, family.real.picked
        styles = family.find_styles(Source.TEXT), family.find_styles(Source.CODE)
        for text, code, place in product(*styles, range(FAMILY_SIZE)):
            part = name_part(*(donors[style * FAMILY_SIZE + place] for style in (text, code)))
            gaps[part][family.event.family, place].append(shares[text, place] - shares[code, place])
    return {
        part: estimate([*map(fmean, own.values())], -1, 1, [(str(family),) for family, _ in own])
        for part, own in gaps.items()
    }


def _compare_lengths(text: _Donor, code: _Donor) -> str:
    if abs(code.tokens - text.tokens) <= ALIKE_TOKENS:
        return "alike"
    return "shorter" if code.tokens < text.tokens else "longer"


def _pool(families: Sequence[ScoredFamily], source: Source, *, shuffled: bool = False) -> Shares:
    """Returns a source's shares with a row for each operation, as the mean over its styles."""
    picked, curves = [], []
    for family in families:
        shares, styles = family.shuffled if shuffled else family.real, family.find_styles(source)
        picked.append(shares.picked[styles].mean(axis=0))
        curves.append(shares.curve[styles].mean(axis=0))
    return Shares(np.concatenate(picked), np.concatenate(curves))


def _over_operations(scores: Vector, floor: float = -1) -> Estimate:
    return estimate(scores, floor, 1, _name_families(len(scores)))


def _name_families(operations: int) -> list[tuple[str, ...]]:
    """Names each operation's family. Rivals fail together, which must widen an interval."""
    return [(str(number // FAMILY_SIZE),) for number in range(operations)]


def _figure(name: str, found: Estimate, **fields: object) -> messages.ProbeFigure:
    return to_message(messages.ProbeFigure, name=name, estimate=found, **fields)
