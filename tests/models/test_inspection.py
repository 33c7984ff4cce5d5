"""Log-likelihoods and hidden states, for each kind of model. Tokens are bytes here."""

import asyncio
import threading
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from driftloop_server.core.backend import Passage, Prompt, Sampling
from driftloop_server.core.errors import CannotProbeError, PromptTooLongError
from driftloop_server.models.llama import layer_watcher
from driftloop_server.models.llama.context import Span
from driftloop_server.models.llama.token_tree import pack_trees
from driftloop_server.models.llama.tree_context import TreeContext
from generating import replies
from random_models import KINDS, write_adapter

START = "longer.than.a.pass." * 4
PASSAGES = [
    Passage(START + middle, end) for middle in ("", "a", "ab") for end in ("a", "ab", "b" * 20)
]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8)), st.integers(1, 12))
def test_trees_hold_each_sequence_once_and_each_start_once(sequences, rows):
    found = {}
    for tree in pack_trees(sequences, rows=rows, paths=3):
        assert len(tree.paths) == 1 or (len(tree.paths) <= 3 and len(tree.tokens) <= rows)
        held = {number: [tree.tokens[row] for row in path] for number, path in tree.paths.items()}
        starts = {tuple(tokens[: n + 1]) for tokens in held.values() for n in range(len(tokens))}
        assert len(tree.tokens) == len(starts)
        for path in tree.paths.values():
            assert [tree.positions[row] for row in path] == list(range(len(path)))
        found |= held
    assert found == dict(enumerate(sequences))


def as_generated(model, passage):
    """From the context that writes replies, a token at a time."""
    context, tokens = model._engine._context, model.tokenizer.plain_tokens("".join(passage))
    seq_id = context.kv_cache.open()
    logits = [context.decode([Span(seq_id, [token])])[0][0].copy() for token in tokens[:-1]]
    scores = log_softmax(logits, axis=1)[range(len(logits)), tokens[1:]]
    return scores[-len(passage.continuation) :].sum()


@pytest.mark.parametrize("kind", KINDS)
def test_passages_read_together_measure_as_each_does_alone(make, load, kind):
    model = load(make(kind, layers=2, width=128))

    async def measured(passages):
        return await model.log_likelihoods(passages), await model.hidden_states(passages)

    async def both_ways():
        return await measured(PASSAGES), [await measured([passage]) for passage in PASSAGES[2::3]]

    (scores, states), alone = asyncio.run(both_ways())
    assert states.shape == (len(PASSAGES), 2, 128)
    np.testing.assert_allclose(scores[2::3], [each[0] for each, _ in alone], rtol=2e-3)
    np.testing.assert_allclose(states[2::3], [each[0] for _, each in alone], rtol=0.02, atol=0.05)
    assert scores[-1] == pytest.approx(as_generated(model, PASSAGES[-1]), rel=2e-3)


def test_an_adapter_changes_its_layer_and_not_the_one_before(make, load, tmp_path):
    random, path = np.random.default_rng(0), make(layers=2)
    change = [random.standard_normal(shape, np.float32) / 8 for shape in ((8, 256), (256, 8))]
    adapter = write_adapter(tmp_path / "adapter.gguf", {"blk.1.attn_output": change})
    base, adapted = (
        asyncio.run(load(path, each).hidden_states(PASSAGES)) for each in (None, adapter)
    )
    assert (np.abs(base - adapted).max(axis=(0, 2)) > 0).tolist() == [False, True]


def test_probing_changes_no_reply_even_when_it_is_cancelled(make, load):
    model, asked = load(make()), (Prompt("Hi"), Sampling(max_tokens=40, temperature=1))

    async def beside_probes():
        reading, cancelled, read = threading.Event(), threading.Event(), TreeContext.read

        def held_up(*arguments):
            reading.set()
            cancelled.wait()
            return read(*arguments)

        with patch.object(TreeContext, "read", held_up):
            probe = asyncio.create_task(model.hidden_states(PASSAGES))
            await asyncio.to_thread(reading.wait)
            assert probe.cancel()
            cancelled.set()
        return await asyncio.gather(model.generate(*asked), model.log_likelihoods(PASSAGES))

    reply, scores = asyncio.run(beside_probes())
    assert [reply] == replies(load(make()), asked)
    assert scores.tolist() == asyncio.run(model.log_likelihoods(PASSAGES)).tolist()


def test_a_graph_without_layer_outputs_and_a_long_passage_are_refused(make, load):
    model = load(make(layers=1), context=64)
    with pytest.raises(PromptTooLongError, match="Raise --context"):
        asyncio.run(model.log_likelihoods(PASSAGES))
    with (
        patch.object(layer_watcher, "_tensor_name", lambda _: b"unknown"),
        pytest.raises(CannotProbeError, match="hidden state for a llama model"),
    ):
        asyncio.run(model.hidden_states([Passage("a", "b")]))
