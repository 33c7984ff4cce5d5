"""Turns the runs' scores into figures. Every interval is over seeds, by Student's t."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from driftloop_server.core.protocols import Vector
from driftloop_server.stats.estimate import Estimate
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.folder import UNTRAINED

BAG = "bag_of_tokens"
# For each arm and for the untrained model, the scores of each seed in turn.
Scores = Mapping[str, Sequence[Mapping[str, float]]]
Figures = dict[str, Estimate]
_NO_FIGURES = "cpu_seconds", "training_loss"


@dataclass(frozen=True)
class CauseSummary:
    """`metrics` sets the two compared arms against each other, and against the baselines."""

    metrics: Figures
    arms: dict[str, Figures]
    baselines: dict[str, Figures]


def summarize_seeds(design: CauseDesign, scores: Scores) -> CauseSummary:
    tables = {name: _score_table(seeds) for name, seeds in scores.items()}
    untrained = tables[UNTRAINED]
    in_bag = [name for name in untrained if name.startswith("bag_")]
    tables[BAG] = {name.removeprefix("bag_"): untrained.pop(name) for name in in_bag}
    for table in tables.values():
        table["gap"] = table["from_text"] - table["from_code"]

    def level(*names: str) -> Vector:
        readouts = [tables[name][source] for name in names for source in ("from_text", "from_code")]
        mean: Vector = np.mean(readouts, axis=0)
        return mean

    def figures(name: str) -> Figures:
        return {
            figure: over_seeds(values, -1 if figure == "gap" else 0, 1)
            for figure, values in tables[name].items()
        }

    compared = [arm.name for arm in design.compared]
    first, second = (tables[name] for name in compared)
    differences = {
        "order_effect": first["gap"] - second["gap"],
        "text_effect": first["from_text"] - second["from_text"],
        "code_effect": second["from_code"] - first["from_code"],
        "lift_over_bag": level(*compared) - level(BAG),
        "lift_over_untrained": level(*compared) - level(UNTRAINED),
        "code_lift": (first["from_code"] + second["from_code"]) / 2 - untrained["from_code"],
    }
    return CauseSummary(
        {name: over_seeds(values, -2, 2) for name, values in differences.items()},
        {arm.name: figures(arm.name) for arm in design.all_arms},
        {name: figures(name) for name in (UNTRAINED, BAG)},
    )


def over_seeds(values: Vector, floor: float, ceiling: float) -> Estimate:
    """Estimates the mean. One seed says nothing of the spread, so it gets the whole scale."""
    mean = float(values.mean())
    count = len(values)
    if count == 1:
        return Estimate(mean, floor, ceiling, count)
    reach = float(scipy.special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, max(floor, mean - reach), min(ceiling, mean + reach), count)


def _score_table(seeds: Sequence[Mapping[str, float]]) -> dict[str, Vector]:
    names = [name for name in seeds[0] if name not in _NO_FIGURES and all(name in s for s in seeds)]
    return {name: np.array([seed[name] for seed in seeds]) for name in names}
