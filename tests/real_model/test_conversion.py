"""Our GGUF against transformers, on the same weights."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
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


LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}


@pytest.mark.parametrize(
    "config",
    [
        {"tie_word_embeddings": True, "head_dim": 32},
        {"attention_bias": True, "mlp_bias": True},
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e5}},
        {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, "rope_theta": 5e5, **LLAMA3}},
    ],
    ids=["tied", "biases", "linear rope", "llama3 rope"],
)
def test_other_llama_shapes(tmp_path, cache, config):
    weights = weights_of(small_model(tmp_path, **config), "F32", cache)
    tokens = Tokenizer(weights).prompt_tokens(PROMPT)
    original = AutoTokenizer.from_pretrained(tmp_path)
    assert tokens == original(f"{PROMPT.message}\n\n{PROMPT.prefill}").input_ids
    assert np.abs(logits_of(weights, tokens) - original_logits(tmp_path, tokens)).max() < 0.05


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("qwen2", {}),
        ("qwen2", {"tie_word_embeddings": True, "rope_theta": 1e6}),
        ("qwen3", {"head_dim": 32}),
        ("qwen3", {"head_dim": 16, "tie_word_embeddings": True}),
    ],
)
def test_qwen(tmp_path, cache, kind, config):
    """The tokenizer has Qwen's own rules for splitting, and a small vocabulary."""
    small_model(tmp_path, kind, **config)
    for name in ("tokenizer.model", "tokenizer_config.json"):
        (tmp_path / name).unlink()
    Qwen2Tokenizer().train_new_from_iterator([SOURCE], 512).save_pretrained(tmp_path)
    weights = weights_of(tmp_path, "F32", cache)
    tokens = Tokenizer(weights).prompt_tokens(PROMPT)
    original = AutoTokenizer.from_pretrained(tmp_path)
    assert native.metadata(weights, "general.architecture") == kind
    assert tokens == original(f"{PROMPT.message}\n\n{PROMPT.prefill}").input_ids
    assert Tokenizer(weights).tokens(SOURCE) == original(SOURCE).input_ids
    assert np.abs(logits_of(weights, tokens) - original_logits(tmp_path, tokens)).max() < 0.05


def test_a_folder_is_converted_once_and_again_when_damaged_or_changed(tmp_path, cache):
    first = converted(small_model(tmp_path / "a"), "Q8_0", cache, name="a")
    made_at = first.stat().st_mtime_ns
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert converted(copy, "Q8_0", cache, name="b").stat().st_mtime_ns == made_at
    sound = first.read_bytes()
    first.write_bytes(sound[:-1000] + bytes(1000))  # llama.cpp would load this without a word
    assert converted(copy, "Q8_0", cache, name="b").read_bytes() == sound
    shard = next(copy.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    assert converted(copy, "Q8_0", cache, name="b") != first


@pytest.mark.parametrize(
    ("config", "quantization", "message"),
    [
        ({}, "Q9", "cannot quantize to Q9. Choose .*Q4_K_M"),
        ({"hidden_act": "gelu"}, "Q8_0", "only unquantized weights with SiLU"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "Q8_0", "dynamic rope"),
        ({"kind": "qwen2", "use_sliding_window": True, "max_window_layers": 1}, "Q8_0", "sliding"),
        ({"kind": "mistral"}, "Q8_0", "only Llama, Qwen2 and Qwen3"),
    ],
)
def test_what_cannot_be_converted_exactly_is_refused(tmp_path, config, quantization, message):
    with pytest.raises(ModelLoadError, match=message):
        converted(small_model(tmp_path / "model", **config), quantization, tmp_path, name="it")
    assert not list(tmp_path.glob("models/*.gguf"))
