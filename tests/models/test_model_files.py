"""Templates, split files and adapters."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.sources import parse_sources
from generating import replies
from random_models import BOS, ORIGINAL_CONTEXT, write_adapter

ASKED = Prompt("Hi", "So"), Sampling(max_tokens=24)
TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"


def opening(text):
    return TURNS + "{% if add_generation_prompt %}[assistant]" + text + "{% endif %}"


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        (None, "Hi\n\nSo"),
        (opening(""), "[user]Hi[assistant]So"),
        ("{{ bos_token }}" + opening(""), "[user]Hi[assistant]So"),
        ("{{ strftime_now('%d %b %Y') }}" + opening(""), "01 Jan 2025[user]Hi[assistant]So"),
        (opening("{{ '<think>' if enable_thinking else '[off]' }}"), "[user]Hi[assistant][off]So"),
        (opening("<think>"), "[user]Hi[assistant]<think>\n</think>\n\nSo"),
        (
            opening("").replace("]{{ m.c", "]{{ '[final]' * (m.role != 'user') }}{{ m.c"),
            "[user]Hi[assistant][final]So",
        ),
    ],
    ids=["base", "plain", "own BOS", "date", "thinking is optional", "always thinks", "channels"],
)
def test_a_prompt_has_one_bos_and_ends_where_the_answer_starts(make, load, template, sent):
    tokenizer = load(make(layers=1, template=template)).tokenizer
    first, *rest = tokenizer.prompt_tokens(ASKED[0])
    text = b"".join(map(tokenizer.piece, rest)).decode().replace("▁", " ")
    assert (first, text) == (BOS, sent)


def test_a_split_model_replies_as_the_whole_and_is_hashed_in_all_its_parts(make, load):
    whole, first = make(), make(tensors_a_file=15)
    parts = sorted(first.parent.glob("*-of-00003.gguf"))
    split = load(first)
    assert replies(split, ASKED) == replies(load(whole), ASKED)
    content = b"".join(part.read_bytes() for part in parts)
    assert split.provenance.weights_sha256 == hashlib.sha256(content).hexdigest()
    with pytest.raises(ModelLoadError, match="first split"):
        load(parts[1])


def test_long_position_factors_go_by_the_context_and_not_by_the_slots(make, load):
    path, plain = make("long rope"), replies(load(make()), ASKED)
    assert replies(load(path, context=ORIGINAL_CONTEXT), ASKED) == plain
    assert replies(load(path, context=ORIGINAL_CONTEXT + 1, parallel=1), ASKED) != plain


@pytest.fixture
def change():
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) / 8 for shape in ((8, 256), (256, 8))]


def test_an_adapter_replies_as_the_merged_weights_and_never_from_the_bases_cache(
    make, load, change, tmp_path
):
    base, merged, name = make(), make(), "blk.1.attn_output"
    adapter = write_adapter(tmp_path / "adapter", {name: change}, alpha=16)
    [tensor] = (t for t in gguf.GGUFReader(merged, "r+").tensors if t.name == f"{name}.weight")
    tensor.data[:] += 16 / 8 * change[1] @ change[0]
    store, adapted = DiskCache(tmp_path / "replies"), load(base, adapter)
    [before], [after] = (
        replies(CachingBackend("m", model, store), ASKED) for model in (load(base), adapted)
    )
    assert [after] == replies(load(merged), ASKED)
    assert after.text != before.text
    assert adapted.provenance.adapter_sha256 == hashlib.sha256(adapter.read_bytes()).hexdigest()


def test_an_adapter_of_another_model_is_refused(make, load, change, tmp_path):
    adapter = write_adapter(tmp_path / "a.gguf", {"blk.1.attn_k": change})
    with pytest.raises(ModelLoadError, match=r"adapter a.gguf: .*wrong base model"):
        load(make(), adapter)


def test_an_adapter_goes_to_the_model_it_names_or_else_the_first(change, tmp_path):
    file = write_adapter(tmp_path / "lr=3.gguf", {"blk.1.attn_q": change})

    def adapters(*specs):
        return [source.adapter for source in parse_sources(["a=x", "b=x"], map(str, specs))]

    assert (adapters(file), adapters(f"b={file}")) == ([file, None], [None, file])
    with pytest.raises(ModelLoadError, match="ALIAS is one of: a, b"):
        adapters(f"c={file}")
    with pytest.raises(ModelLoadError, match="a has two adapters"):
        adapters(file, file)
    (tmp_path / "adapter.safetensors").write_text("{}")
    with pytest.raises(ModelLoadError, match="convert_lora_to_gguf"):
        adapters(tmp_path / "adapter.safetensors")


def test_an_inexact_reply_is_never_replayed_to_an_exact_model(make, load, tmp_path):
    path, store = make("dense", "Q8_0"), DiskCache(tmp_path / "replies")
    exact, inexact = load(path), load(path, inexact=True)
    assert (exact.provenance.exact, inexact.provenance.exact) == (True, False)
    answers = [
        replies(CachingBackend("m", model, store), ASKED)[0] for model in (inexact, exact, exact)
    ]
    assert [reply.cached for reply in answers] == [False, False, True]


def test_a_model_without_a_cache_is_refused(make, load):
    with pytest.raises(ModelLoadError, match="diffusion or embedding"):
        load(make("diffusion"))


def test_a_damaged_file_prints_nothing_where_each_library_is_there_twice(tmp_path):
    """pip installs libggml.so as a copy of the file that libllama uses, and uv as a link to it."""
    copies = shutil.copytree(Path(llama_cpp.llama_cpp._lib._name).parent, tmp_path / "lib")
    (tmp_path / "m.gguf").write_bytes(b"GGUF damaged")
    program = (
        "from pathlib import Path; from driftloop_server.models.llama import header, native;"
        "header.Header(Path('m.gguf')); print(native.first_error())"
    )
    environment = os.environ | {"LLAMA_CPP_LIB_PATH": str(copies)}
    finished = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (finished.stderr, b"version" in finished.stdout) == (b"", True)
