"""Counts what the rule of comparisons says where the truth is known. Run it for the docs' tables.

A world draws, for the baseline and each candidate, whether each task survives from each start.
"""

import csv
import gzip
import os
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftloop_server.stats.rule import Evidence, Losses, decide, judge, plan_looks

MARGIN = 0.05


class World(NamedTuple):
    """`draw` gives an array by run, start and task. Each candidate is smaller than the last."""

    draw: Callable
    losses: tuple[float, ...]
    tasks: int = 1000


def evidence(baseline, candidate, looks):
    ones = np.ones(baseline.shape[1])
    parts = {str(n): Losses(lost, ones) for n, lost in enumerate(baseline - candidate)}
    return Evidence(
        Losses((baseline - candidate).mean(axis=0), ones), baseline.mean(), parts, looks
    )


def swept(runs):
    """Takes the looks as a sweep does. Returns the decision, and the task-runs that it took."""
    looks = plan_looks(runs.shape[2])
    taken = [0] * (len(runs) - 1)
    while True:
        known = [
            evidence(runs[0, :, : looks[at]], run[:, : looks[at]], len(looks))
            for run, at in zip(runs[1:], taken, strict=True)
        ]
        decision = decide(known, [0] * len(known), MARGIN)
        if decision.open is None or taken[decision.open] + 1 == len(looks):
            return decision, sum(looks[at] for at in (max(taken), *taken))
        taken[decision.open] += 1


def tally(worlds):
    counts = Counter()
    for seed, world in enumerate(worlds):
        runs = world.draw(np.random.default_rng(seed), world.tasks) * 1.0
        decision, task_runs = swept(runs)
        judged = list(
            zip((each.standing for each in decision.judgements), world.losses, strict=True)
        )
        is_at_floor = any(each.is_at_floor for each in decision.judgements)
        counts.update(
            sweeps=1,
            task_runs=task_runs,
            decided=decision.open is None and not is_at_floor,
            recommended=bool(decision.passed),
            wrong_recommendation=any(world.losses[n] >= MARGIN for n in decision.passed[-1:]),
            wrong_pass=any(it == "within the margin" and loss >= MARGIN for it, loss in judged),
            wrong_worse=any(it == "worse" and loss <= 0 for it, loss in judged),
        )
    return counts


def flipping(survival, losses, gains=0.0, tasks=1000, *, starts_alike=False):
    """Each candidate loses so much from both starts, beyond the `gains` that it makes and loses."""

    def draw(random, count):
        shape = 1 if starts_alike else 2, count
        baseline = random.random(shape) < survival
        to_pass = gains / (1 - survival) if gains else 0
        chances = (np.where(baseline, (loss + gains) / survival, to_pass) for loss in losses)
        return np.array([baseline, *(baseline ^ (random.random(shape) < it) for it in chances)])

    return World(draw, losses, tasks)


def losing_from_text(loss, tasks):
    def draw(random, count):
        runs = np.ones((2, 2, count), bool)
        runs[1, 0] = random.random(count) >= loss
        return runs

    return World(draw, (loss / 2,), tasks)


def losing_operations(operations, lost, gained, candidates=1):
    """The tasks take their operations in turn, and each operation is wholly kept or wholly lost."""

    def draw(random, count):
        turns = [random.permutation(operations) for _ in range(count // operations + 1)]
        of_task = np.concatenate(turns)[:count]
        runs = [of_task >= gained]
        for _ in range(candidates):
            runs.append(~np.isin(of_task, gained + random.permutation(operations - gained)[:lost]))
        return np.array(runs)[:, None]

    return World(draw, ((lost - gained) / operations,) * candidates)


PAST = (0.051,) * 3
PLANTED = {
    # Any pass is wrong here, which is planted as a loss.
    "both fail every task, 60 tasks": World(lambda _, count: np.zeros((2, 2, count)), (1,), 60),
    "every text is lost, 60 tasks": losing_from_text(1, 60),
    "0.15 of texts are lost": losing_from_text(0.15, 1000),
    "0.10 of texts are lost": losing_from_text(0.1, 1000),
    "0.10 of texts are lost, 100 tasks": losing_from_text(0.1, 100),
    "one loses 0.051, 44 tasks": flipping(1, (0.051,), tasks=44, starts_alike=True),
    "three lose 0.051": flipping(1, PAST, starts_alike=True),
    "three lose 0.051, and 0.05 flip each way": flipping(0.6, PAST, 0.05),
    "three lose 0.051, and 0.1 flip each way": flipping(0.6, PAST, 0.1, starts_alike=True),
    "three lose 7 of 130 operations": losing_operations(130, 7, 0, 3),
    "three lose 20 of 130 operations and gain 13": losing_operations(130, 20, 13, 3),
    "one loses 5 of 35 operations and gains 3": losing_operations(35, 5, 3),
    "one loses nothing, and 0.05 flip each way": flipping(0.6, (0,), 0.05),
    "three lose 0, 0.1 and 0.2, and 0.03 flip each way": flipping(0.6, (0, 0.1, 0.2), 0.03),
}


def real_worlds(reference, candidates, *, neighbours):
    """Returns a world for each model of EvaLooop that has enough weaker ones.

    Its candidates are the next in rank, or else any weaker ones. Tasks are drawn with replacement,
    so the truth is the difference on all of them.
    """
    with gzip.open(Path(reference) / "evalooop" / "loops.csv.gz", "rt") as file:
        _, *rows = csv.reader(file)
    survived = np.array([row[1:] for row in rows], float).T >= 3  # the programs of two cycles
    ranked = survived[np.argsort(-survived.mean(axis=1), kind="stable")]
    random, worlds = np.random.default_rng(0), []
    for place in range(len(ranked) - candidates):
        weaker = np.arange(place + 1, len(ranked))
        chosen = weaker if neighbours else np.sort(random.choice(weaker, candidates, replace=False))
        runs = ranked[[place, *chosen[:candidates]]]

        def draw(random, count, runs=runs):
            return runs[:, None, random.integers(runs.shape[1], size=count)]

        worlds.append(World(draw, tuple(runs[0].mean() - runs[1:].mean(axis=1))))
    return worlds


def task_runs_of_one_look(worlds, decided):
    """Returns what one fixed look needs to decide as many, with the error shared by candidates."""

    def is_decided(seed, world, tasks):
        baseline, *runs = world.draw(np.random.default_rng(seed), tasks) * 1.0
        for run in reversed(runs):  # it recommends the smallest that passes
            standing = judge(evidence(baseline, run, len(runs)), MARGIN).standing
            if standing != "worse":
                return standing == "within the margin"
        return True

    tasks = 100
    while sum(is_decided(*each, tasks) for each in enumerate(worlds)) < decided:
        tasks += 50
    return tasks * (1 + len(worlds[0].losses))


REAL = {
    "real pairs, neighbours": (1, True),
    "real pairs, any": (1, False),
    "real sweeps of three, neighbours": (3, True),
    "real sweeps of three, any": (3, False),
}


def row(name):
    if name in PLANTED:
        counts = tally([PLANTED[name]] * 500)
    else:
        candidates, neighbours = REAL[name]
        reference = os.environ["DRIFTLOOP_REFERENCE_DATA"]
        worlds = real_worlds(reference, candidates, neighbours=neighbours)
        worlds *= 4 if candidates == 1 else 1  # sweeps of three take longer
        counts = tally(worlds)
        counts["one_look"] = task_runs_of_one_look(worlds, counts["decided"])
    counts["task_runs"] = round(counts["task_runs"] / counts["sweeps"])
    return f"{name}: { {key: int(each) for key, each in counts.items()} }"


if __name__ == "__main__":
    names = [*PLANTED, *(REAL if "DRIFTLOOP_REFERENCE_DATA" in os.environ else ())]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as processes:
        for line in processes.map(row, sys.argv[1:] or names):
            print(line, flush=True)
