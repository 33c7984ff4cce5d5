"""Writes what was trained here as GGUF, from memory. The converter would take seconds to start."""

import json
from pathlib import Path
from typing import Any

import gguf


def write_llama(model: Any, tokenizer: Any, path: Path) -> None:
    """Writes a plain Llama in F32. Its tokenizer is a byte-level BPE that adds a BOS token."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    add_shape(writer, config)
    _add_vocabulary(writer, tokenizer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, tensor in model.state_dict().items():
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = interleaved(tensor, config.head_dim)
        name = names.get_name(key.removesuffix(".weight"))
        writer.add_tensor(f"{name}.weight", tensor.float().cpu().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def interleaved(tensor: Any, head_size: int) -> Any:
    """Reorders each head's rows for llama.cpp's rotary embedding.

    transformers rotates a head's first half against its second. llama.cpp rotates neighbours.
    """
    halves = tensor.reshape(-1, 2, head_size // 2, *tensor.shape[1:])
    return halves.transpose(1, 2).reshape(tensor.shape)


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Any, config: Any) -> None:
    kinds = [gguf.TokenType.NORMAL] * config.vocab_size
    for id_ in tokenizer.get_added_tokens_decoder():
        kinds[id_] = gguf.TokenType.CONTROL
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(list(map(tokenizer.id_to_token, range(config.vocab_size))))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(True)
