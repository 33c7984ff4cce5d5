"""Chooses the difficulty at which a model is off both floor and ceiling, on tasks of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from statistics import fmean

from driftloop_server.core.errors import PromptTooLongError, WithheldReplyError
from driftloop_server.core.language import MaskedTask
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.predictions import Prediction, Status, judged
from driftloop_server.experiments.cycle.questions import (
    CALLS_A_TASK,
    Question,
    make_questions,
    tests_to_ask,
)
from driftloop_server.experiments.cycle.step_sources import StepSource
from driftloop_server.experiments.jobs import running_jobs
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import Source
from driftloop_server.stats.estimate import Estimate, estimate
from driftloop_server.tasks.generator.composing import DIFFICULTIES
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.generator.splits import Split

_TASKS = 16
_TARGET = 0.6  # right answers from text, which leaves room for a gap either way
MOST_QUESTIONS = len(DIFFICULTIES).bit_length() * _TASKS * CALLS_A_TASK


@dataclass(frozen=True)
class Pilot:
    """A pilot holds what was tried and chosen. Its fields mirror Pilot in prediction.proto."""

    difficulty: int
    right_from_text: Mapping[int, Estimate]
    total_tokens: int


OnAnswer = Callable[[Prediction], Awaitable[None]]


async def pilot(models: StepSource, study: Study, on_answer: OnAnswer) -> Pilot:
    """Bisects the difficulties, and takes the one tried that came nearest the target."""
    tried, tokens = dict[int, Estimate](), 0
    left = DIFFICULTIES
    while left:
        difficulty = left[middle := (len(left) - 1) // 2]
        by_task = await _predictions(difficulty, models, study, on_answer)
        made = [prediction for of_task in by_task for prediction in of_task]
        tokens += sum(each.total_tokens for each in made)
        shares = [fmean(each.status is Status.PASSED for each in of_task) for of_task in by_task]
        tried[difficulty] = estimate(shares)
        left = left[middle + 1 :] if tried[difficulty].value > _TARGET else left[:middle]
    # Of equals, the last one tried, which at a floor is the easiest and at a ceiling the hardest.
    best = min(reversed(tried), key=lambda difficulty: abs(tried[difficulty].value - _TARGET))
    easiest = tried.get(DIFFICULTIES[0])
    if easiest and easiest.value <= tried[best].value <= min(easiest.high, _TARGET):
        best = DIFFICULTIES[0]  # near the floor, a lucky answer is no reason for harder tasks
    return Pilot(best, tried, tokens)


async def _predictions(
    difficulty: int, models: StepSource, study: Study, on_answer: OnAnswer
) -> list[list[Prediction]]:
    """Returns the predictions from each task's text, without those that were withheld."""

    async def ask(masked: MaskedTask, question: Question) -> Prediction | None:
        try:
            made = judged(question, await models.ask(masked, question), masked.language)
        except (WithheldReplyError, PromptTooLongError) as error:
            missed.append(error)
            return None
        await on_answer(made)
        return made

    asking, missed = [], list[Exception]()
    tasks = await asyncio.to_thread(
        graded_tasks, _TASKS, 0, difficulty, split=Split.PILOT, language=study.language
    )
    async with running_jobs(study.parallel) as jobs:
        for task in tasks:
            masked = language_named(task.language).mask_task(task, study.masking)
            values = [masked.language.read_literal(test.output or "") for test in task.tests]
            questions = make_questions(masked, values, tests_to_ask(masked, values))
            from_text = [each for each in questions if each.id.source is Source.TEXT]
            asking.append([await jobs.start(ask, masked, each) for each in from_text])
    by_task = [[made for job in of_task if (made := await job)] for of_task in asking]
    if not any(by_task):
        raise WithheldReplyError(f"the pilot got no answer: {missed[-1]}")
    return list(filter(None, by_task))
