"""A converted GGUF against transformers, on the same weights. Each conversion takes seconds."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import sentencepiece
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    Qwen2Tokenizer,
)

from driftloop_server.core.backend import Prompt
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Context, ContextSetup, Span
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.weights.conversion_cache import converted
from driftloop_server.models.weights.converter import _find_converter
from processes import children_of, eventually

SOURCE = Path(__file__).read_text()
PROMPT = Prompt("Write `f`, which sums 12345 naïve  numbers 你好 🙂.\n\n", "```python\ndef f(xs):")


def weights_of(folder, quantization, cache):
    return native.load_weights(converted(folder, quantization, cache, name="the model"))


def logits_of(weights, tokens):
    """The first half is read at once and the rest a token at a time, as in generation."""
    half = len(tokens) // 2
    with closing(Context(ContextSetup(weights), slots=1, most_cells=256)) as context:
        seq_id = context.kv_cache.open()
        pieces = [tokens[:half], *([token] for token in tokens[half:])]
        return np.array([context.decode([Span(seq_id, piece)])[0][0].copy() for piece in pieces])


def original_logits(folder, tokens):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0, len(tokens) // 2 - 1 :].numpy()


@pytest.fixture(scope="module")
def tokenizers(safetensors, cache):
    ours = Tokenizer(weights_of(safetensors, "Q8_0", cache))
    return ours, AutoTokenizer.from_pretrained(safetensors)


def test_a_prompt_gets_the_token_ids_of_the_models_own_template(tokenizers):
    ours, original = tokenizers
    turn = [{"role": "user", "content": PROMPT.message}]
    text = original.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    assert ours.prompt_tokens(PROMPT) == original(text + PROMPT.prefill).input_ids


@pytest.fixture(scope="module")
def as_stated(safetensors):
    """AutoTokenizer leaves out this file's rule for digits, which shows after two spaces."""
    return PreTrainedTokenizerFast.from_pretrained(safetensors)


@given(st.text(" \n\t\rab'sT019_.(-é你🙂"))
@example("[1,\n    2]")
@example(Path(json.decoder.__file__).read_text())
def test_any_text_gets_the_same_token_ids(tokenizers, as_stated, text):
    ours, _ = tokenizers
    assert ours.tokens(text) == as_stated(text).input_ids
    assert b"".join(map(ours.piece, ours.tokens(text))).decode() == text


def test_a_control_token_spelled_in_a_task_stays_text(tokenizers):
    ours, original = tokenizers
    plain, spelled = (ours.prompt_tokens(Prompt(text)) for text in ("a", "a<|im_end|>"))
    assert spelled.count(original.eos_token_id) == plain.count(original.eos_token_id)
    assert b"a<|im_end|><|im_end|>" in b"".join(map(ours.piece, spelled))


@pytest.mark.parametrize(("quantization", "mean_error"), [("F32", 0.005), ("Q8_0", 0.3)])
def test_logits_are_close(safetensors, cache, tokenizers, quantization, mean_error):
    tokens = tokenizers[0].prompt_tokens(PROMPT)
    ours = logits_of(weights := weights_of(safetensors, quantization, cache), tokens)
    errors = np.abs(ours - original_logits(safetensors, tokens))
    assert native.read_file_type(weights) == quantization
    assert errors.mean() < mean_error
    assert errors.max() < 15 * mean_error


def small_model(folder, kind="llama", **config):
    """Random weights, large enough that a wrong rotation shows, and a SentencePiece tokenizer."""
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(
        kind, vocab_size=520, initializer_range=0.2, **shape, **heads, **config
    )
    model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter)
        elif name.endswith(("q_norm.weight", "k_norm.weight")):
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    model.save_pretrained(folder, max_shard_size="200KB")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SOURCE.split("\n")),
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=512,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


LLAMA3 = {
    "rope_theta": 5e5,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("llama", {"tie_word_embeddings": True, "head_dim": 32}),
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e5}}),
        ("llama", {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, **LLAMA3}}),
        ("mistral", {}),
        ("granite", {"attention_multiplier": 0.1, "logits_scaling": 2.0}),
    ],
    ids=["tied", "biases", "linear rope", "llama3 rope", "mistral", "granite"],
)
def test_other_shapes(tmp_path, cache, kind, config):
    weights = weights_of(small_model(tmp_path, kind, **config), "F32", cache)
    tokens = Tokenizer(weights).prompt_tokens(PROMPT)
    original = AutoTokenizer.from_pretrained(tmp_path)
    assert tokens == original(f"{PROMPT.message}\n\n{PROMPT.prefill}").input_ids
    assert np.abs(logits_of(weights, tokens) - original_logits(tmp_path, tokens)).max() < 0.05


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    """Its tokenizer has Qwen's rules for splitting, and a vocabulary that llama.cpp never saw."""
    folder = small_model(tmp_path_factory.mktemp("qwen"), "qwen3", head_dim=32)
    for name in ("tokenizer.model", "tokenizer_config.json"):
        (folder / name).unlink()
    Qwen2Tokenizer().train_new_from_iterator([SOURCE], 512).save_pretrained(folder)
    sampling = {"do_sample": True, "temperature": 0.5, "top_k": 20}
    (folder / "generation_config.json").write_text(json.dumps(sampling))
    return folder


def test_a_model_keeps_its_logits_its_own_tokenizer_and_its_makers_sampling(qwen, cache):
    weights = weights_of(qwen, "F32", cache)
    tokens = Tokenizer(weights).prompt_tokens(PROMPT)
    original = AutoTokenizer.from_pretrained(qwen)
    assert tokens == original(f"{PROMPT.message}\n\n{PROMPT.prefill}").input_ids
    assert Tokenizer(weights).tokens(SOURCE) == original(SOURCE).input_ids
    assert np.abs(logits_of(weights, tokens) - original_logits(qwen, tokens)).max() < 0.05
    sampling = [native.metadata(weights, f"general.sampling.{key}") for key in ("temp", "top_k")]
    assert list(map(float, sampling)) == [0.5, 20]


def test_a_folder_is_converted_once_and_again_when_damaged_or_changed(
    qwen, tmp_path, cache, monkeypatch
):
    first = converted(qwen, "Q8_0", cache, name="a")
    made_at = first.stat().st_mtime_ns
    monkeypatch.setattr(subprocess, "Popen", Mock(side_effect=InterruptedError))
    copy = shutil.copytree(qwen, tmp_path / "b")
    assert converted(copy, "Q8_0", cache, name="b").stat().st_mtime_ns == made_at
    sound = first.read_bytes()
    first.write_bytes(sound[:-1000] + bytes(1000))  # llama.cpp would load this without a word
    assert converted(copy, "Q8_0", cache, name="b").read_bytes() == sound
    shard = next(copy.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InterruptedError):
        converted(copy, "Q8_0", cache, name="b")


def with_its_own_code(folder, marker):
    """llama.cpp's converter trusts the code of a tokenizer that has this name."""
    small_model(folder)
    (folder / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    settings = {
        "tokenizer_class": "HybridDNATokenizer",
        "auto_map": {"AutoTokenizer": ["own.HybridDNATokenizer", None]},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.slow
def test_a_model_that_needs_its_own_code_is_refused(tmp_path):
    folder = with_its_own_code(tmp_path / "model", tmp_path / "ran")
    with pytest.raises(ModelLoadError, match="cannot convert it: it needs code from its own"):
        converted(folder, "Q8_0", tmp_path, name="it")
    assert not (tmp_path / "ran").exists()
    assert [path.name for path in tmp_path.glob("models/*")] in ([], ["scratch.lock"])


@pytest.mark.slow
def test_code_that_the_converter_alone_runs_is_not_run_even_where_it_can_be_seen(tmp_path):
    folder = with_its_own_code(tmp_path / "model", tmp_path / "ran")
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}

    def runs_it(*program):
        command = [sys.executable, *program, folder, "--outfile", tmp_path / "m.gguf"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
            process.wait()
        return (tmp_path / "ran").exists()

    assert not runs_it("-m", "driftloop_server.models.weights.converter_main", _find_converter())
    assert runs_it(_find_converter() / "convert_hf_to_gguf.py")


def test_a_kill_ends_the_converter_and_the_next_conversion_clears_up(qwen, tiny, tmp_path):
    program = (
        "import pathlib, sys;"
        "from driftloop_server.models.weights.conversion_cache import converted;"
        "folder, cache = map(pathlib.Path, sys.argv[1:]);"
        "converted(folder, 'F32', cache, 'it')"
    )
    with subprocess.Popen([sys.executable, "-c", program, qwen, tmp_path]) as process:
        [converter] = eventually(lambda: children_of(process, "converter_main"))
        process.kill()
    eventually(lambda: has_ended(converter))
    assert (tmp_path / "models/scratch").is_dir()
    assert not list(tmp_path.glob("models/**/*.gguf"))
    made = converted(tiny.with_suffix(".f32"), "Q4_0", tmp_path, name="it")
    assert (made.is_file(), (tmp_path / "models/scratch").exists()) == (True, False)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_act": "gelu"}, "uses gelu, and llama.cpp would compute SiLU"),
        ({"architectures": ["NewForCausalLM"]}, "NewForCausalLM, which this release of llama.cpp"),
        ({"architectures": ["BertModel"]}, "Only decoder-only models"),
        ({"architectures": 5}, "no config.json that names an architecture"),
        ({"quantization_config": {"quant_method": "gptq"}}, "already quantized, with gptq"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_its_config(qwen, tmp_path, change, message):
    config = json.loads((qwen / "config.json").read_text()) | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelLoadError, match=message):
        converted(tmp_path, "Q8_0", tmp_path, name="it")


def test_a_cut_file_is_named(qwen, tmp_path):
    shard = min(shutil.copytree(qwen, tmp_path / "model").glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(ModelLoadError, match=f"has a damaged {shard.name}"):
        converted(shard.parent, "Q8_0", tmp_path, name="it")
