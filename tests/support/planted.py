"""Whole studies of a scripted model whose skill is known.

The real loop, extraction, sandbox, statistics and rule all take part. Each distinct program is
parsed and run only once, which is what makes hundreds of studies affordable.
"""

import asyncio
import math
import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from statistics import NormalDist
from unittest.mock import patch

import numpy as np

from driftloop import messages
from driftloop_sandbox import Sandbox
from driftloop_server.core.backend import Prompt, Provenance, Reply, Sampling
from driftloop_server.core.language import Masking
from driftloop_server.experiments.cycle import study
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.scoring import Scorers
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps
from driftloop_server.experiments.usage import Tally
from driftloop_server.languages import language_named
from driftloop_server.languages.python.language import Python
from driftloop_server.runs.ids import Modality
from driftloop_server.tasks.examples import has_examples
from driftloop_server.tasks.generator.drawing import graded_tasks, pipeline_tasks
from driftloop_server.tasks.origin import task_operations

PROMPTS = Prompts(
    Prompt("write $text"),
    Prompt("describe $code"),
    Prompt("paraphrase $text"),
    Prompt("rewrite $code"),
    Prompt("ask $call\n$function"),
    Prompt("ask $call\n$function"),
)
WRONG_CODE, WRONG_TEXT = "def func(*arguments):\n    return 'lost'", "Something else."
TRACE = "Let us trace `{}` with n = 3.\n```python\n[1, 2]\n```\nSo the function returns `{}`."
EXAMPLES = "\n\nExamples:\n"
SPELLING = {
    **{"(": "open paren", ")": "close paren", "[": "open bracket", "]": "close bracket"},
    **{":": "colon", ",": "comma", ".": "dot", "=": "equals", "+": "plus", "-": "minus"},
    **{"*": "star", "<": "less than", ">": "greater than", "%": "percent", "'": "quote"},
}
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Plant:
    """A plant gives a model's mean chance of success at each job, and the study that it meets.

    Each task has a difficulty that all jobs share, with a standard deviation of one probit, and
    half as much again of its own for each source.

    Attributes:
        misreads: The share of programs from which it answers nothing right.
        is_steady: A call's luck is the same from both sources, so equal skill gives equal answers.
        thinks: Its median reasoning from text and from code, as shares of the limit on that.
        by_operation: The standard deviation, in probits, of an operation's lead from text.
        cut: The jobs in which the token limit cuts 40% of the replies. "code" is answering from it.
        traces: From code, it often goes through other values before it gives its answer.
        difficulty: That of the tasks. At 0 they come from the 23 operations on lists.
        texts: "with examples" adds examples, with which the model never fails. "vague" edits them.
    """

    text: float = 0.6
    code: float = 0.6
    write: float = 0.8
    describe: float = 1
    misreads: float = 0
    is_steady: bool = False
    thinks: tuple[float, float] = (0, 0)
    by_operation: float = 0
    cut: tuple[str, ...] = ()
    spells_out: bool = False
    copies_when_stuck: bool = False
    traces: bool = False
    texts: str = ""
    tasks: int = 150
    difficulty: int = 4
    starts: tuple[Modality, ...] = ()
    controls: bool = False
    questions: bool = True


def spelled_out(code):
    return " ".join(SPELLING.get(token, token) for token in re.findall(r"\w+|\S", code))


class PlantedModel:
    """It paraphrases and rewrites by copying. `population` seeds what is hard for it."""

    prefills = deterministic = True
    provenance = Provenance()

    def __init__(self, plant, masked_tasks, population):
        self._plant, self._shown = plant, {}
        self._luck = cache(lambda *key: Random(f"{population} {key}").gauss())
        for masked in masked_tasks:
            text, code = masked.text.partition(EXAMPLES)[0], masked.code
            self._shown |= {text: ("text", masked), code: ("code", masked)}
            self._shown |= {spelled_out(code): ("code", masked)} if plant.spells_out else {}

    async def require_room(self, prompt, sampling):
        pass

    async def generate(self, prompt, sampling, on_text=None):
        job, given = prompt.message.split(" ", 1)
        call, given = given.split("\n", 1) if job == "ask" else ("", given)
        shown, has_examples, _ = given.partition(EXAMPLES)
        if job in ("paraphrase", "rewrite"):
            return Reply(given)
        source, masked = self._shown.get(shown, ("nothing", None))
        job, random = source if job == "ask" else job, Random(sampling.seed)
        if self.is_cut(job, random):
            return Reply("Let me see", truncated=True)
        if self.reasoning_tokens(job, random) > sampling.max_thinking_tokens:
            return Reply("'a guess'", reasoning="Let me see", reasoning_closed=True)
        succeeds = masked and (has_examples or self.succeeds(job, masked.task, call, random))
        if call:
            outputs = (
                (t.output for t in masked.task.tests if call == f"func({t.input})")
                if succeeds
                else ()
            )
            answer = next(iter(outputs), "'no such thing'")
            is_traced = self._plant.traces and job == "code" and random.random() < 0.35
            return Reply(TRACE.format(call, answer) if is_traced else answer)
        if job == "write":
            return Reply(masked.code if succeeds else WRONG_CODE)
        if masked and self._plant.spells_out:
            return Reply(spelled_out(masked.code))
        if masked and self._plant.copies_when_stuck and not succeeds:
            return Reply(masked.code)
        return Reply(masked.text.partition(EXAMPLES)[0] if succeeds else WRONG_TEXT)

    def is_cut(self, job, random):
        return job in self._plant.cut and random.random() < 0.4

    def reasoning_tokens(self, job, random):
        median = dict(zip(("text", "code"), self._plant.thinks, strict=True)).get(job, 0)
        return median and median * Sampling.max_thinking_tokens * math.exp(random.gauss(0, 0.7))

    def succeeds(self, job, task, call, random):
        plant = self._plant
        if job == "code" and _NORMAL.cdf(self._luck(task.id, "misread")) < plant.misreads:
            return False
        draw = _NORMAL.cdf(self._luck(task.id, call)) if plant.is_steady else random.random()
        return draw < self._chance(job, task)

    def _chance(self, job, task):
        mean, operations = getattr(self._plant, job), task_operations(task.id, task.features)
        if mean in (0, 1):
            return mean
        half = {"text": 0.5, "code": -0.5}.get(job, 0) * self._plant.by_operation
        lead = half * sum(map(self._luck, operations)) / len(operations) ** 0.5
        own = "any job" if self._plant.is_steady else job
        luck = self._luck(task.id) + 0.5 * self._luck(task.id, own) + lead
        return _NORMAL.cdf(_NORMAL.inv_cdf(mean) * (2.25 + half**2) ** 0.5 + luck)


class Bench:
    """A bench is the sandbox and the encoder of every trial."""

    cpu_seconds = 3.0

    def __init__(self, sandbox):
        self._run = cache(sandbox.run)

    async def run(self, code, entry_point, tests):
        return self._run(code, entry_point, tuple(tests))

    async def embed(self, text):
        return np.array([1.0, 0.0] if text == WRONG_TEXT else [0.0, 1.0])

    def study(self, plant, seed, population=None):
        """Returns the summary and the tasks' results. `population` also draws the tasks."""
        population = seed if population is None else population
        pool = task_pool(plant.difficulty, max(plant.tasks, 300), plant.texts)
        tasks = Random(population).sample(pool, plant.tasks)
        masked = [language_named("python").mask_task(task, Masking.FUNCTIONS) for task in tasks]
        writers = dict.fromkeys(Modality, PlantedModel(plant, masked, population))
        models = GeneratedSteps(writers, PROMPTS, Sampling(temperature=1, seed=seed))
        design = Study(
            tasks=tasks,
            cycles=1,
            starts=plant.starts,
            controls=plant.controls,
            questions=plant.questions,
            only_questions=not plant.starts,
            examples_removed=bool(plant.starts) and has_examples(tasks),
        )
        run = study.StudyRun(design, models, Scorers(self, self))

        async def emit(_):
            pass

        return asyncio.run(run.run(emit, Tally(messages.Started()))), run._results


@cache
def task_pool(difficulty, count, texts):
    def edited(task):
        calls = [f">>> {task.entry_point}({test.input})\n{test.output}" for test in task.tests[:3]]
        more = {"with examples": EXAMPLES + "\n".join(calls), "vague": " Or thereabouts."}
        return replace(task, text=task.text + more.get(texts, ""))

    tasks = graded_tasks(count, 0, difficulty) if difficulty else pipeline_tasks(count, 0, 3)
    return list(map(edited, tasks))


@contextmanager
def bench():
    python = Python()
    remembering = {
        name: staticmethod(cache(getattr(python, name)))
        for name in (
            "mask_task",
            "extract_program",
            "mask_program",
            "compute_shape",
            "read_literal",
        )
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(Python, **remembering))
        stack.enter_context(patch.object(study, "find_origin", cache(study.find_origin)))
        yield Bench(stack.enter_context(Sandbox()))
