"""Works out from a model's header what its caches take, and which types they can have."""

import ctypes
from typing import NamedTuple

import llama_cpp as llama

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import DEFAULT_KV_CACHE
from driftloop_server.models.llama import ggml
from driftloop_server.models.llama.header import Header

_STATE_VALUE_BYTES = 4
_BF16 = 30  # llama-cpp-python has no name for this ggml_type


class _Heads(NamedTuple):
    """These are one layer's keys, or its values."""

    layer: int
    number: int
    size: int


def ggml_type(kv_cache: str) -> int:
    return _BF16 if kv_cache == "bf16" else int(getattr(llama, f"GGML_TYPE_{kv_cache.upper()}"))


def require_kv_cache(header: Header, kv_cache: str, name: str) -> None:
    """Raises ModelLoadError if the model cannot have a KV cache of that type."""
    if kv_cache == DEFAULT_KV_CACHE or not header.architecture:  # loading names the damage
        return
    refusal = f"{name} cannot have a {kv_cache} KV cache"
    all_heads = _list_heads(header)
    if not all_heads:
        raise ModelLoadError(f"{refusal}: it has no attention, and so no such cache")
    block = ggml.call("ggml_blck_size", ctypes.c_int64, ctypes.c_int(ggml_type(kv_cache)))
    if block > 1 and header.architecture == "grok":
        raise ModelLoadError(f"{refusal}: that needs flash attention, which Grok cannot use")
    for heads in all_heads:
        if heads.size % block:
            raise ModelLoadError(
                f"{refusal}: its head size of {heads.size} is not a multiple of {block}. "
                "Choose f16, bf16 or f32"
            )


def count_cell_bytes(header: Header, kv_cache: str) -> int:
    """Returns what one token takes in the KV cache."""
    kind = ctypes.c_int(ggml_type(kv_cache))
    values = ctypes.c_int64(sum(heads.number * heads.size for heads in _list_heads(header)))
    return int(ggml.call("ggml_row_size", ctypes.c_size_t, kind, values))


def count_state_bytes(header: Header) -> int:
    """Returns about what one sequence takes in the model's recurrent layers, if it has any."""
    layers = header.integer("block_count")
    attending = {heads.layer for heads in _list_heads(header)}
    if len(attending) < layers:  # or else each layer has both kinds, as in Falcon-H1
        layers -= len(attending)
    width = header.integer("embedding_length")
    if head_size := header.integer("wkv.head_size"):  # RWKV
        values = width * (head_size + (header.integer("token_shift_count") or 2))
    elif history := header.integer("shortconv.l_cache"):  # LFM2
        values = width * (history - 1)
    else:  # Mamba, and linear attention
        inner = header.integer("ssm.inner_size")
        state = header.integer("ssm.state_size")
        convolved = inner + 2 * header.integer("ssm.group_count") * state
        if head_size := header.integer("kda.head_dim"):
            inner = head_size * header.integer("attention.head_count")
            state = head_size
            convolved = 3 * inner
        values = inner * state + convolved * max(0, header.integer("ssm.conv_kernel") - 1)
    return layers * values * _STATE_VALUE_BYTES


def _list_heads(header: Header) -> list[_Heads]:
    query_heads = header.integer("attention.head_count")
    if not query_heads:
        return []
    # The last layers may read the cache of earlier ones, or serve only to draft tokens.
    layers = header.integer("block_count") - header.integer("attention.shared_kv_layers")
    layers -= header.integer("nextn_predict_layers")
    numbers = header.integers("attention.head_count_kv") or [query_heads]
    if len(numbers) == 1:
        numbers = numbers * layers
    interval = header.integer("full_attention_interval") or 1
    windowed = header.integers("attention.sliding_window_pattern")
    # With latent attention, the values are a part of the keys.
    parts = ["key"] if header.integer("attention.key_length_mla") else ["key", "value"]
    usual_size = header.integer("embedding_length") // query_heads
    all_heads = []
    for layer, number in enumerate(numbers[:layers]):
        if not number or (layer + 1) % interval:
            continue
        for part in parts:
            size = header.integer(f"attention.{part}_length") or usual_size
            if len(windowed) >= layers and windowed[layer]:
                size = header.integer(f"attention.{part}_length_swa") or size
            all_heads.append(_Heads(layer, number, size))
    return all_heads
