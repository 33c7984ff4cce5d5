"""Decides, before a model loads, how long a sequence may be and how far its KV cache may grow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from driftloop_server.core import memory
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.core.words import mebibytes
from driftloop_server.models.files import list_parts
from driftloop_server.models.llama import native
from driftloop_server.models.llama.cache_layout import count_cell_bytes, require_kv_cache
from driftloop_server.models.llama.header import Header

_MIB = 1 << 20
_WORKING_BYTES = 256 * _MIB  # llama.cpp's buffers for a pass
_OTHERS_BYTES = 768 * _MIB  # left for the encoder and the sandbox, if there is that much
_FEWEST_TOKENS = 2048
_COPIES = 2  # compacting the cache holds a copy of what is in use


@dataclass(frozen=True)
class Sizing:
    """A sizing holds a model's limits. `overrides` is metadata to replace when it loads."""

    context_tokens: int
    most_cells: int
    cell_bytes: int
    overrides: Mapping[str, int]


def choose_sizing(path: Path, settings: Settings) -> Sizing:
    """Raises ModelLoadError, with the figures, if the model cannot fit."""
    header = Header(path)
    context_tokens, overrides = _choose_context(header, settings.context)
    require_kv_cache(header, settings.kv_cache, path.name)
    cell_bytes = count_cell_bytes(header, settings.kv_cache)
    cell = _COPIES * cell_bytes
    weights = sum(part.stat().st_size for part in list_parts(path) if part.exists())
    fewest = min(context_tokens, _FEWEST_TOKENS)
    layers = max(1, header.integer("block_count"))
    offloaded = settings.gpu_layers or 0
    on_gpu = 1.0 if offloaded < 0 else min(1.0, offloaded / layers)
    limit = settings.model_memory_mib
    places = [("memory", 1 - on_gpu, limit * _MIB if limit else memory.free_bytes())]
    if on_gpu and (free := native.free_gpu_bytes(settings.gpu_device)):
        places.append(("GPU memory", on_gpu, free))
    most = settings.parallel * context_tokens
    for place, share, free in places:
        held = share * weights
        cache = share * cell * fewest
        if held + cache + _WORKING_BYTES > free:
            raise ModelLoadError(
                f"{path.name} needs {mebibytes(held + cache + _WORKING_BYTES)} of {place}, and has "
                f"{mebibytes(free)}. The weights take {mebibytes(held)}, a KV cache of {fewest:,} tokens "
                f"{mebibytes(cache)}, and a pass {mebibytes(_WORKING_BYTES)}. Use a smaller quantization, or "
                "give it more memory"
            )
        if share * cell:
            spare = free - held - _WORKING_BYTES - (0 if limit else _OTHERS_BYTES)
            most = min(most, max(fewest, int(spare / (share * cell))))
    return Sizing(context_tokens, most, cell_bytes, overrides)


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
