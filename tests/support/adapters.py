"""Logits from llama.cpp, with an adapter or without, and from torch."""

from contextlib import closing

import torch

from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Context, ContextSetup, Span


def served_logits(path, tokens, adapter=None):
    weights = native.load_weights(path)
    adapter = adapter and native.load_adapter(weights, adapter)
    with closing(
        Context(ContextSetup(weights, adapter=adapter), slots=1, most_cells=256)
    ) as context:
        return context.decode([Span(context.kv_cache.open(), tokens, len(tokens))])[0].copy()


def torch_logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()
