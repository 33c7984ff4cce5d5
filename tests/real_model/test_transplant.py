"""The transplant through llama.cpp: against transformers, and on the real model over real gRPC."""

import asyncio
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from driftloop import messages as m
from driftloop_server.core.settings import Settings
from driftloop_server.core.transplants import Receiver
from driftloop_server.models.llama.model import LlamaModel
from random_models import random_model

DONORS = [[f"def.f(n):{body}>>>f({n})" for n in (3, 14)] for body in ("n+1", "n*n*n", "-n")]
RECEIVER = Receiver(">>>f(5)", ["6\n", "125\n", "120\n", "-5\n"], [1, 3])
SCORED = ["6", "125", "120", "-"]


@torch.no_grad()
def score_with_hooks(model, tokenize, donor, layer, answer):
    block, states = model.model.layers[layer - 1], []
    with block.register_forward_hook(lambda *call: states.append(call[2][0, -1])):
        for prompt in donor:
            model(torch.tensor([tokenize(prompt)]))
    last, tokens = len(tokenize(RECEIVER.prompt)) - 1, tokenize(RECEIVER.prompt + answer)

    def write(_block, _inputs, output):
        output[0, last] = torch.stack(states).mean(0)

    with block.register_forward_hook(write):
        logits = model(torch.tensor([tokens])).logits[0, last:-1]
    return logits.log_softmax(-1)[range(len(logits)), tokens[last + 1 :]].sum().item()


def test_scores_are_those_of_transformers(tmp_path):
    path = random_model(tmp_path / "float.gguf")
    original = AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file=path.name)
    with closing(LlamaModel(path, Settings(threads=1, context=256))) as model:
        [found] = asyncio.run(model.transplant(DONORS, [RECEIVER])).log_probabilities
        expected = [
            score_with_hooks(original, model.tokenizer.plain_tokens, donor, layer, answer)
            for donor in DONORS
            for layer in RECEIVER.layers
            for answer in SCORED
        ]
    assert found.ravel() == pytest.approx(expected, abs=0.03)
    assert np.ptp(found, axis=0).mean() > 0.5  # so the donors matter far more than that


def test_a_real_state_moves_the_receivers(client):
    started, event, last = client.run_probe(m.RunProbeRequest(probes=["transplant"], limit=4))
    assert started.started.probe.transplant_layers == [9, 12, 15, 18, 21, 24, 27]
    donors = event.transplanted.donors
    assert len({tuple(donor.log_probabilities) for donor in donors}) == len(donors) == 20
    assert all(max(donor.log_probabilities) < 0 and 20 < donor.tokens < 90 for donor in donors)
    assert last.summary.metrics["transplant_gap"].count == 4
    assert last.summary.verdict.finding == m.FINDING_INCONCLUSIVE
