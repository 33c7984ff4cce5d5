"""Counts the findings of the table of losses on planted scores. Run it to print the docs' table."""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from driftloop_server.experiments.cycle.design import Job
from driftloop_server.experiments.cycle.loss_rule import decide_losses
from driftloop_server.experiments.cycle.loss_table import estimate_loss_table
from driftloop_server.experiments.cycle.step_losses import StepLosses
from driftloop_server.experiments.cycle.verdict import is_worth_another_look
from driftloop_server.experiments.verdict.plan import plan_looks
from driftloop_server.stats.asymmetry import confidence_for

LOOKS = plan_looks()
STEPS = Job.WRITE, Job.PARAPHRASE, Job.REWRITE, Job.DESCRIBE
FROM_CODE = Job.REWRITE, Job.DESCRIBE
BLAMES_TEXT = "writing text loses"


@dataclass(frozen=True)
class LossPlant:
    """A plant gives each step's chance of a failure, which loses from half to all of the facets.

    A task has a difficulty that all steps share, and one for each source. Each operation is also
    easier from one source.

    Attributes:
        writer: How often the writer fails of itself. None means that it is the model.
        by_operation: The standard deviation, in probits, of an operation's lead from text.
        unknown: For a step, which replies are copies or cut short: "all", "right" or "wrong" ones.
        guess: How often the writer is right whatever the text says.
    """

    write: float = 0.2
    paraphrase: float = 0.2
    rewrite: float = 0.2
    describe: float = 0.2
    writer: float | None = 0.05
    by_operation: float = 0.5
    operations: int = 130
    unknown: tuple[tuple[Job, str], ...] = ()
    guess: float = 0
    ignores_text: bool = False


def plant_losses(plant, seed, tasks=400):
    random = np.random.default_rng(seed)
    operation = np.arange(tasks) % plant.operations
    lead = plant.by_operation / 2 * random.normal(size=plant.operations)[operation]
    shared = 0.7 * random.normal(size=tasks)
    text, code = (shared + sign * lead + 0.5 * random.normal(size=tasks) for sign in (-1, 1))
    deviation = np.sqrt(0.7**2 + (plant.by_operation / 2) ** 2 + 2 * 0.5**2)

    def fails(chance, difficulty):
        luck = difficulty + 0.5 * random.normal(size=tasks)
        return luck > -deviation * scipy.special.ndtri(chance)

    failed = {job: fails(getattr(plant, job), code if job in FROM_CODE else text) for job in STEPS}
    slips = plant.write if plant.writer is None else plant.writer
    failed[Job.SOLVE] = failed[Job.WRITE] if plant.writer is None else fails(slips, text)
    failed[Job.GUESS] = random.random(tasks) >= plant.guess
    for job in (Job.PARAPHRASE, Job.DESCRIBE):
        # The writer meets a new text, whose difficulty is that of the task and its own.
        new_text = shared + np.hypot(0.5, plant.by_operation / 2) * random.normal(size=tasks)
        failed[job] = (failed[job] | fails(slips, new_text)) & failed[Job.GUESS]
    if plant.ignores_text:
        failed |= dict.fromkeys((Job.SOLVE, Job.PARAPHRASE, Job.DESCRIBE), failed[Job.GUESS])

    lost = {job: each * random.choice([0.5, 0.8, 1, 1], tasks) for job, each in failed.items()}
    for job, which in plant.unknown:
        is_hidden = {"all": True, "right": ~failed[job], "wrong": failed[job]}[which]
        lost[job] = np.where(is_hidden, np.nan, lost[job])
    return StepLosses(
        {job: each[:, None] for job, each in lost.items()},
        {job: np.zeros((tasks, 1)) for job in Job},
        [(str(each),) for each in operation],
    )


def first_tasks(steps, count):
    lost = {job: each[:count] for job, each in steps.lost.items()}
    return replace(steps, lost=lost, operations=steps.operations[:count])


class Case(NamedTuple):
    """A case has the findings that would be false, and any that most studies should reach."""

    plant: LossPlant
    false: set[str]
    right: str = ""


ROW, COLUMN = {"rewrite": 0.45, "describe": 0.45}, {"paraphrase": 0.45, "describe": 0.45}
NO_ROW, IN_ROW = {"supports", "text"}, {"contradicts", "text"}
CASES = {
    "a loss in the row": Case(LossPlant(**ROW), IN_ROW, "supports"),
    "a loss in the column": Case(LossPlant(**COLUMN), {"supports"}, "text"),
    "a loss in neither": Case(LossPlant(), NO_ROW, "contradicts"),
    "the row, as its own writer": Case(LossPlant(**ROW, writer=None), IN_ROW, "supports"),
    "the column, as its own writer": Case(LossPlant(**COLUMN, writer=None), {"supports"}),
    "neither, as its own writer": Case(LossPlant(writer=None), NO_ROW),
    "the row, at the tolerance": Case(LossPlant(rewrite=0.32, describe=0.32), IN_ROW),
    "only describing": Case(LossPlant(describe=0.45), {"contradicts", *NO_ROW}),
    "only describing, at the tolerance": Case(LossPlant(describe=0.32), {"contradicts", *NO_ROW}),
    "the same, on 23 uneven operations": Case(
        LossPlant(describe=0.32, writer=0, by_operation=2, operations=23), {"contradicts", *NO_ROW}
    ),
    "only rewriting, as its own writer": Case(
        LossPlant(0.4, 0.4, 0.7, 0.4, writer=None), {"supports", "text"}
    ),
    "only rewriting, on 23 uneven operations": Case(
        LossPlant(rewrite=0.6, by_operation=2, operations=23), NO_ROW
    ),
    "the row, and copies every time": Case(
        LossPlant(**ROW, unknown=((Job.REWRITE, "all"), (Job.PARAPHRASE, "all"))),
        {"supports", *IN_ROW},
    ),
    "only describing, and its right rewrites are copies": Case(
        LossPlant(describe=0.45, unknown=((Job.REWRITE, "right"),)), {"contradicts", *NO_ROW}
    ),
    "only rewriting, and its wrong paraphrases are cut short": Case(
        LossPlant(rewrite=0.45, unknown=((Job.PARAPHRASE, "wrong"),)), NO_ROW
    ),
    "the row, and copies what it cannot describe": Case(
        LossPlant(**ROW, unknown=((Job.DESCRIBE, "wrong"), (Job.REWRITE, "wrong"))), IN_ROW
    ),
    "the row, and the writer ignores the text": Case(
        LossPlant(**ROW, guess=0.7, ignores_text=True), {"supports", *IN_ROW}
    ),
    "the row, and the writer often guesses": Case(LossPlant(**ROW, guess=0.7), IN_ROW),
}


def findings(case, trials):
    """Looks at each study as `verdict` does. "text" counts those that blame writing text."""
    counts = Counter()
    for seed in range(trials):
        steps = plant_losses(case.plant, seed)
        for look in LOOKS:
            verdict = decide_losses(first_tasks(steps, look), confidence_for(len(LOOKS)))
            if verdict.finding != "inconclusive" or not is_worth_another_look(verdict.obstacle):
                break
        said = {verdict.finding.value}
        if BLAMES_TEXT in verdict.reason:
            said.add("text")
        counts.update(said, false=bool(said & case.false))
    return counts


def count_covered(trials):
    """Counts the intervals of `row_effect` that hold the truth, with few and uneven operations."""
    plant = LossPlant(writer=0, by_operation=2, operations=35)
    effects = (estimate_loss_table(plant_losses(plant, seed)).row_effect for seed in range(trials))
    return sum(effect.low <= 0 <= effect.high for effect in effects)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"{name}: {dict(sorted(findings(CASES[name], 100).items()))}", flush=True)
    print(f"row_effect covered: {count_covered(100)}")
