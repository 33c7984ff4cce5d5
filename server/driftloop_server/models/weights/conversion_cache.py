"""Converts and quantizes a model once, and finds the result again by its content."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import llama_cpp
import structlog
from filelock import FileLock

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.files import hash_files, list_parts, remembered_sha256
from driftloop_server.models.llama import native
from driftloop_server.models.llama.header import Header
from driftloop_server.models.weights import converter, disk
from driftloop_server.models.weights.choice import require_quantization
from driftloop_server.models.weights.progress import reporting_growth

_CONVERTER_VERSION = 2  # raise it when the same folder would give another file
# The converter takes seconds to start, so a float file this small is kept for other quantizations.
_MOST_KEPT_BYTES = 1 << 30

log = structlog.get_logger()


def converted(
    source: Path, quantization: str, cache: Path, name: str, *, prints_progress: bool = False
) -> Path:
    """Returns the GGUF of that quantization, given a GGUF or a folder of safetensors."""
    if source.is_file():
        header = Header(source)
        if header.file_type == quantization:
            return source
        require_quantization(quantization)
        files = _list_float_parts(source, header, quantization)
        size = sum(part.stat().st_size for part in files)
        number = disk.estimate_weights(size, header.file_type)
        weights = converter.Weights(number, header.file_type)
    else:
        converter.require_convertible(source, name)
        require_quantization(quantization)
        weights = converter.count_weights(source, name)
        files = converter.list_inputs(source)
    content = remembered_sha256(files, cache)
    return _Conversions(source, weights, content, cache, name, prints_progress).find(quantization)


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


@dataclass(frozen=True)
class _Conversions:
    """These are the GGUFs that come from one source, whose SHA-256 is `content`."""

    source: Path
    weights: converter.Weights
    content: str
    cache: Path
    name: str
    prints_progress: bool

    def find(self, quantization: str) -> Path:
        target = self._locate(quantization)
        if self._is_intact(target):
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        # One conversion runs at a time, so the next removes whatever a killed one left.
        scratch = target.with_name("scratch")
        with FileLock(scratch.with_suffix(".lock")):
            if not self._is_intact(target):
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    self._make(quantization, scratch)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
        return target

    def _make(self, quantization: str, scratch: Path) -> None:
        float_type = self.weights.float_type
        exact = self.source if self.source.is_file() else self._locate(float_type)
        must_convert = self.source.is_dir() and not self._is_intact(exact)
        written = {float_type, quantization} if must_convert else {quantization}
        disk.require_room(self.name, [(scratch.parent, sum(map(self._estimate_bytes, written)))])
        log.info("converting", model=self.name, quantization=quantization)
        if must_convert:
            exact = scratch / "exact.gguf"
            size = self._estimate_bytes(float_type)
            work = f"Converting {self.name}"
            with reporting_growth(exact, size, work, as_text=self.prints_progress):
                converter.write_gguf(self.source, exact, float_type, self.name)
            if quantization == float_type or size <= _MOST_KEPT_BYTES:
                exact = self._keep(exact, float_type)
        if quantization != float_type:
            quantized = scratch / "quantized.gguf"
            size = self._estimate_bytes(quantization)
            work = f"Quantizing {self.name} to {quantization}"
            with reporting_growth(quantized, size, work, as_text=self.prints_progress):
                native.quantize(exact, quantized, quantization)
            self._keep(quantized, quantization)

    def _estimate_bytes(self, file_type: str) -> int:
        return disk.estimate_bytes(self.weights.number, file_type)

    def _locate(self, file_type: str) -> Path:
        versions = f"v{_CONVERTER_VERSION}-{llama_cpp.__version__}"
        return self.cache / "models" / f"{self.content[:24]}-{versions}-{file_type}.gguf"

    def _keep(self, made: Path, file_type: str) -> Path:
        target = self._locate(file_type)
        target.with_suffix(".sha256").write_text(hash_files([made]))
        return made.replace(target)

    def _is_intact(self, target: Path) -> bool:
        """Says whether the file matches its checksum. llama.cpp loads damaged weights silently."""
        try:
            expected = target.with_suffix(".sha256").read_bytes()
            return expected == remembered_sha256([target], self.cache).encode()
        except OSError:
            return False
