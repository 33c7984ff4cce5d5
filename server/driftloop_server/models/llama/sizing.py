"""Decides, before a model loads, how long a sequence may be and how far its KV cache may grow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from driftloop_server.core import memory
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import FEW_SLOTS, MANY_SLOTS, Settings
from driftloop_server.core.words import counted, mebibytes
from driftloop_server.models.files import list_parts
from driftloop_server.models.llama import cache_layout, native
from driftloop_server.models.llama.header import Header
from driftloop_server.models.llama.kernels import BLOCK_TOKENS, WIDE_PASS_TOKENS
from driftloop_server.models.llama.kv_cache import RESERVED_SEQUENCES

_MIB = 1 << 20
_WORKING_BYTES = 256 * _MIB  # llama.cpp's buffers for a pass, without its logits
_OTHERS_BYTES = 768 * _MIB  # left for the encoder, the sandbox or a GPU's driver
_FEWEST_TOKENS = 2048
_LOGIT_BYTES = 4


@dataclass(frozen=True)
class Sizing:
    """A sizing holds a model's limits. `overrides` is metadata to replace when it loads."""

    slots: int
    context_tokens: int
    most_cells: int
    cell_bytes: int
    overrides: Mapping[str, int]


class _Place(NamedTuple):
    """A place is the machine's memory or a GPU's, with the share of a model that it holds.

    Attributes:
        allowed: The most that the model may need there.
        free: What was free there before the model loaded.
        layers: Its share of the layers.
        caches: Its share of the KV cache and the recurrent states, with any copy of them.
    """

    name: str
    allowed: int
    free: int
    layers: float
    caches: float


def choose_sizing(path: Path, settings: Settings) -> Sizing:
    """Raises ModelLoadError, with the figures, if the model cannot fit."""
    header = Header(path)
    context_tokens, overrides = _choose_context(header, settings.context)
    cache_layout.require_kv_cache(header, settings.kv_cache, path.name)
    cell_bytes = cache_layout.count_cell_bytes(header, settings.kv_cache)
    size = sum(part.stat().st_size for part in list_parts(path) if part.exists())
    state_bytes = cache_layout.count_state_bytes(header)
    # A slot takes cells only as it needs them, but its recurrent state from the start.
    slots = settings.parallel or (FEW_SLOTS if state_bytes else MANY_SLOTS)
    states = (slots + RESERVED_SEQUENCES) * state_bytes
    rows = WIDE_PASS_TOKENS if settings.gpu_layers or settings.inexact else BLOCK_TOKENS
    logits = rows * header.vocabulary_size * _LOGIT_BYTES
    fewest = min(context_tokens, _FEWEST_TOKENS)
    most = slots * context_tokens
    # A cache grows only later, so each model that may be loaded beside it sees the same memory.
    models_at_once = max(1, min(settings.max_loaded, len(settings.models)))
    for place in _list_places(header, settings):
        weights = place.layers * size
        working = _WORKING_BYTES + logits + place.caches * states
        cell = place.caches * cell_bytes
        needed = weights + working + cell * fewest
        if needed > place.allowed:
            raise ModelLoadError(
                f"{path.name} needs {mebibytes(needed)} of {place.name}, and has "
                f"{mebibytes(place.allowed)}. The weights take {mebibytes(weights)}, a KV cache of "
                f"{fewest:,} tokens {mebibytes(cell * fewest)}, and the passes of "
                f"{counted(slots, 'slot')} {mebibytes(working)}. Use a smaller "
                "quantization, or give it more memory"
            )
        if cell:
            # Weights that are allowed more than is free are paged in, and leave the rest free.
            resident = weights if weights <= place.free else 0
            spare = min(place.allowed - weights, place.free - _OTHERS_BYTES - resident) - working
            most = min(most, max(fewest, int(spare / models_at_once / cell)))
    return Sizing(slots, context_tokens, most, cell_bytes, overrides)


def _list_places(header: Header, settings: Settings) -> list[_Place]:
    offloaded = settings.gpu_layers or 0
    on_gpu = 1.0 if offloaded < 0 else min(1.0, offloaded / max(1, header.integer("block_count")))
    on_host = 1.0 if native.gpu_shares_memory() else 1 - on_gpu
    limit = (settings.model_memory_mib or 0) * _MIB
    free = memory.free_bytes()
    # A cache that grows or is compacted passes through a copy, which is always the host's.
    places = [_Place("memory", limit or free, free, on_host, on_host + 1)]
    if on_gpu and (free := native.free_gpu_bytes(settings.gpu_device)):
        places.append(_Place("GPU memory", min(limit or free, free), free, on_gpu, on_gpu))
    return places


def _choose_context(header: Header, wanted: int | None) -> tuple[int, dict[str, int]]:
    """Returns the longest sequence, and what keeps a LongRoPE model on the right factors for it.

    Such a model, like Phi-4-mini, has other position factors for texts beyond its original
    context. llama.cpp would choose by the size of the cache, which here changes as a study runs.
    """
    trained = header.integer("context_length") or _FEWEST_TOKENS
    if not header.has_long_rope:
        return min(wanted or trained, trained), {}
    key = "rope.scaling.original_context_length"
    original = header.integer(key) or trained
    tokens = min(wanted or original, trained)
    return tokens, {f"{header.architecture}.{key}": 2**31 - 1 if tokens <= original else 1}
