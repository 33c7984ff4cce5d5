"""Converts and quantizes a model once, and finds the result again by its content."""

import shutil
from pathlib import Path

import llama_cpp
import structlog
from filelock import FileLock

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.files import hash_files, list_parts, remembered_sha256
from driftloop_server.models.llama import native
from driftloop_server.models.llama.header import Header
from driftloop_server.models.weights.choice import require_quantization
from driftloop_server.models.weights.hub import require_convertible

_CONVERTER_VERSION = 1  # raise it when the same folder would give another file
_READ = (".safetensors", ".json", ".model", ".jinja", ".txt")

log = structlog.get_logger()


def converted(source: Path, quantization: str, cache: Path, name: str) -> Path:
    """Returns the GGUF of that quantization, given a GGUF or a folder of safetensors."""
    if source.is_file():
        header = Header(source)
        if header.file_type == quantization:
            return source
        require_quantization(quantization)
        files = _list_float_parts(source, header, quantization)
    else:
        require_convertible(source, name)
        require_quantization(quantization)
        if not any(source.glob("model*.safetensors")):
            raise ModelLoadError(f"{name} has no model.safetensors")
        files = sorted(path for path in source.iterdir() if path.suffix in _READ)
    content = remembered_sha256(files, cache)
    stem = f"{content[:24]}-v{_CONVERTER_VERSION}-{llama_cpp.__version__}-{quantization}"
    target = cache / "models" / f"{stem}.gguf"
    if not _is_intact(target, cache):
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{stem}.lock")):
            if not _is_intact(target, cache):
                log.info("converting", model=name, quantization=quantization)
                _make(source, quantization, target)
    return target


def _list_float_parts(path: Path, header: Header, quantization: str) -> list[Path]:
    if not header.architecture:
        raise ModelLoadError(f"{path.name} is damaged, or is not the first part of a model")
    if header.is_quantized:
        raise ModelLoadError(
            f"{path.name} is already quantized, as {header.file_type}, and {quantization} made "
            "from it would be worse than the real one. Name an F32, F16 or BF16 file, or the "
            "model's safetensors"
        )
    parts = list_parts(path)
    for part in parts:
        if not part.is_file():
            raise ModelLoadError(f"{path.name} is split, and its part {part.name} is missing")
    return parts


def _is_intact(target: Path, cache: Path) -> bool:
    """Says whether the file matches its checksum, as llama.cpp loads damaged weights silently."""
    try:
        expected = target.with_suffix(".sha256").read_bytes()
        return expected == remembered_sha256([target], cache).encode()
    except OSError:
        return False


def _make(source: Path, quantization: str, target: Path) -> None:
    # A fixed name, so that what a killed conversion leaves is replaced by the next.
    scratch = target.with_suffix(".partial")
    scratch.mkdir(exist_ok=True)
    try:
        if source.is_dir():
            from driftloop_server.models.weights.convert import write_gguf  # imports torch

            write_gguf(source, scratch / "exact.gguf")
            source = scratch / "exact.gguf"
        native.quantize(source, scratch / "quantized.gguf", quantization)
        target.with_suffix(".sha256").write_text(hash_files([scratch / "quantized.gguf"]))
        (scratch / "quantized.gguf").replace(target)
    finally:
        shutil.rmtree(scratch)
