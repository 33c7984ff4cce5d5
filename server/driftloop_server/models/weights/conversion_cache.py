"""Converts and quantizes a safetensors folder once, and finds the result again by its content."""

import shutil
from pathlib import Path

import llama_cpp
import structlog
from filelock import FileLock

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.files import hash_files, remembered_sha256
from driftloop_server.models.llama import native
from driftloop_server.models.weights.hub import require_convertible

_CONVERTER_VERSION = 1  # raise it when the same folder would give another file
_READ = (".safetensors", ".json", ".model", ".jinja", ".txt")
# The others need an importance matrix, or weights trained for them.
_QUANTIZATIONS = [
    name
    for name in native.FILE_TYPES
    if name.startswith(("F", "BF", "IQ4", "Q3", "Q4", "Q5", "Q6", "Q8")) or name == "Q2_K"
]

log = structlog.get_logger()


def converted(folder: Path, quantization: str, cache: Path, name: str) -> Path:
    require_convertible(folder, name)
    if quantization not in _QUANTIZATIONS:
        raise ModelLoadError(
            f"cannot quantize to {quantization}. Choose {', '.join(_QUANTIZATIONS)}"
        )
    if not any(folder.glob("model*.safetensors")):
        raise ModelLoadError(f"{name} has no model.safetensors")
    content = remembered_sha256(
        sorted(path for path in folder.iterdir() if path.suffix in _READ), cache
    )
    stem = f"{content[:24]}-v{_CONVERTER_VERSION}-{llama_cpp.__version__}-{quantization}"
    target = cache / "models" / f"{stem}.gguf"
    if not _is_intact(target, cache):
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{stem}.lock")):
            if not _is_intact(target, cache):
                log.info("converting", model=name, quantization=quantization)
                _make(folder, quantization, target)
    return target


def _is_intact(target: Path, cache: Path) -> bool:
    """Says whether the file matches its checksum, as llama.cpp loads damaged weights silently."""
    try:
        expected = target.with_suffix(".sha256").read_bytes()
        return expected == remembered_sha256([target], cache).encode()
    except OSError:
        return False


def _make(folder: Path, quantization: str, target: Path) -> None:
    from driftloop_server.models.weights.convert import (
        write_gguf,  # imports torch, which takes seconds
    )

    # A fixed name, so that what a killed conversion leaves is replaced by the next.
    scratch = target.with_suffix(".partial")
    scratch.mkdir(exist_ok=True)
    try:
        write_gguf(folder, scratch / "exact.gguf")
        native.quantize(scratch / "exact.gguf", scratch / "quantized.gguf", quantization)
        target.with_suffix(".sha256").write_text(hash_files([scratch / "quantized.gguf"]))
        (scratch / "quantized.gguf").replace(target)
    finally:
        shutil.rmtree(scratch)
