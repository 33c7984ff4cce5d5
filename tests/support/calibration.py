"""Counts the verdicts that scripted models get. Run it to print the table of the docs.

The verdict's rows put a scripted model's scores straight into the rule, a look at a time.
"""

import math
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import NamedTuple

import planted
from driftloop_server.core.backend import Sampling
from driftloop_server.experiments.cycle.comparison import compare
from driftloop_server.experiments.cycle.questions import CALLS_A_TASK
from driftloop_server.experiments.cycle.verdict import is_worth_another_look
from driftloop_server.experiments.verdict.plan import plan_looks
from driftloop_server.runs.ids import Modality
from driftloop_server.stats.asymmetry import Item, confidence_for, decide_asymmetry
from driftloop_server.stats.rule import judge
from driftloop_server.tasks.origin import task_operations
from planted import Plant, PlantedModel

LOOKS = plan_looks()


class Case(NamedTuple):
    """A case has the finding that would be false, the true gap, and what guessing achieves."""

    plant: Plant
    false: str
    gap: float
    guessing: float = 0.01


def easy(*skills, **more):
    """Its tasks have one operation each, so they share operations most."""
    return Plant(*skills, difficulty=1, **more)


CASES = {
    "equal skill": Case(easy(), "supports", 0),
    "a gap of 0.15": Case(easy(code=0.45), "contradicts", 0.15),
    "better at code": Case(easy(text=0.45), "supports", -0.15),
    "misreads a fifth": Case(easy(0.35, 0.35, misreads=0.2, is_steady=True), "contradicts", 0.07),
    "misreads a fifth, unsteadily": Case(easy(0.35, 0.35, misreads=0.2), "contradicts", 0.07),
    "like 360M": Case(easy(0.27, 0.32), "supports", -0.05),
    "like 1.7B": Case(easy(0.5, 0.55, by_operation=0.5), "supports", -0.05),
    "loses just 15%": Case(easy(0.6, 0.54), "contradicts", 0.06, guessing=0.2),
    "equal and weak": Case(easy(0.2, 0.2), "supports", 0),
    "near the floor": Case(easy(0.1, 0.03), "contradicts", 0.07),
    "cannot read code": Case(easy(code=0, spells_out=True), "contradicts", 0.6),
    "answers from code cut": Case(easy(cut=("code",)), "supports", 0),
    "thinks longer on code": Case(easy(thinks=(0.25, 0.7)), "supports", 0),
    "thinks far longer on code": Case(easy(thinks=(0.25, 1.4)), "supports", 0),
    "a gap, thinks longer on text": Case(easy(code=0.45, thinks=(1.4, 0.25)), "contradicts", 0.15),
    "uneven operations": Case(easy(by_operation=2), "supports", 0),
    "mildly uneven operations": Case(easy(by_operation=1), "supports", 0),
    "23 uneven operations": Case(Plant(by_operation=2, difficulty=0), "supports", 0),
    "uneven, loses just 15%": Case(easy(0.6, 0.51, by_operation=2), "contradicts", 0.09, 0),
}


def planted_items(case, seed, count):
    """Yields the scores of a study's tasks, as the model would get them with its second tries."""
    model, random = PlantedModel(case.plant, (), seed), Random(seed)
    tasks = planted.task_pool(case.plant.difficulty, max(count, LOOKS[-1]), "")

    def shares(source, task):
        """Returns the shares of the calls that are right, and that are unanswered."""
        answers = []
        for call in range(min(CALLS_A_TASK, len({test.output for test in task.tests}))):
            is_closed = model.reasoning_tokens(source, random) > 2 * Sampling.max_thinking_tokens
            if is_closed or model.is_cut(source, random):
                answers.append((False, True))
            else:
                answers.append((model.succeeds(source, task, call, random), False))
        return map(fmean, zip(*answers, strict=True))

    for place, task in enumerate(tasks[:count]):
        (text, cut_text), (code, cut_code) = shares("text", task), shares("code", task)
        guess = math.nan if place % 3 else float(random.random() < case.guessing)
        yield Item(text, code, guess, task_operations(task.id, task.features), cut_text, cut_code)


def last_ruling(case, seed, looks=LOOKS):
    coming, items = planted_items(case, seed, looks[-1]), []
    for look in looks:
        items += [next(coming) for _ in range(look - len(items))]
        ruling = decide_asymmetry(items, confidence_for(len(looks)))
        if not is_worth_another_look(ruling.obstacle):
            break
    return ruling


def findings(case, trials):
    counts = Counter()
    for seed in range(trials):
        ruling = last_ruling(case, seed)
        counts.update([ruling.finding.value])
        counts["false"] += ruling.finding == case.false
        counts["bounds hold"] += ruling.lead_at_least <= case.gap <= ruling.lead_at_most
        counts["tasks"] += ruling.gap.count
    counts["tasks"] = round(counts["tasks"] / trials)
    return counts


def settled_as_promised(case, trials):
    """Follows each small study that names `tasks_needed` with a new one of that size."""
    counts = Counter()
    for seed in range(trials):
        needed = last_ruling(case, seed, [75]).items_needed
        if needed and needed <= 1000:
            again = last_ruling(case, 1000 + seed, [needed])
            counts.update(promised=1, settled=int(not again.obstacle))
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


def compared(plants, trials):
    with planted.bench() as bench:
        return outcomes(bench, plants, trials // 2)


LOSSY = Plant(write=0.7, describe=0.7)
ROWS = {
    **{name: (findings, case) for name, case in CASES.items()},
    "tasks_needed at a gap of 0.15": (settled_as_promised, CASES["a gap of 0.15"]),
    "tasks_needed at equal skill": (settled_as_promised, CASES["equal skill"]),
    "compare: another seed": (compared, (LOSSY, LOSSY)),
    "compare: a worse model": (compared, (Plant(write=0.9, describe=0.9), LOSSY)),
    "compare: a model that copies": (compared, (LOSSY, Plant(write=1, spells_out=True))),
}


def row(name):
    count, given = ROWS[name]
    return f"{name}: {dict(sorted(count(given, 200).items()))}"


if __name__ == "__main__":
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as processes:
        for line in processes.map(row, sys.argv[1:] or ROWS):
            print(line, flush=True)
