"""Writes a safetensors folder of Llama, Qwen2 or Qwen3 as GGUF, without changing a weight."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors import safe_open
from transformers import AutoConfig

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.weights.vocabulary import Vocabulary


def write_gguf(folder: Path, target: Path) -> None:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if not getattr(config, "head_dim", None):
        config.head_dim = config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(target, config.model_type)
    _add_shape(writer, config)
    Vocabulary(folder, config.vocab_size).add_to(writer, scratch=target.with_name("words.gguf"))
    # Two passes, so that one tensor at a time is in memory.
    for name, tensor in _tensors(folder, config):
        raw_type = gguf.GGMLQuantizationType.BF16 if tensor.dtype == torch.bfloat16 else None
        data = _as_numpy(tensor)
        writer.add_tensor_info(name, data.shape, data.dtype, data.nbytes, raw_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, tensor in _tensors(folder, config):
        writer.write_tensor_data(_as_numpy(tensor))
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    rope = config.rope_parameters
    if config.hidden_act != "silu" or getattr(config, "quantization_config", None):
        raise ModelLoadError("only unquantized weights with SiLU are converted. Name a GGUF")
    if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
        raise ModelLoadError("sliding-window attention is not converted. Name a GGUF")
    if config.model_type != "llama" and getattr(config, "attention_bias", False):
        raise ModelLoadError("Qwen3 with attention biases is not converted. Name a GGUF")
    known_ropes = ["default", "linear"]
    if config.model_type == "llama":
        known_ropes.append("llama3")
    if rope["rope_type"] not in known_ropes:
        raise ModelLoadError(f"{rope['rope_type']} rope scaling is not converted. Name a GGUF")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])


def _tensors(folder: Path, config: Any) -> Iterator[tuple[str, Any]]:
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers
    )
    if config.rope_parameters["rope_type"] == "llama3":
        yield "rope_freqs.weight", _llama3_slowdowns(config.rope_parameters, config.head_dim)
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, framework="pt") as shard:
            keys = sorted(key for key in shard.keys() if not key.endswith("rotary_emb.inv_freq"))  # noqa: SIM118
        for key in keys:
            name = names.get_name(key, try_suffixes=(".weight", ".bias"))
            if name is None:
                raise ModelLoadError(f"{path.name} holds {key}, which its architecture does not")
            # Opened anew each time, or every page that was read would stay mapped.
            with safe_open(path, framework="pt") as shard:
                tensor = shard.get_tensor(key)
            # llama.cpp rotates Qwen's heads as transformers does.
            if config.model_type == "llama" and (".attn_q." in name or ".attn_k." in name):
                tensor = interleaved(tensor, config.head_dim)
            yield name, tensor.float() if tensor.ndim == 1 else tensor


def interleaved(tensor: Any, head_size: int) -> Any:
    """Reorders each head's rows for llama.cpp's rotary embedding.

    transformers rotates a head's first half against its second. llama.cpp rotates neighbours.
    """
    halves = tensor.reshape(-1, 2, head_size // 2, *tensor.shape[1:])
    return halves.transpose(1, 2).reshape(tensor.shape)


def _llama3_slowdowns(rope: dict[str, Any], head_size: int) -> Any:
    """Returns what Llama 3 divides each rotary frequency by.

    Slow frequencies are divided by the factor, fast ones are kept, and the rest are blended.
    """
    frequencies = rope["rope_theta"] ** (-torch.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return 1 / (kept + (1 - kept) / rope["factor"])


def _as_numpy(tensor: Any) -> Any:
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
