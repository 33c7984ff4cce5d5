"""Finds the files of a split model, and hashes a set of files."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

_FIRST_PART = re.compile(r"(.+)-00001-of-(\d{5})\.gguf")


def sha256_of(paths: Iterable[Path]) -> str:
    """Returns the digest that `cat PATHS | sha256sum` prints."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def parts_of(path: Path) -> list[Path]:
    """Returns the files of a split model, given the first. Any other file is returned alone."""
    if match := _FIRST_PART.fullmatch(path.name):
        numbers = range(1, int(match[2]) + 1)
        return [path.with_name(f"{match[1]}-{n:05}-of-{match[2]}.gguf") for n in numbers]
    return [path]
