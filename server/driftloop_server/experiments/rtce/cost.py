"""Estimates what an RTCE run will use."""

from collections.abc import Callable
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Prompt
from driftloop_server.experiments.cost import add_request, guess_prompt_tokens
from driftloop_server.experiments.rtce.items import Item, RtceTask
from driftloop_server.experiments.rtce.questions import as_json
from driftloop_server.experiments.rtce.trials import RtceDesign

_WORKING_TOKENS = 250  # a guess at what a model writes before its answer, and in a critique


def estimate_cost(
    design: RtceDesign, rounds_done: Callable[[Item, RtceTask, int], int]
) -> messages.CostEstimate:
    """`rounds_done` gives the number of recorded attempts at an item's task and sample."""
    estimate, sampling = messages.CostEstimate(), design.sampling
    shorter = replace(sampling, max_tokens=max(1, sampling.max_tokens // 2))
    working = 0 if design.questions.direct else _WORKING_TOKENS
    for item in (item for item in design.items if item.is_asked):
        for task in design.tasks:
            # Encodings are mostly digits and punctuation, at about two characters a token.
            reply = working + len(as_json(item.encoding if task.asks_encoding else item.text)) // 2
            asked = guess_prompt_tokens(Prompt(design.questions.question(item, task)))
            rounds = 1 if task is RtceTask.CHAINED else design.rounds + 1
            for sample in range(design.samples):
                for round_ in range(rounds_done(item, task, sample), rounds):
                    prompt = longest = asked
                    if round_:
                        prompt, longest = asked + reply, asked + sampling.max_tokens
                        add_request(
                            estimate, prompt, _WORKING_TOKENS, shorter, longest_prompt=longest
                        )
                        prompt, longest = prompt + _WORKING_TOKENS, longest + shorter.max_tokens
                    add_request(estimate, prompt, reply, sampling, longest_prompt=longest)
    return estimate
