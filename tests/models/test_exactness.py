"""No bit of a logit depends on the batch, on a shared start, on a draft or on compacting."""

from random import Random

import numpy as np
import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.settings import KV_CACHE_TYPES
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Context, ContextSetup, Span
from driftloop_server.models.llama.exactness import is_batch_invariant
from driftloop_server.models.llama.kernels import WIDE_PASS_TOKENS, Kernels
from generating import replies, rows_in, watching, without_shortcuts
from random_models import KINDS, write_adapter

OTHER_KV_CACHES = [each for each in KV_CACHE_TYPES if each not in ("f16", "q4_0")]
LOADING = "driftloop_server.models.llama.loading"
# Some start alike, some are equal, some take several passes, and all are longer than the window.
REQUESTS = [
    (
        Prompt(f"The start that they share. {n % 9} {'and so on ' * (n % 9 * 2)}"),
        Sampling(max_tokens=12 + n % 7 * 4, temperature=n % 2 / 2, seed=n),
    )
    for n in range(24)
]
# Each of these has a start of its own, so that together they fill the pool of cells.
REQUESTS += [(Prompt(f"{n} fills " * 20), Sampling(max_tokens=9, seed=n)) for n in range(24, 40)]
REQUESTS = REQUESTS[::2] + REQUESTS[1::2]


def assert_exact(load, path, adapter=None, **settings):
    one, many = (load(path, adapter, parallel=slots, **settings) for slots in (1, 4))
    with watching() as alone:
        expected = replies(without_shortcuts(one), *REQUESTS)
    with watching() as together:
        assert replies(many, *reversed(REQUESTS)) == expected[::-1]
    assert together.logits == alone.logits
    assert alone.logits.total() == sum(reply.tokens for reply in expected)
    assert (many.provenance.exact, together.compactions > 0) == (True, True)
    return alone, together


@pytest.mark.thorough
@pytest.mark.parametrize(
    "kind",
    [
        kind if kind in ("dense", "hybrid") else pytest.param(kind, marks=pytest.mark.slow)
        for kind in sorted(KINDS.keys() - {"recurrent"})
    ],
)
def test_each_architecture(make, load, kind):
    alone, together = assert_exact(load, make(kind, "Q4_K_M", layers=2))
    spans = [span for spans in together.passes for span in spans]
    drafted = any(span.outputs > 1 for span in spans)
    shared = rows_in(together.passes) < rows_in(alone.passes)
    assert drafted == shared == (kind != "hybrid")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    ["dense BF16", "dense IQ4_NL", "experts F16", "hybrid F16"],
)
def test_other_weight_types(make, load, model):
    assert_exact(load, make(*model.split(), layers=2))


@pytest.mark.slow
def test_with_tiled_weights(make, load):
    assert_exact(load, make("dense", "Q6_K", layers=2))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "kv_cache"),
    [
        ("dense", "q4_0"),
        *(pytest.param("dense", each, marks=pytest.mark.slow) for each in OTHER_KV_CACHES),
        pytest.param("sliding window", "q8_0", marks=pytest.mark.slow),
        pytest.param("hybrid", "q8_0", marks=pytest.mark.slow),
    ],
)
def test_with_another_type_of_kv_cache(make, load, kind, kv_cache):
    assert_exact(load, make(kind, "Q8_0", layers=2), kv_cache=kv_cache)


@pytest.mark.slow
def test_with_an_adapter(make, load, tmp_path):
    random = np.random.default_rng(0)
    first, second = (random.standard_normal(s, np.float32) / 16 for s in ((8, 256), (256, 8)))
    adapter = write_adapter(tmp_path / "adapter", {"blk.0.attn_q": (first, second)})
    assert_exact(load, make("dense", "Q8_0", layers=2), adapter)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["dense", "sliding window"])
def test_any_order_of_sharing_reading_rewinding_and_closing(make, kind):
    weights = native.load_weights(make(kind, layers=2))
    context, fresh = (Context(ContextSetup(weights), slots=4, most_cells=384) for _ in range(2))
    kv_cache, held, random = context.kv_cache, {}, Random(0)

    def read_afresh(tokens):
        fresh.kv_cache.clear()
        seq_id = fresh.kv_cache.open()
        return [fresh.decode([Span(seq_id, tokens[at:][:50])]) for at in range(0, len(tokens), 50)]

    with watching() as seen:
        for _ in range(100):
            while len(held) < 4:
                start = random.choice([[], *held.values()])[: random.randrange(60)]
                seq_id = kv_cache.open(start)
                held[seq_id] = start[: kv_cache.length(seq_id)]
            spans = [
                Span(seq_id, random.sample(range(99), random.randint(1, 12))) for seq_id in held
            ]
            for (seq_id, tokens, _), logits in zip(spans, context.decode(spans), strict=True):
                held[seq_id] += tokens
                if random.random() < 0.3:
                    assert np.array_equal(logits, read_afresh(held[seq_id])[-1][0])
                del held[seq_id][len(held[seq_id]) - random.randrange(len(tokens)) :]
                kv_cache.rewind(seq_id, len(held[seq_id]))
                if len(held[seq_id]) > 80:
                    kv_cache.close(seq_id, keep=random.random() < 0.5)
                    del held[seq_id]
    assert seen.compactions


def assert_exact_in_blocks(load, path):
    requests = [
        (Prompt(f"{n} and so on. " * (1 + n % 3)), Sampling(max_tokens=8, temperature=1, seed=n))
        for n in range(100)
    ]
    wide, narrow = load(path), load(path, parallel=2)
    with watching() as first:
        replies(wide, *requests)
    with watching() as second:
        replies(narrow, *requests)
    assert first.logits == second.logits
    assert max(rows_in([spans]) for spans in first.passes) > 200
    assert max(map(len, first.passes)) > 64
    return wide


@pytest.mark.thorough
@pytest.mark.parametrize(
    "model",
    [
        "dense Q8_0",
        *(
            pytest.param(model, marks=pytest.mark.slow)
            for model in ("dense F16", "dense Q4_0", "dense Q4_K_M", "dense Q6_K", "experts Q4_K_M")
        ),
    ],
)
def test_wide_blocks(make, load, model):
    assert_exact_in_blocks(load, make(*model.split(), layers=2))


@pytest.mark.thorough
@pytest.mark.skipif("AVX2 = 1" not in native.build(), reason="another CPU has no tiles")
def test_q4_k_takes_tiles_where_they_are_faster_and_says_so(make, load, monkeypatch):
    monkeypatch.setattr("driftloop_server.models.llama.kernels._tiles_beat_repacking", lambda: True)
    model = assert_exact_in_blocks(load, make("dense", "Q4_K_M", layers=2))
    assert model.provenance.build.endswith("not repacked, tiled")


def test_a_model_whose_blocks_share_one_attention_keeps_to_narrow_passes(make, load, monkeypatch):
    monkeypatch.setenv("LLAMA_KV_ROWS_DISABLE", "1")
    model = load(make(layers=2))
    kernels = model._engine._context.kernels
    assert (model.provenance.exact, kernels.block_tokens, kernels.repacked) == (True, 0, True)


def test_more_slots_than_a_pass_has_rows(make, load):
    path = make("dense", "Q8_0", layers=2)
    requests = [(Prompt(str(n)), Sampling(max_tokens=4, seed=n)) for n in range(300)]
    wide, narrow = load(path, parallel=256, context=16), load(path, parallel=2)
    with watching() as first:
        replies(wide, *requests)
    with watching() as second:
        replies(narrow, *requests)
    assert first.logits == second.logits


def test_a_build_with_blas_keeps_its_passes_below_32_rows(make, load, monkeypatch):
    monkeypatch.setattr(native, "has_blas", lambda: True)
    model = load(make(layers=1), parallel=40)
    with watching() as seen:
        replies(model, *REQUESTS[:6])
    assert (model.provenance.exact, max(rows_in([spans]) for spans in seen.passes)) == (True, 28)


def test_the_check_at_loading_finds_a_kernel_that_goes_by_the_batch(make):
    weights, sizes = native.load_weights(make()), {"slots": 4, "most_cells": 1024}
    assert is_batch_invariant(Context(ContextSetup(weights), **sizes))
    wide = Kernels(pass_tokens=WIDE_PASS_TOKENS)
    assert not is_batch_invariant(Context(ContextSetup(weights, wide), **sizes))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["dense", pytest.param("experts", marks=pytest.mark.slow)])
def test_repacked_weights_are_exact_in_padded_passes_on_any_number_of_threads(make, load, kind):
    path = make(kind, "Q4_0", layers=2)
    assert_exact(load, path)
    one, three = (load(path, threads=threads) for threads in (1, 3))
    assert one._engine._context.kernels.repacked
    with watching() as first:
        replies(one, REQUESTS[0])
    with watching() as second:
        replies(three, REQUESTS[0])
    assert first.logits == second.logits


@pytest.mark.skipif("AVX2 = 1" not in native.build(), reason="another CPU may not repack Q4_K")
def test_repacked_weights_that_fail_the_check_give_way_to_plain_ones(make, load, monkeypatch):
    unpadded = Kernels(repacked=True)
    monkeypatch.setattr(f"{LOADING}.kernels_for", lambda *_, **__: unpadded)
    model = load(make("dense", "Q4_K_M", layers=2))
    assert (model.provenance.exact, model._engine._context.kernels.repacked) == (True, False)


def test_a_recurrent_model_reuses_its_slots_and_claims_exactness_only_with_one(make, load):
    one, many = (load(make("recurrent", "Q8_0", layers=2), parallel=slots) for slots in (1, 4))
    assert (one.provenance.exact, many.provenance.exact) == (True, False)
    assert replies(many, *REQUESTS[:12]) == replies(one, *reversed(REQUESTS[:12]))[::-1]


def test_a_model_that_fails_the_check_is_exact_only_with_one_slot(
    make, load, monkeypatch, tmp_path
):
    monkeypatch.setattr(f"{LOADING}.is_batch_invariant", lambda _: False)
    one, many = (load(make(layers=2), parallel=slots, cache_dir=tmp_path) for slots in (1, 4))
    assert (one.provenance.exact, many.provenance.exact) == (True, False)
    with watching() as first:
        replies(one, REQUESTS[0])
    with watching() as again:
        replies(one, REQUESTS[0])
    assert again.passes == first.passes
