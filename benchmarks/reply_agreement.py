"""Checks that a model's greedy replies are llama-server's, token for token.

Each prompt asks for the program of a built-in task, with thinking off. llama-server is given the
very tokens that the engine read. Where the two part, this prints how close the choice was.
"""

import argparse
import asyncio
import json
import os
from contextlib import closing
from math import inf

from platformdirs import user_cache_path
from study_sides import PYTHON, LlamaServer

from driftloop_server.core.backend import Sampling, Thinking
from driftloop_server.core.language import Masking
from driftloop_server.core.settings import QUICK_START_MODEL, Settings
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.models.llama.token_tree import shared_length
from driftloop_server.models.weights.source import LocalSource
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.tasks.suite import suite_tasks

SAMPLING = Sampling(thinking=Thinking.OFF, max_tokens=64)


async def trace_first_replies(model, count):
    traces = []

    class Backend:
        prefills, deterministic, provenance = True, True, model.provenance

        async def generate(_, prompt, sampling, on_text):  # noqa: N805
            reply, trace = await model.traced(prompt, sampling)
            traces.append(trace)
            return reply

    steps = GeneratedSteps(dict.fromkeys(Modality, Backend()), Prompts.defaults(PYTHON), SAMPLING)

    async def write(task):
        masked, chain = PYTHON.mask_task(task, Masking.FUNCTIONS), ChainId(task.id, Modality.TEXT)
        await steps.translate(masked, chain, steps.origin(masked, chain), Modality.CODE)

    await asyncio.gather(*map(write, suite_tasks("all")[::3][:count]))
    return traces


def ask_for_choices(server, tokens, count):
    request = {"prompt": tokens, "n_predict": count, "temperature": 0, "n_probs": 20}
    body = json.dumps(request | {"cache_prompt": False}).encode()
    return server.ask("completion", body)["completion_probabilities"]


def find_leads(server, trace):
    """Returns None for equal replies, or else how far llama-server's token leads ours.

    The first lead is as it wrote. The second is when it reads the same tokens as a prompt, which
    takes other kernels. So the two differ only by its own rounding.
    """
    start = len(trace.tokens) - len(trace.distributions) + 1
    prompt, ours = trace.tokens[:start], trace.tokens[start:]
    choices = ask_for_choices(server, prompt, max(1, len(ours)))
    same = shared_length(ours, [choice["id"] for choice in choices])
    if same == len(ours):
        return None
    leads = []
    for choice in (choices[same], *ask_for_choices(server, prompt + ours[:same], 1)):
        chances = {each["id"]: each["logprob"] for each in choice["top_logprobs"]}
        leads.append(chances.get(choices[same]["id"], -inf) - chances.get(ours[same], -inf))
    return leads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", required=True, help="the program")
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--prompts", type=int, default=20, help="at most 20")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    options.gguf = LocalSource.parse(options.model).gguf(user_cache_path("driftloop"))
    with closing(LlamaModel(options.gguf, Settings(threads=options.threads))) as model:
        traces = asyncio.run(trace_first_replies(model, options.prompts))
    (server := LlamaServer(options, slots=1)).start()
    with server.process:
        try:
            leads = [find_leads(server, trace) for trace in traces]
        finally:
            server.process.terminate()
    tokens = sum(len(trace.distributions) - 1 for trace in traces)
    print(f"{leads.count(None)} of {len(leads)} replies are equal. Ours have {tokens} tokens.")
    for written, read in filter(None, leads):
        print(
            f"llama-server's token leads by {written:.3f} nats, and by {read:.3f} when it rereads."
        )


if __name__ == "__main__":
    main()
