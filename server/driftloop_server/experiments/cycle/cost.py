"""Estimates what a study will use, taking each reply to be about as long as the task's own."""

from collections.abc import Container, Iterator, Mapping

from driftloop import messages
from driftloop_sandbox import Value
from driftloop_server.core.backend import Sampling
from driftloop_server.core.language import MaskedTask, UnfitTaskError
from driftloop_server.experiments.cost import add_request, guess_prompt_tokens, guess_tokens
from driftloop_server.experiments.cycle.chain import Step
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.pilot import MOST_QUESTIONS
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.questions import (
    Question,
    make_questions,
    tests_not_to_guess,
    tests_to_ask,
)
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import ChainId, Modality, QuestionId

_FEWEST_TOKENS = 60  # a model says more than a one-line task does
_ANSWER_TOKENS, _PILOT_PROMPT_TOKENS = 10, 200


def estimate_cost(
    study: Study,
    prompts: Prompts,
    sampling: Sampling,
    steps_done: Mapping[ChainId, int],
    answered: Container[QuestionId],
) -> messages.CostEstimate:
    """`steps_done` has the number of a chain's steps that need not be taken."""
    estimate = messages.CostEstimate()
    for place, task in enumerate(study.tasks):
        try:
            masked = language_named(task.language).mask_task(task, study.masking)
        except UnfitTaskError:
            continue
        sizes = {Modality.TEXT: guess_tokens(masked.text), Modality.CODE: guess_tokens(masked.code)}
        replies = {modality: max(size, _FEWEST_TOKENS) for modality, size in sizes.items()}
        frames = _frames(masked, prompts)
        for chain in study.list_chains(task) if task.id not in study.set_aside else ():
            plan = chain.plan(study.cycles)
            for index in range(max(1, steps_done.get(chain, 0)), len(plan)):
                source, target = plan[index - 1], plan[index]
                frame, is_first = frames[source, target], index == 1
                add_request(
                    estimate,
                    frame + (sizes if is_first else replies)[source],
                    replies[target],
                    sampling,
                    longest_prompt=0 if is_first else frame + sampling.max_tokens,
                )
        is_asked = study.questions and task.has_text and task.id not in study.set_aside
        for question in _questions(masked, study, place) if is_asked else ():
            if question.id not in answered:
                prompt = guess_prompt_tokens(prompts.asking(question, masked.signature))
                add_request(estimate, prompt, _ANSWER_TOKENS, sampling)
    return estimate


def add_pilot(estimate: messages.CostEstimate, sampling: Sampling, answered: int) -> None:
    for _ in range(MOST_QUESTIONS - answered):
        add_request(estimate, _PILOT_PROMPT_TOKENS, _ANSWER_TOKENS, sampling)


def _questions(masked: MaskedTask, study: Study, place: int) -> Iterator[Question]:
    """Yields the task's questions, taking an output that only the reference knows to be fit."""
    values = [
        Value(f"unknown {number}")
        if test.output is None
        else masked.language.read_literal(test.output)
        for number, test in enumerate(masked.task.tests)
    ]
    asked = study.asked_tests.get(masked.task.id)
    tests = tests_to_ask(masked, values) if asked is None else asked
    unguessed = study.unguessed_tests.get(masked.task.id, tests_not_to_guess(tests, place))
    return make_questions(masked, values, tests, study.repeats, unguessed)


def _frames(masked: MaskedTask, prompts: Prompts) -> dict[tuple[Modality, Modality], int]:
    """Returns the tokens of each prompt without the text or code that it shows."""
    return {
        (source, target): guess_prompt_tokens(
            prompts.after(Step(0, source, ""), target, masked.signature)
        )
        for source in Modality
        for target in Modality
    }
