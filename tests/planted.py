"""Whole studies of a scripted model whose losses are known. Run it to print the calibration table.

The real loop, extraction, sandbox, statistics and rule all take part. Each distinct program is
parsed and run only once, which is what makes hundreds of studies affordable.
"""

import asyncio
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from random import Random
from statistics import NormalDist
from unittest.mock import patch

import numpy as np

from driftloop_sandbox import Sandbox
from driftloop_server.core.backend import Prompt, Provenance, Reply, Sampling
from driftloop_server.core.language import Masking
from driftloop_server.experiments.cycle import study
from driftloop_server.experiments.cycle.chain import Modality
from driftloop_server.experiments.cycle.comparison import compare
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.scoring import Chain, Scorers
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps
from driftloop_server.experiments.cycle.verdict import MARGIN
from driftloop_server.languages import language_named
from driftloop_server.languages.python.language import Python
from driftloop_server.tasks.generator import generated_tasks

TRIALS = 100
PROMPTS = Prompts(
    Prompt("write $text"),
    Prompt("describe $code"),
    Prompt("paraphrase $text"),
    Prompt("rewrite $code"),
)
WRONG_CODE, WRONG_TEXT = "def func(numbers):\n    return 'lost'", "Something else."


@dataclass(frozen=True)
class Plant:
    """The mean chance that each kind of step loses the behaviour.

    `spread` is the standard deviation of the tasks' difficulty, in probits, shared by all steps.
    """

    write: float = 0
    describe: float = 0
    paraphrase: float = 0
    rewrite: float = 0
    spread: float = 0
    tasks: int = 150


class PlantedModel:
    prefills = deterministic = True
    provenance = Provenance()

    def __init__(self, plant, masked_tasks, population):
        self._plant = plant
        random = Random(population)
        self._difficulty = {task.task.id: random.gauss(0, plant.spread) for task in masked_tasks}
        self._masked_tasks = {
            form: task for task in masked_tasks for form in (task.text, task.code)
        }

    async def require_room(self, prompt, sampling):
        pass

    async def generate(self, prompt, sampling, on_text=None):
        kind, given = prompt.message.split(" ", 1)
        masked = self._masked_tasks.get(given)
        kept = masked and Random(sampling.seed).random() >= self._chance_of_loss(kind, masked)
        if kind in ("write", "rewrite"):
            return Reply(masked.code if kept else WRONG_CODE)
        return Reply(masked.text if kept else WRONG_TEXT)

    def _chance_of_loss(self, kind, masked):
        mean, normal = getattr(self._plant, kind), NormalDist()
        stretch = (1 + self._plant.spread**2) ** 0.5
        return mean and normal.cdf(
            normal.inv_cdf(mean) * stretch + self._difficulty[masked.task.id]
        )


class Bench:
    """The sandbox and the encoder of every trial."""

    cpu_seconds = 3.0

    def __init__(self, sandbox, trials):
        self._trials = range(trials)
        self._run = cache(sandbox.run)
        self._tasks = cache(lambda count: generated_tasks(count, seed=0, operations=3))

    async def run(self, code, entry_point, tests):
        return self._run(code, entry_point, tuple(tests))

    async def embed(self, text):
        return np.array([1.0, 0.0] if text == WRONG_TEXT else [0.0, 1.0])

    def events(self, plant, seed, population, **design):
        tasks = self._tasks(plant.tasks)
        masked_tasks = [
            language_named("python").mask_task(task, Masking.FUNCTIONS) for task in tasks
        ]
        writers = dict.fromkeys(Modality, PlantedModel(plant, masked_tasks, population))
        models = GeneratedSteps(writers, PROMPTS, Sampling(temperature=1, seed=seed))
        events = []

        async def emit(event):
            events.append(event)

        design = study.Study(tasks=tasks, cycles=1, **design)
        asyncio.run(study.StudyRun(design, models, Scorers(self, self)).run(emit))
        return events

    def findings(self, plant):
        """Also counts the trials that `asymmetry` alone, without its partner, would contradict."""
        counts = Counter()
        for n in self._trials:
            summary = self.events(plant, n, n, controls=True)[-1]
            counts[summary.verdict.finding.value] += 1
            counts["by asymmetry alone"] += summary.metrics["asymmetry"].high < MARGIN
        return counts

    def outcomes(self, first, second):
        def chains(plant, seed, population):
            events = self.events(plant, seed, population, starts=[Modality.CODE])
            return [event for event in events if isinstance(event, Chain)]

        pairs = ((chains(first, n, n), chains(second, TRIALS + n, n)) for n in self._trials)
        return Counter(compare(*pair).outcome.value for pair in pairs)


@contextmanager
def bench(trials=TRIALS):
    remembering = {
        "mask_task": cache(Python.mask_task),
        **{
            name: staticmethod(cache(getattr(Python, name)))
            for name in ("program_in", "mask_program", "shape_of")
        },
    }
    with Sandbox() as sandbox, patch.multiple(Python, **remembering):
        yield Bench(sandbox, trials)


READING = Plant(describe=0.3)
WRITING = Plant(write=0.3)
EQUAL = Plant(write=0.3, describe=0.3)

if __name__ == "__main__":
    with bench() as scorers:
        for plant in (
            READING,
            WRITING,
            EQUAL,
            Plant(describe=0.3, paraphrase=0.3),
            Plant(write=0.3, describe=0.3, spread=1),
            Plant(write=0.1, describe=0.4, spread=1),
            Plant(write=0.1, describe=0.1, tasks=600),
            Plant(write=0.3, describe=0.45, spread=1, tasks=600),
        ):
            print(plant, dict(scorers.findings(plant)), flush=True)
        for pair in ((EQUAL, EQUAL), (Plant(write=0.1, describe=0.1), EQUAL)):
            print(*pair, dict(scorers.outcomes(*pair)), flush=True)
