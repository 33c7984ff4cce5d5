"""Estimates what a model takes on disk, and refuses work that would fill the disk."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.words import mebibytes

_Q8_0_BITS = 8.5
_MORE_BITS = 2  # for scales, and for the tensors that a quantization keeps finer


def estimate_bytes(weights: int, file_type: str) -> int:
    """Returns a little more than a GGUF of that type takes for so many weights."""
    bits: float = _read_bits(file_type)
    if bits < 16:
        bits = min(bits + _MORE_BITS, _Q8_0_BITS)
    return int(weights * bits / 8)


def estimate_weights(size: int, float_type: str) -> int:
    return size * 8 // _read_bits(float_type)


def require_room(name: str, needs: Iterable[tuple[Path, int]]) -> None:
    """Takes the bytes that will be written in each folder, and adds up those on one disk."""
    by_disk = Counter[int]()
    for folder, size in needs:
        existing = next(filter(Path.exists, [folder, *folder.absolute().parents]))
        disk = existing.stat().st_dev
        by_disk[disk] += size
        free = shutil.disk_usage(existing).free
        if size and by_disk[disk] > free:
            raise ModelLoadError(
                f"{name} needs about {mebibytes(by_disk[disk])} on the disk of {folder}, which has "
                f"{mebibytes(free)} free. Free some, or move downloads with HF_HOME and "
                "conversions with --cache-dir"
            )


def _read_bits(file_type: str) -> int:
    """Reads the 4 of Q4_K_M, or the 32 of float32. A name without a number gives 16."""
    number = re.search(r"[1-9]\d?", file_type)
    return int(number[0]) if number else 16
