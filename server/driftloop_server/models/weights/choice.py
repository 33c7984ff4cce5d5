"""Chooses, among the files of a folder or a repository, those that a model comes from."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.weights import gguf_names

_FLOAT_TYPES = "BF16", "F16", "F32"
# llama.cpp's others need an importance matrix, or weights trained for them.
QUANTIZATIONS = (
    *_FLOAT_TYPES,
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"),
    *("IQ4_NL", "IQ4_XS", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"),
)
CONVERTED_FROM = re.compile(
    r"[^/]+\.(json|model|tiktoken|jinja)|(merges|[^/]*vocab[^/]*)\.txt|model[^/]*\.safetensors"
)
_SHARD = re.compile(r"model.*-of-(\d+)\.safetensors")


class Choice(NamedTuple):
    """A choice holds a GGUF's parts or a model's safetensors, and any quantization to make."""

    files: list[str]
    quantization: str | None = None
    float_type: str = ""  # of a float GGUF

    @property
    def is_gguf(self) -> bool:
        return self.files[0].endswith(".gguf")


def choose(files: Sequence[str], tag: str | None, name: str) -> Choice | None:
    """Prefers a ready GGUF to safetensors, and those to a float GGUF."""
    can_convert = _has_all_safetensors(files)
    quantization = tag or gguf_names.DEFAULT_QUANTIZATION
    if parts := gguf_names.chosen(files, quantization if can_convert else tag, name):
        return Choice(parts)
    if quantization not in QUANTIZATIONS:
        return None
    if can_convert:
        return Choice(list(filter(CONVERTED_FROM.fullmatch, files)), quantization)
    for float_type in (*_FLOAT_TYPES, "FP16", "FP32"):
        if parts := gguf_names.chosen(files, float_type, name):
            return Choice(parts, quantization, float_type)
    return None


def explain_no_choice(files: Sequence[str], tag: str | None, name: str) -> ModelLoadError:
    ggufs = gguf_names.ggufs_among(files)
    tag = tag or gguf_names.DEFAULT_QUANTIZATION
    if not ggufs:
        if _has_all_safetensors(files):
            require_quantization(tag)
        return ModelLoadError(f"{name} has no {tag} file. It has no GGUF and no safetensors")
    return ModelLoadError(
        f"{name} has no {tag} file. It has {', '.join(ggufs)}. From a float GGUF or safetensors, "
        f"these can be made: {', '.join(QUANTIZATIONS)}"
    )


def require_quantization(tag: str) -> None:
    if tag not in QUANTIZATIONS:
        raise ModelLoadError(f"cannot quantize to {tag}. Choose {', '.join(QUANTIZATIONS)}")


def _has_all_safetensors(files: Sequence[str]) -> bool:
    totals = [int(shard[1]) for shard in map(_SHARD.fullmatch, files) if shard]
    is_whole = len(totals) >= totals[0] if totals else "model.safetensors" in files
    return is_whole and "config.json" in files
