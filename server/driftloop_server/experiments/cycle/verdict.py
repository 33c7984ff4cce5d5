"""Decides whether reading code loses more behaviour than writing it, as docs/verdict.md says."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from driftloop_server.metrics.estimate import Estimate

MARGIN = 0.1
_FLOOR, _CEILING = 0.1, 0.95
_FEWEST_TASKS = 20
_TASKS_OFF_THE_ENDS = 520  # gives an interval of plus or minus the margin when each step loses 0.3
_Metrics = Mapping[str, Estimate]


class Finding(StrEnum):
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    reason: str
    tasks_needed: int | None = None


PARTIAL = Verdict(
    Finding.INCONCLUSIVE, "The run was cut short, and its finished tasks are no fair sample."
)


def verdict_of(metrics: _Metrics, without_copying: _Metrics, *, masked: bool) -> Verdict:
    if not {"pass_at_1", "round_trip_correctness"} <= metrics.keys():
        return _unsettled("A verdict needs chains from both starts")
    written, trip = metrics["pass_at_1"].value, metrics["round_trip_correctness"].value
    if written < _FLOOR:
        floor = f"Only {written:.0%} of tasks pass from their own text, which is a floor"
        return _unsettled(floor, _TASKS_OFF_THE_ENDS, "easier tasks")
    if min(written, trip) > _CEILING:
        ceiling = "Nearly every task passes both ways, which is a ceiling"
        return _unsettled(ceiling, _TASKS_OFF_THE_ENDS, "harder tasks")

    asymmetry = metrics["asymmetry"]
    found = (
        f"Reading code loses {metrics['reading_loss'].value:z.2f} and writing it "
        f"{metrics['writing_loss'].value:z.2f}, a difference of {asymmetry}"
    )
    supported = asymmetry.low > 0 and asymmetry.value >= MARGIN
    if not (supported or _rules_out_asymmetry(metrics)):
        return _between(found, metrics)
    if asymmetry.count < _FEWEST_TASKS:
        return _unsettled(f"{found}, but on too few tasks", _FEWEST_TASKS)
    if not masked:
        return _unsettled(f"{found}, but names and comments were not masked")
    if "text_lift" not in metrics:
        return _unsettled(f"{found}, but the controls were not run")
    if (lift := metrics["text_lift"]).low <= 0:
        needed = _tasks_to_clear(lift, 0) if lift.value > 0 else None
        return _unsettled(f"{found}, but the signature alone may do as well as the text", needed)
    if supported:
        if (gap := metrics["paraphrase_gap"]).low <= 0:
            needed = _tasks_to_clear(gap, 0) if gap.value > 0 else None
            return _unsettled(f"{found}, but paraphrasing the text may lose as much", needed)
        return Verdict(Finding.SUPPORTS, f"{found}, beyond what a paraphrase loses.")
    if not _rules_out_asymmetry(without_copying):
        return _unsettled(f"{found}, but that rests on descriptions which copy the code")
    how = "writing loses more" if asymmetry.high < 0 else f"any excess is below {MARGIN}"
    return Verdict(Finding.CONTRADICTS, f"{found}, so {how}.")


def _rules_out_asymmetry(metrics: _Metrics) -> bool:
    names = "asymmetry", "asymmetry_on_solvable"
    return all(name in metrics and metrics[name].high < MARGIN for name in names)


def _between(found: str, metrics: _Metrics) -> Verdict:
    asymmetry = metrics["asymmetry"]
    solvable = metrics.get("asymmetry_on_solvable", asymmetry)
    tasks = "tasks" if "text_lift" in metrics else "tasks with controls"
    if asymmetry.value >= MARGIN:
        return _unsettled(f"{found}, which may be none", _tasks_to_clear(asymmetry, 0), tasks)
    needed = _tasks_to_clear(max(asymmetry, solvable, key=lambda e: e.high), MARGIN)
    if asymmetry.high >= MARGIN:
        return _unsettled(f"{found}, which may or may not reach {MARGIN}", needed, tasks)
    found += f", but it is {solvable} on tasks that the model can solve"
    if solvable.value >= MARGIN:
        return _unsettled(f"{found}, so tasks of more even difficulty are needed")
    return _unsettled(found, needed, tasks)


def _tasks_to_clear(estimate: Estimate, threshold: float) -> int:
    """Returns how many tasks would likely settle which side of the threshold the value is on.

    With that many, the interval would miss the threshold four times in five, if the value held.
    """
    distance = max(abs(estimate.value - threshold), MARGIN / 2)
    reach = (estimate.high - estimate.low) / 2
    needed = max(2 * estimate.count * (reach / distance) ** 2, estimate.count + 1, _FEWEST_TASKS)
    step = 10 ** max(1, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)


def _unsettled(reason: str, needed: int | None = None, tasks: str = "tasks") -> Verdict:
    remedy = f"; about {needed:,} {tasks} would settle it" if needed else ""
    return Verdict(Finding.INCONCLUSIVE, f"{reason}{remedy}.", needed)
