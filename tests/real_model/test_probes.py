"""The probes on the real model: against transformers, and over real gRPC."""

import asyncio
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from driftloop import messages as m
from driftloop_server.core.backend import Passage
from driftloop_server.core.settings import Settings
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.models.weights.conversion_cache import converted

CODE = "def process(numbers):\n    return [n * n for n in numbers if n % 2 == 0]\n\n"
CALL = ">>> process([1, 2, 3, 4])\n[4, 1"
# This vocabulary joins no digit to what follows, so each of these texts has only one ending.
PASSAGES = [
    *(Passage(CODE + CALL, output) for output in ("6", "6, 1", ", 9")),
    Passage(CODE + "In words, part 1", ": square the even numbers, 你好 2"),
    Passage("Function 1", f":\n{CODE}{CALL}"),
]
LAYERS = [0, 14, 29]


@pytest.fixture(scope="module")
def original(safetensors):
    model = AutoModelForCausalLM.from_pretrained(safetensors, dtype=torch.float32)
    tokenizer, outputs = PreTrainedTokenizerFast.from_pretrained(safetensors), []
    for layer in LAYERS:  # the last of transformers' own `hidden_states` is after the final norm
        model.model.layers[layer].register_forward_hook(lambda *call: outputs.append(call[2][0]))
    scores, states = [], []
    for passage in PASSAGES:
        start = len(tokenizer(passage.context).input_ids)
        tokens = torch.tensor(tokenizer("".join(passage)).input_ids)
        with torch.no_grad():
            logits = model(tokens[None]).logits[0, start - 1 : -1]
        scores.append(logits.log_softmax(-1)[range(len(logits)), tokens[start:]].sum().item())
        states.append([output[start:].mean(0).numpy() for output in outputs[-len(LAYERS) :]])
    return scores, np.array(states)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quantization", "nats", "error"),
    [("F32", 0.03, 0.003), pytest.param("Q8_0", 1.5, 0.1, marks=pytest.mark.slow)],
)
def test_likelihoods_and_states_are_those_of_transformers(
    safetensors, cache, original, quantization, nats, error
):
    path = converted(safetensors, quantization, cache, name="it")
    with closing(LlamaModel(path, Settings(parallel=1, context=256))) as model:
        scores = asyncio.run(model.log_likelihoods(PASSAGES))
        states = asyncio.run(model.hidden_states(PASSAGES))[:, LAYERS]
    errors = np.linalg.norm(states - original[1], axis=2) / np.linalg.norm(original[1], axis=2)
    assert scores == pytest.approx(original[0], abs=nats)
    assert errors.max() < error


def test_it_matches_code_to_text(client):
    _, *items, last = client.run_probe(
        m.RunProbeRequest(limit=4, operations=2, probes=["answer", "matching"])
    )
    assert len(items) == 4
    figures = {figure.name: figure for figure in last.summary.figures}
    assert figures["answer_from_code"].baselines["no_function"].value == 0.25
    assert figures["code_for_text"].estimate.value > 0.7


@pytest.mark.slow
def test_features_are_read_from_its_layers(client):
    request = m.RunProbeRequest(limit=36, operations=2, probes=["features"])
    linear = list(client.run_probe(request))[-1].summary.figures[0]
    assert (linear.name, len(linear.by_layer)) == ("features_text_to_text", 30)
    assert linear.estimate.value > linear.baselines["shuffled_labels"].value + 0.1
