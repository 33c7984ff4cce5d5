"""The rule of the table of losses, on planted scores."""

import re
from dataclasses import replace

import numpy as np
import pytest

from driftloop_server.experiments.cycle.design import Job, Study
from driftloop_server.experiments.cycle.loss_rule import decide_losses, judge_losses
from driftloop_server.experiments.cycle.loss_table import estimate_loss_table
from loss_calibration import CASES, ROW, LossPlant, count_covered, findings, plant_losses


@pytest.mark.parametrize(
    ("plant", "tasks", "finding", "reason"),
    [
        (LossPlant(**ROW), 400, "supports", "whatever is written"),
        (LossPlant(), 400, "contradicts", "little or no more"),
        (LossPlant(describe=0.05), 400, "contradicts", "points less than paraphrasing"),
        (LossPlant(describe=0.5), 400, "inconclusive", "only describing loses more"),
        (LossPlant(rewrite=0.6), 400, "inconclusive", "only rewriting loses more"),
        (LossPlant(**ROW), 15, "inconclusive", "a finding takes 20"),
        (LossPlant(0.01, 0.01, 0.01, 0.01, writer=0), 400, "inconclusive", "harder tasks"),
        (LossPlant(paraphrase=1, describe=1), 400, "inconclusive", "more than the signature"),
        (LossPlant(**ROW, unknown=((Job.REWRITE, "all"),)), 400, "inconclusive", "100% of the re"),
    ],
)
def test_the_sentence_says_what_decides_or_limits(plant, tasks, finding, reason):
    verdict = decide_losses(plant_losses(plant, seed=0, tasks=tasks))
    assert verdict.finding == finding
    assert reason in verdict.reason


@pytest.mark.parametrize(("operations", "limit"), [(6, "operations"), (120, "tasks")])
def test_it_says_whether_tasks_or_operations_are_too_few(operations, limit):
    """A third of the operations fail from code alone, and a sixth from text alone."""
    steps = plant_losses(LossPlant(writer=0, operations=operations), seed=0, tasks=120)
    sixth = np.arange(120)[:, None] % 6
    from_text = dict.fromkeys((Job.WRITE, Job.PARAPHRASE), 1.0 * (sixth == 0))
    from_code = dict.fromkeys((Job.REWRITE, Job.DESCRIBE), 0.6 * (sixth > 3))
    verdict = decide_losses(replace(steps, lost=steps.lost | from_text | from_code))
    assert f"too few {limit}" in verdict.reason


def test_tasks_that_are_solved_for_their_easy_text_give_no_support():
    """The model understands half the texts and another half of the programs, and cannot rewrite."""
    steps = plant_losses(LossPlant(rewrite=1), seed=0)
    number = np.arange(400.0)[:, None]
    from_text = dict.fromkeys((Job.WRITE, Job.SOLVE, Job.PARAPHRASE), number % 2)
    steps = replace(steps, lost=steps.lost | from_text | {Job.DESCRIBE: number // 2 % 2})
    assert estimate_loss_table(steps).row_effect_to_text.low > 0.3
    verdict = decide_losses(steps)
    assert verdict.finding == "inconclusive"
    assert "a stronger --writer" in verdict.reason


def test_planned_looks_widen_the_bound_and_a_partial_run_has_none():
    steps = plant_losses(LossPlant(), seed=0, tasks=60)

    def reason(**design):
        return judge_losses(steps, Study(tasks=[], **design), has_examples=False).reason

    one, three = (re.search(r"at most ([\d.]+)", reason(looks=n))[1] for n in ((), (20, 40, 60)))
    high = estimate_loss_table(steps).row_effect_to_text.high
    assert float(three) > float(one) == pytest.approx(100 * high, abs=0.1)
    assert "cut short" in reason(partial=True)


def test_the_effects_allow_for_operations():
    steps = plant_losses(LossPlant(by_operation=4, operations=10), seed=0)
    shared, unshared = (
        estimate_loss_table(each).row_effect for each in (steps, replace(steps, operations=()))
    )
    assert shared.value == unshared.value
    assert shared.high - shared.low > 2 * (unshared.high - unshared.low)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_false_findings_are_rare(name):
    counts = findings(CASES[name], trials=100)
    assert counts["false"] <= 5
    assert not CASES[name].right or counts[CASES[name].right] >= 80


@pytest.mark.slow
def test_the_interval_of_the_row_covers():
    assert count_covered(100) >= 90
