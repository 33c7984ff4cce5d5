"""Finds out whether this model, on this machine, computes the same bits in any batch."""

import llama_cpp as llama
import numpy as np

from driftloop_server.models.llama import native
from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.context import Context, Span

_PROMPT = 5
_NEIGHBOURS = (1, 2, 4, 19)  # other sequences in each pass, since kernels vary with the row count
_BLOCK_SEQUENCES = 8  # enough for 64 rows, where a shared attention would change its kernel
_WIDE_BLOCK_SEQUENCES = 64


def can_be_batch_invariant(weights: llama.llama_model_p) -> bool:
    """Rules out models that differ too seldom for a check of a few tokens to see it."""
    architecture = native.metadata(weights, "general.architecture")
    return not (
        llama.llama_model_is_recurrent(weights)  # llama.cpp may split off a lone row
        or architecture == "grok"  # no flash attention, so a cell's place in the pool counts
        or native.setting(weights, "attention.indexer.head_count")  # likewise
    )


def is_batch_invariant(context: Context) -> bool:
    random = np.random.default_rng(0)
    tokens = random.integers(context.vocabulary_size, size=context.kernels.pass_tokens).tolist()
    alone = _token_by_token(context, tokens, [0] * len(_NEIGHBOURS))
    same = np.array_equal(alone, _token_by_token(context, tokens, list(_NEIGHBOURS)))
    if same and context.rewinds:
        checked, rest = tokens[: _PROMPT + len(alone)], tokens[_PROMPT + len(alone) :]
        spans = [
            Span(context.kv_cache.open(), rest, 0),
            Span(context.kv_cache.open(), checked, len(alone)),
        ]
        same = np.array_equal(alone, context.decode(spans)[1])
        context.kv_cache.clear()
    if same and context.kernels.block_tokens:
        same = np.array_equal(alone, _in_a_block(context, tokens, len(alone)))
        same = same and np.array_equal(alone[0], _in_a_wide_block(context, tokens))
    return same


def _in_a_block(context: Context, tokens: list[int], outputs: int) -> Logits:
    run = tokens[: _PROMPT + outputs]
    spans = [Span(context.kv_cache.open(), run, outputs) for _ in range(_BLOCK_SEQUENCES)]
    logits = context.decode(spans)[-1].copy()
    context.kv_cache.clear()
    return logits


def _in_a_wide_block(context: Context, tokens: list[int]) -> Logits:
    """Runs the pass that a study has most often: one row for each of many that share a prompt."""
    prompt, kv_cache = tokens[:_PROMPT], context.kv_cache
    context.decode([Span(kv_cache.open(), prompt, outputs=0)])
    spans = [Span(kv_cache.open(prompt), [tokens[_PROMPT]]) for _ in range(_WIDE_BLOCK_SEQUENCES)]
    logits: Logits = context.decode(spans)[-1][0].copy()
    kv_cache.clear()
    return logits


def _token_by_token(context: Context, tokens: list[int], neighbours: list[int]) -> list[Logits]:
    kv_cache = context.kv_cache
    logits = []
    seq_id = kv_cache.open()
    context.decode([Span(seq_id, tokens[:_PROMPT], outputs=0)])
    for token, count in zip(tokens[_PROMPT:], neighbours, strict=False):
        most = count if context.rewinds else min(count, context.slots)
        others = [kv_cache.open() for _ in range(most)]
        spans = [Span(sequence, [token]) for sequence in (seq_id, *others)]
        own_rows = context.decode(spans)[0]
        logits.append(own_rows[0].copy())
        for other in others:
            kv_cache.close(other)
    kv_cache.close(seq_id)
    return logits
