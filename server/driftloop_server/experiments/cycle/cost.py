"""Estimates what a study will use, taking each reply to be about as long as the task's own."""

from collections.abc import Callable

from driftloop_server.core.backend import Sampling
from driftloop_server.core.language import MaskedTask, UnfitTaskError
from driftloop_server.experiments.cost import CostEstimate, tokens_in, tokens_of
from driftloop_server.experiments.cycle.chain import ChainId, Modality, Step
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.study import Study
from driftloop_server.languages import language_named

_FEWEST_TOKENS = 60  # a model says more than a one-line task does


def cost_of(
    study: Study, prompts: Prompts, sampling: Sampling, steps_done: Callable[[ChainId], int]
) -> CostEstimate:
    """`steps_done` gives the number of a chain's steps that need not be taken."""
    estimate = CostEstimate()
    for task in study.tasks:
        try:
            masked = language_named(task.language).mask_task(task, study.masking)
        except UnfitTaskError:
            continue
        sizes = {Modality.TEXT: tokens_in(masked.text), Modality.CODE: tokens_in(masked.code)}
        replies = {modality: max(size, _FEWEST_TOKENS) for modality, size in sizes.items()}
        frames = _frames(masked, prompts)
        for chain in study.chains_of(task.id) if task.id not in study.set_aside else ():
            plan = chain.plan(study.cycles)
            for index in range(max(1, steps_done(chain)), len(plan)):
                source, target = plan[index - 1], plan[index]
                frame, is_first = frames[source, target], index == 1
                estimate.add(
                    frame + (sizes if is_first else replies)[source],
                    replies[target],
                    sampling,
                    longest_prompt=0 if is_first else frame + sampling.max_tokens,
                )
    return estimate


def _frames(masked: MaskedTask, prompts: Prompts) -> dict[tuple[Modality, Modality], int]:
    """Returns the tokens of each prompt without the text or code that it shows."""
    return {
        (source, target): tokens_of(prompts.after(Step(0, source, ""), target, masked.signature))
        for source in Modality
        for target in Modality
    }
