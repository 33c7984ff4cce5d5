"""Counts the verdicts that scripted models get. Run it to print the tables of the docs."""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import planted
from driftloop_server.experiments.cycle.comparison import compare
from driftloop_server.runs.ids import Modality
from driftloop_server.stats.rule import judge
from planted import Plant

BOTH = tuple(Modality)


class Case(NamedTuple):
    """A case has the findings and diagnoses that would be false, and the true gap if it has one."""

    plant: Plant
    false: set[str]
    gap: float | None = None


CASES = {
    "a gap of 0.15": Case(Plant(code=0.45), {"contradicts"}, 0.15),
    "equal skill": Case(Plant(), {"supports"}, 0),
    "better at code": Case(Plant(text=0.45), {"supports"}, -0.15),
    "examples in the text": Case(Plant(texts="with examples"), {"supports"}, 0),
    "descriptions cut": Case(Plant(cut=("describe",), starts=BOTH), {"supports", "wording"}, 0),
    "answers from code cut": Case(Plant(cut=("code",)), {"supports"}),
    "worse at code, vague texts": Case(Plant(0.45, 0.45, texts="vague"), {"contradicts"}),
    "spells the code out": Case(Plant(code=0, spells_out=True, starts=BOTH), {"contradicts"}, 0.6),
    "paraphrases by copying": Case(Plant(starts=BOTH, controls=True), {"supports", "wording"}, 0),
    "uneven operations": Case(Plant(by_operation=2), {"supports", "contradicts"}, 0),
    "23 uneven operations": Case(
        Plant(by_operation=2, difficulty=0), {"supports", "contradicts"}, 0
    ),
    "mildly uneven operations": Case(Plant(by_operation=1), {"supports"}, 0),
    "traces the code aloud": Case(Plant(traces=True), {"supports"}, 0),
    "copies what it cannot describe": Case(
        Plant(write=1, describe=0.83, copies_when_stuck=True, starts=BOTH),
        {"supports", "no_asymmetry"},
        0,
    ),
    "near the floor": Case(Plant(0.1, 0.03), {"contradicts"}, 0.07),
    "fails at wording": Case(Plant(describe=0.6, starts=BOTH), {"supports", "no_asymmetry"}, 0),
}


def findings(bench, case, trials):
    counts = Counter()
    for seed in range(trials):
        summary, _ = bench.study(case.plant, seed)
        said = {each.value for each in (summary.verdict.finding, summary.verdict.diagnosis) if each}
        gap = summary.metrics["reading_gap"]
        counts.update(said, false=bool(said & case.false))
        counts["covered"] += case.gap is not None and gap.low <= case.gap <= gap.high
    return counts


def settled_as_promised(bench, plant, trials):
    """Follows each small study that names `tasks_needed` with a new one of that size."""
    counts = Counter()
    for seed in range(trials):
        if needed := bench.study(replace(plant, tasks=40), seed)[0].verdict.tasks_needed:
            again, _ = bench.study(replace(plant, tasks=needed), 1000 + seed)
            counts.update(promised=1, settled=again.verdict.finding != "inconclusive")
    return counts


def outcomes(bench, plants, trials):
    counts = Counter()
    for seed in range(trials):
        runs = [
            bench.study(
                replace(plant, starts=(Modality.CODE,), questions=False), 2 * seed + n, seed
            )
            for n, plant in enumerate(plants)
        ]
        judgement = judge(compare(runs[0][1], runs[1][1]).evidence, 0.05)
        counts["better" if judgement.is_better else judgement.standing.value] += 1
    return counts


LOSSY = Plant(write=0.7, describe=0.7)
ROWS = {
    **{name: (findings, case) for name, case in CASES.items()},
    "tasks_needed at a gap of 0.15": (settled_as_promised, Plant(code=0.45)),
    "tasks_needed at equal skill": (settled_as_promised, Plant()),
    "compare: another seed": (outcomes, (LOSSY, LOSSY)),
    "compare: a worse model": (outcomes, (Plant(write=0.9, describe=0.9), LOSSY)),
    "compare: a model that copies": (outcomes, (LOSSY, Plant(write=1, spells_out=True))),
}


def row(name):
    count, given = ROWS[name]
    with planted.bench() as bench:
        return f"{name}: {dict(sorted(count(bench, given, 100).items()))}"


if __name__ == "__main__":
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as processes:
        for line in processes.map(row, sys.argv[1:] or ROWS):
            print(line, flush=True)
