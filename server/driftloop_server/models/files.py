"""Finds the files of a split model, hashes files, and remembers what is known of them."""

import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_FIRST_PART = re.compile(r"(.+)-00001-of-(\d{5})\.gguf")
_SETTLED_SECONDS = 2


def hash_files(paths: Iterable[Path]) -> str:
    """Returns the digest that `cat PATHS | sha256sum` prints."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def remembered_sha256(paths: Sequence[Path], cache: Path) -> str:
    """Returns the same digest, without reading files that are unchanged since it was computed."""
    note = Note(cache, paths, about="SHA-256")
    digest = note.read()
    if not re.fullmatch(b"[0-9a-f]{64}", digest):
        digest = hash_files(paths).encode()
        note.write(digest)
    return digest.decode()


class Note:
    """A note keeps something that was learned about some files, for as long as none changes."""

    def __init__(self, cache: Path, paths: Sequence[Path], about: object) -> None:
        states = [(str(path.resolve()), path.stat()) for path in paths]
        stamps = [(name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states]
        self._path = cache / "notes" / hashlib.sha256(repr([about, stamps]).encode()).hexdigest()
        # A file that was just written could change again without its times showing it.
        ages = (time.time() - max(s.st_mtime, s.st_ctime) for _, s in states)
        self._are_settled = all(age > _SETTLED_SECONDS for age in ages)

    def read(self) -> bytes:
        with suppress(OSError):
            return self._path.read_bytes()
        return b""

    def write(self, content: bytes) -> None:
        if self._are_settled:
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_bytes(content)


def list_parts(path: Path) -> list[Path]:
    """Returns the files of a split model, given the first. Any other file is returned alone."""
    if match := _FIRST_PART.fullmatch(path.name):
        numbers = range(1, int(match[2]) + 1)
        return [path.with_name(f"{match[1]}-{n:05}-of-{match[2]}.gguf") for n in numbers]
    return [path]
