"""Keeps a LongRoPE model, such as Phi-4-mini, on its position factors for short texts.

llama.cpp takes the long ones when its cache is larger than the model's original context. Our cache
is one pool for every slot, so --parallel would decide that, and change every reply.
"""

import ctypes
from pathlib import Path

import llama_cpp as llama

from driftloop_server.models.files import parts_of
from driftloop_server.models.llama import native


class _ReadParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def overrides_for(path: Path, context_tokens: int) -> dict[str, int]:
    """Returns the metadata to replace when the model loads."""
    if not any(_has_tensor(part, "rope_factors_long.weight") for part in parts_of(path)):
        return {}
    header = native.load_weights(path, vocabulary_only=True)
    architecture = native.metadata(header, "general.architecture")
    key = f"{architecture}.rope.scaling.original_context_length"
    trained = int(native.metadata(header, f"{architecture}.context_length"))
    original = int(native.metadata(header, key) or trained)
    llama.llama_model_free(header)
    return {key: 2**31 - 1} if min(context_tokens, trained) <= original else {}


def _has_tensor(path: Path, name: str) -> bool:
    """Says whether the file has the tensor.

    It asks ggml, because the gguf package takes seconds to read a vocabulary.
    """
    ggml = llama.llama_cpp._lib
    ggml.gguf_init_from_file.restype = ctypes.c_void_p
    ggml.gguf_find_tensor.restype = ctypes.c_int64
    file = ctypes.c_void_p(ggml.gguf_init_from_file(bytes(path), _ReadParams(True, None)))
    found = bool(file) and ggml.gguf_find_tensor(file, name.encode()) >= 0
    ggml.gguf_free(file)
    return found
