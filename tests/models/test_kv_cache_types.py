"""A model's KV cache has the type that was asked for, and takes what the run file says."""

import asyncio

import gguf
import llama_cpp as llama
import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.llama.cache_layout import count_cell_bytes
from driftloop_server.models.llama.context import Span
from driftloop_server.models.llama.header import Header
from driftloop_server.models.sources import parse_sources
from generating import replies
from random_models import write

ASKED = Prompt("Hi", "So"), Sampling(max_tokens=24)
BOOKKEEPING = 12  # a saved cell also has its position and its sequence


@pytest.mark.parametrize(
    ("spec", "alias", "place", "tag"),
    [
        ("m.gguf+kv:q4_0", "m+kv:q4_0", "m.gguf", None),
        ("owner/repo:Q8_0+KV:Q4_0", "repo:Q8_0+kv:q4_0", "owner/repo", "Q8_0"),
        ("Q8_0+kv:q4_0=owner/repo:Q8_0+kv:q4_0", "Q8_0+kv:q4_0", "owner/repo", "Q8_0"),
        ("https://hf.co/owner/repo+kv:q4_0", "repo+kv:q4_0", "owner/repo", None),
        ("c++/m-F16.gguf:Q8_0+kv:q4_0", "m-F16:Q8_0+kv:q4_0", "c++/m-F16.gguf", "Q8_0"),
    ],
)
def test_a_source_may_end_in_the_type(spec, alias, place, tag):
    [source] = parse_sources([spec], [])
    assert (source.alias, source.place, source.tag, source.kv_cache) == (alias, place, tag, "q4_0")


@pytest.mark.parametrize("suffix", ["+kv:q4_k", "+kv:", "+kv:q4_0:Q8_0"])
def test_a_bad_type_is_refused_with_the_good_ones(suffix):
    with pytest.raises(ModelLoadError, match=r"is not a type of KV cache.* q8_0"):
        parse_sources([f"owner/repo{suffix}"], [])


def test_the_flag_is_refused_where_it_would_do_nothing():
    async def start():
        Catalog(Settings(models=("http://models.invalid/v1#m",), kv_cache="q8_0"))

    with pytest.raises(ModelLoadError, match="--kv-cache needs a model that runs here"):
        asyncio.run(start())


@pytest.mark.parametrize(
    ("kind", "kv_cache"),
    [("dense", "f16"), ("dense", "bf16"), ("dense", "q4_0"), ("hybrid", "q8_0")],
)
def test_the_bytes_of_a_token_are_what_llama_cpp_holds(make, load, kind, kv_cache):
    model = load(make(kind, layers=2), kv_cache=kv_cache)
    context = model._engine._context
    seq_id, sizes = context.kv_cache.open(), []
    for _ in range(2):
        context.decode([Span(seq_id, [5] * 4)])
        sizes.append(llama.llama_state_seq_get_size(context._context, seq_id))
    assert model.provenance.kv_bytes_per_token == (sizes[1] - sizes[0]) / 4 - BOOKKEEPING
    assert model.provenance.kv_cache == ("" if kv_cache == "f16" else kv_cache)


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"attention.key_length": 576, "attention.key_length_mla": 192}, 6 * 576),
        ({"full_attention_interval": 3}, 2 * 2 * 64),
        ({"attention.shared_kv_layers": 1, "nextn_predict_layers": 1}, 4 * 2 * 64),
        (
            {"attention.key_length_swa": 32, "attention.sliding_window_pattern": [True, False] * 3},
            3 * 32 + 9 * 64,
        ),
    ],
    ids=["latent", "interval", "layers without a cache", "narrower windows"],
)
def test_layers_that_keep_less(tmp_path, settings, values):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "any")
    shape = {"block_count": 6, "embedding_length": 256, "attention.head_count": 4}
    for key, value in (shape | {"attention.head_count_kv": 1} | settings).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"any.{key}", value)
    write(writer)
    assert count_cell_bytes(Header(tmp_path / "m.gguf"), "f16") == 2 * values


def test_it_changes_replies_which_are_cached_apart(make, load, tmp_path):
    path, store = make(layers=2), DiskCache(tmp_path / "replies")
    plain, small = (
        replies(CachingBackend("m", load(path, kv_cache=kv_cache), store), ASKED)[0]
        for kv_cache in ("f16", "q4_0")
    )
    assert (small.cached, small.text != plain.text) == (False, True)


def test_a_trace_diverges_only_on_another_type_and_more_on_a_coarser_one(make, load):
    path = make(layers=2)
    models = [load(path, kv_cache=kv_cache) for kv_cache in ("f16", "q8_0", "q4_0")]

    async def diverge(traced, replaying):
        _, trace = await traced.traced(*ASKED)
        divergence, reply = await replaying.replay_and_generate(trace, *ASKED)
        assert reply == await replaying.generate(*ASKED)
        return divergence

    same, fine, coarse = (asyncio.run(diverge(models[0], model)).nats for model in models)
    assert max(same, asyncio.run(diverge(models[2], models[2])).nats) < fine / 10 < coarse / 100


@pytest.mark.parametrize(
    ("kind", "message"),
    [("dense", "its head size of 48 is not a multiple of 32"), ("recurrent", "no attention")],
)
def test_a_type_that_the_model_cannot_take_is_refused_when_it_is_fetched(make, load, kind, message):
    path = make(kind, width=192, layers=1)

    async def fetch():
        catalog = Catalog(Settings(models=(f"a={path}+kv:f16", f"b={path}"), kv_cache="q8_0"))
        await catalog.fetch(catalog.models.values())

    with pytest.raises(ModelLoadError, match=f"b cannot have a q8_0 KV cache: .*{message}"):
        asyncio.run(fetch())
    with pytest.raises(ModelLoadError, match=message):
        load(path, kv_cache="q8_0")
