"""A model takes the memory that its work needs, and is refused if there is too little."""

from contextlib import closing
from random import Random
from types import SimpleNamespace

import gguf
import llama_cpp as llama
import numpy as np
import psutil
import pytest

from driftloop_server.core import memory
from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.errors import ModelLoadError, PromptTooLongError
from driftloop_server.core.settings import Settings
from driftloop_server.models.llama import kv_cache, native
from driftloop_server.models.llama.cache_layout import count_state_bytes
from driftloop_server.models.llama.context import Context, ContextSetup, Span
from driftloop_server.models.llama.header import Header
from driftloop_server.models.llama.sizing import choose_sizing
from generating import replies, watching
from random_models import write, write_adapter

GIB, MIB = 1 << 30, 1 << 20
CELL = 147_456  # of the 8B model
REQUESTS = [
    (Prompt(f"{n} " * 60), Sampling(temperature=1, seed=n, max_tokens=40)) for n in range(8)
]


def header_only(path, gibibytes, kv_heads=8, layers=36, words=0):
    """Writes the shape of an 8B model, in a sparse file of its size."""
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_context_length(40960)
    writer.add_embedding_length(4096)
    writer.add_block_count(layers)
    writer.add_head_count(32)
    writer.add_head_count_kv(kv_heads)
    writer.add_token_list(["a"] * words)
    write(writer)
    with path.open("r+b") as file:
        file.truncate(gibibytes * GIB)
    return path


@pytest.mark.parametrize(
    ("kv_heads", "cell"), [(8, CELL), ([0, 0, 0, 8] * 9, 36_864)], ids=["dense", "hybrid"]
)
def test_the_cache_may_grow_to_what_the_weights_leave(tmp_path, monkeypatch, kv_heads, cell):
    monkeypatch.setattr(memory, "free_bytes", lambda: 64 * GIB)
    path = header_only(tmp_path / "m.gguf", 5, kv_heads)
    sizing = choose_sizing(path, Settings(model_memory_mib=8 * 1024))
    assert (sizing.context_tokens, sizing.most_cells) == (40960, int(2.75 * GIB / (2 * cell)))


@pytest.fixture
def size_8b(tmp_path, monkeypatch):
    """Sizes 5 GiB of weights, on a machine with planted figures of free memory in GiB."""

    def size(host=64, gpu=0, is_shared=False, words=0, **settings):
        monkeypatch.setattr(memory, "free_bytes", lambda: int(host * GIB))
        monkeypatch.setattr(native, "free_gpu_bytes", lambda _: int(gpu * GIB))
        monkeypatch.setattr(native, "gpu_shares_memory", lambda: is_shared)
        path = header_only(tmp_path / "m.gguf", 5, words=words)
        return choose_sizing(path, Settings(**settings)).most_cells

    return size


@pytest.mark.parametrize(
    ("machine", "cache_gibibytes"),
    [
        ({"gpu": 7.5, "gpu_layers": -1}, 1.5),
        ({"gpu": 7.5, "gpu_layers": -1, "model_memory_mib": 64 * 1024}, 1.5),
        ({"gpu": 24, "gpu_layers": -1, "model_memory_mib": 7 * 1024}, 1.75),
        ({"gpu": 4.5, "gpu_layers": 18}, 2),
        ({"host": 3, "gpu": 24, "gpu_layers": -1}, 2),
        ({"host": 10, "gpu": 10, "gpu_layers": -1, "is_shared": True}, 2),
        ({"host": 10, "model_memory_mib": 64 * 1024}, 2),
        ({"host": 10, "kv_cache": "q4_0"}, 2 * 16 / 4.5),
        ({"host": 4, "model_memory_mib": 64 * 1024}, 1.5),
        ({"host": 10, "models": ("one", "other")}, 1),
    ],
    ids=[
        "a GPU holds no copy",
        "a limit keeps the margin",
        "a limit caps a GPU",
        "half the layers",
        "the host holds the copy",
        "shared memory holds all",
        "a limit adds no memory",
        "a quantized cache",
        "weights that are paged in leave the memory free",
        "two models share it",
    ],
)
def test_the_cells_that_each_memory_allows(size_8b, machine, cache_gibibytes):
    assert size_8b(**machine) == int(cache_gibibytes * GIB / CELL)


def test_a_gpus_logits_count(size_8b):
    logits = 508 * 32768 * 4
    assert size_8b(gpu=7.5, gpu_layers=-1, words=32768) == int((1.5 * GIB - logits) / CELL)


def test_a_limit_refuses_a_model_that_the_gpu_could_hold(size_8b):
    with pytest.raises(ModelLoadError, match="needs 5,664 MiB of GPU memory, and has 4,096 MiB"):
        size_8b(gpu=24, gpu_layers=-1, model_memory_mib=4096)


def test_recurrent_states_count_for_each_slot(make, monkeypatch):
    path = make("recurrent")
    state = count_state_bytes(Header(path))
    weights = native.load_weights(path)
    with closing(Context(ContextSetup(weights), slots=1, most_cells=64)) as context:
        context.decode([Span(seq_id := context.kv_cache.open(), [5, 6])])
        assert 0 <= llama.llama_state_seq_get_size(context._context, seq_id) - state < 256
    monkeypatch.setattr(memory, "free_bytes", lambda: 300 * MIB)
    choose_sizing(path, Settings(parallel=16))
    with pytest.raises(ModelLoadError, match="the passes of 200 slots 316 MiB"):
        choose_sizing(path, Settings(parallel=200))


def test_as_on_a_gpu_cells_are_reused_and_copied_only_to_grow(make, monkeypatch):
    """The CPU computes here, with the KV cache that a GPU would get."""
    monkeypatch.setattr(kv_cache, "_FIRST_CELLS", 256)
    monkeypatch.setattr(kv_cache, "_SPARE_CELLS", 64)
    weights, random = native.load_weights(make(layers=1)), Random(0)
    context, plain = (
        Context(ContextSetup(weights, gpu=gpu), slots=4, most_cells=1024) for gpu in (True, False)
    )
    cache, copied = context.kv_cache, []
    save = cache._save
    monkeypatch.setattr(cache, "_save", lambda: copied.append(cache.cells) or save())

    def read_and_check(tokens):
        seq_id = cache.open(tokens[:-1])
        context.decode([Span(seq_id, [7] * 3, 0)])
        cache.rewind(seq_id, cache.length(seq_id) - 3)
        [logits] = context.decode([Span(seq_id, tokens[cache.length(seq_id) :])])
        plain.kv_cache.clear()
        [wanted] = plain.decode([Span(plain.kv_cache.open(), tokens)])
        np.testing.assert_allclose(logits, wanted, atol=0.05)
        return seq_id

    last = random.sample(range(99), 40)
    for _ in range(40):
        last = last[: random.randrange(30)] + random.sample(range(99), 20)
        cache.close(read_and_check(last), keep=True)
    assert (copied, cache.cells, cache.most_shared(last)) == ([], 256, len(last))
    for _ in range(6):
        read_and_check(random.sample(range(99), 50))
    assert (bool(copied), cache.cells > 256) == (True, True)


def test_a_model_that_cannot_fit_is_refused_before_it_loads(tmp_path, load, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 4 * GIB)
    monkeypatch.setattr(native, "load_weights", None)
    figures = "needs 5,952 MiB of memory, and has 4,096 MiB. The weights take 5,120 MiB"
    with pytest.raises(ModelLoadError, match=figures):
        load(header_only(tmp_path / "m.gguf", 5), context=None)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 3 * GIB, "memory.stat": f"anon {GIB}\nfile {GIB}"}),
        (
            "0::/pod/box",
            {
                "pod/box/memory.max": "max",
                "pod/box/memory.stat": "anon 5",
                "pod/memory.max": 4 * GIB,
                "pod/memory.stat": f"anon {GIB}\nshmem {GIB}",
            },
        ),
        (
            "5:cpu:/docker/1\n4:memory:/docker/1",
            {"memory/memory.limit_in_bytes": 3 * GIB, "memory/memory.stat": f"total_rss {GIB}"},
        ),
    ],
    ids=["container", "limit on a parent", "version 1"],
)
def test_a_control_groups_limit_counts(tmp_path, monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(shared=7, vms=0))
    assert memory.free_bytes() == 2 * GIB - 7


@pytest.mark.parametrize("kind", ["dense", "sliding window", "hybrid"])
def test_a_cache_that_grows_changes_no_bit_and_keeps_its_adapter(make, load, monkeypatch, kind):
    path, change = make(kind, layers=2), [np.full(s, 0.1, np.float32) for s in ((8, 256), (256, 8))]
    adapter = write_adapter(path.with_suffix(".lora"), {"blk.1.attn_output": change})
    adapter = adapter if kind == "dense" else None
    with watching() as roomy:
        expected = replies(load(path, adapter, context=None), *REQUESTS)
    monkeypatch.setattr(kv_cache, "_FIRST_CELLS", 256)
    monkeypatch.setattr(kv_cache, "_SPARE_CELLS", 64)
    model = load(path, adapter, context=None)
    with watching() as growing:
        assert replies(model, *REQUESTS) == expected
    checks = [(seed, logits) for seed, logits in roomy.logits if seed < len(REQUESTS)]
    assert set(checks) == set(growing.logits)
    assert 1024 < model._engine._kv_cache.cells <= 3072


def test_with_little_memory_fewer_replies_run_at_once_and_none_changes(make, load):
    path = make(layers=2)
    expected, model = replies(load(path), *REQUESTS), load(path)
    model._engine._context.most_cells = model._most_cells = 3 * 290
    with watching() as seen:
        assert replies(model, *REQUESTS) == expected
    assert max(sum(bool(span.outputs) for span in spans) for spans in seen.passes) == 3
    model._most_cells = 200
    with pytest.raises(PromptTooLongError, match="the 200 that there is memory for"):
        replies(model, REQUESTS[0])


def test_a_long_default_system_prompt_fits_the_defaults(make, load):
    template = "Be-helpful." * 230 + "{{ messages[0].content }}"
    model = load(make(layers=1, width=128, template=template), context=None)
    [reply] = replies(model, (Prompt("Hi"), Sampling(max_tokens=1024, temperature=1)))
    assert reply.prompt_tokens > 2500


def test_a_start_that_sequences_share_stays_shared_when_the_cache_is_compacted(make, monkeypatch):
    monkeypatch.setattr(kv_cache, "_FIRST_CELLS", 256)
    monkeypatch.setattr(kv_cache, "_SPARE_CELLS", 64)
    weights = native.load_weights(make(layers=1))
    with closing(Context(ContextSetup(weights), slots=20, most_cells=4096)) as context:
        cache, start = context.kv_cache, list(range(60))
        context.decode([Span(cache.open(), start)])
        sharing = [cache.open(start) for _ in range(19)]
        with watching() as seen:
            for _ in range(20):
                context.decode([Span(seq_id, [7, 8]) for seq_id in sharing])
                for seq_id in sharing:
                    cache.rewind(seq_id, 60)
        assert (seen.compactions > 1, cache.cells) == (True, 256)
