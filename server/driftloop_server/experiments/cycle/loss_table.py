"""Estimates the table of losses: its four cells, and the effects of the row and of the column."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.cycle.design import Job
from driftloop_server.experiments.cycle.step_losses import StepLosses, average_repeats
from driftloop_server.stats.estimate import Estimate, joint_estimate
from driftloop_server.stats.shared_operations import Operations, estimate_spread


@dataclass(frozen=True)
class LossCell:
    loss: Estimate | None
    copied: float
    unfinished: float


@dataclass(frozen=True, kw_only=True)
class LossTable:
    """The fields mirror LossTable in losses.proto."""

    write: LossCell
    paraphrase: LossCell
    rewrite: LossCell
    describe: LossCell
    row_effect_to_code: Estimate | None
    row_effect_to_text: Estimate | None
    row_effect: Estimate | None
    column_effect: Estimate | None
    writer_solves: Estimate | None
    signature_loss: Estimate | None


def estimate_loss_table(steps: StepLosses) -> LossTable:
    write, rewrite = _paired(steps.lost[Job.WRITE], steps.lost[Job.REWRITE])
    paraphrase, describe = _paired(
        steps.where_solved(steps.lost[Job.PARAPHRASE]), steps.lost[Job.DESCRIBE]
    )

    def cell(job: Job, counted: Vector) -> LossCell:
        is_copy = steps.copied[job] == 1
        is_unfinished = np.isnan(steps.lost[job]) & ~is_copy
        shares = float(is_copy.mean()), float(is_unfinished.mean())
        return LossCell(steps.estimate_mean(counted), *shares)

    return LossTable(
        write=cell(Job.WRITE, write),
        paraphrase=cell(Job.PARAPHRASE, paraphrase),
        rewrite=cell(Job.REWRITE, rewrite),
        describe=cell(Job.DESCRIBE, describe),
        row_effect_to_code=steps.estimate_mean(rewrite - write, -1),
        row_effect_to_text=steps.estimate_mean(describe - paraphrase, -1),
        row_effect=_estimate_effect(rewrite - write, describe - paraphrase, steps.operations),
        column_effect=_estimate_effect(
            1 - steps.where_solved(write + rewrite), (paraphrase + describe) - 1, steps.operations
        ),
        writer_solves=steps.estimate_mean((steps.lost[Job.SOLVE] == 0).astype(np.float64)),
        signature_loss=steps.estimate_mean(steps.where_solved(steps.from_signature)),
    )


def _paired(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Returns both with NaN wherever either has it."""
    is_lacking = np.isnan(first + second)
    return np.where(is_lacking, np.nan, first), np.where(is_lacking, np.nan, second)


def _estimate_effect(to_code: Vector, to_text: Vector, operations: Operations) -> Estimate | None:
    """Estimates the average of two columns' means, each on tasks of its own and from -1 to 1."""
    scores = np.column_stack([average_repeats(to_code), average_repeats(to_text)])
    is_counted = ~np.isnan(scores)
    if not is_counted.any(axis=0).all():
        return None
    rows = np.hstack([np.nan_to_num(scores), is_counted])[is_counted.any(axis=1)]
    ends = [[*extremes, 1, 1] for extremes in product((-1, 1), repeat=2)]
    found = joint_estimate(
        rows, ends, lambda code, text, n_code, n_text: (code / n_code + text / n_text) / 2
    )
    assert found is not None
    # What each task adds to the effect stands in for its score, which two columns do not give.
    influences = np.nan_to_num(scores - np.nanmean(scores, axis=0)) / is_counted.mean(axis=0)
    reach = estimate_spread(influences.mean(axis=1), operations).reach
    low = found.value - math.hypot(found.value - found.low, reach)
    high = found.value + math.hypot(found.high - found.value, reach)
    return replace(found, low=max(-1.0, round(low, 6)), high=min(1.0, round(high, 6)))
