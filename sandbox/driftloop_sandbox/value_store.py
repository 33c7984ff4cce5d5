"""Keeps the values that one program returns: the first in memory, and the rest on disk."""

import os
import tempfile
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import IO, Any

from driftloop_sandbox import codec
from driftloop_sandbox.errors import SandboxError
from driftloop_sandbox.value import DEFAULT_TOLERANCE, Value

# These are multiples of the limit on one value.
_IN_MEMORY, _IN_ALL = 4, 64


class ValueStore:
    """Its file has no name, and goes when the last value that needs it does."""

    def __init__(self, value_bytes: int) -> None:
        self.most_bytes = _IN_ALL * value_bytes
        self._memory_left, self._used = _IN_MEMORY * value_bytes, 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()  # any thread may load a value, which moves the file's place

    def has_room(self, encoded: bytes) -> bool:
        return self._used + len(encoded) <= self.most_bytes

    def keep(self, value: Value, encoded: bytes, part: int | None = None) -> Value:
        """Returns an equal value that is cheap to hold. `part` is its index in what is encoded."""
        self._used += len(encoded)
        if len(encoded) <= self._memory_left:
            self._memory_left -= len(encoded)
            return value
        try:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            start, size = file.seek(0, os.SEEK_END), file.write(zlib.compress(encoded, 1))
            file.flush()
        except OSError as error:
            raise SandboxError(f"cannot keep a large value in a temporary file: {error}") from None

        def load() -> Any:
            with self._lock:
                file.seek(start)
                packed = file.read(size)
            data, _ = codec.decode(zlib.decompress(packed))
            return data if part is None else data[part]

        return _StoredValue(load, str(value), value.complete, value.strict_booleans)


def joined(values: Sequence[Value], complete: bool) -> Value:
    """Makes one list of what a script's calls returned, without loading those that are on disk."""
    if any(isinstance(value, _StoredValue) for value in values):
        return _StoredList(values, complete)
    return Value([value.data for value in values], complete, values[0].strict_booleans)


class _StoredValue(Value):
    def __init__(self, load: Callable[[], Any], text: str, complete: bool, strict: bool) -> None:
        vars(self).update(complete=complete, strict_booleans=strict, _load=load, _text=text)

    @property
    def data(self) -> Any:
        return vars(self)["_load"]()

    def __str__(self) -> str:
        return str(vars(self)["_text"])


class _StoredList(_StoredValue):
    members: Sequence[Value]

    def __init__(self, members: Sequence[Value], complete: bool) -> None:
        text = f"[{members[0]}, ...]" if len(members) > 1 else f"[{members[0]}]"
        strict = members[0].strict_booleans
        super().__init__(lambda: [member.data for member in members], text, complete, strict)
        vars(self).update(members=members)

    def matches(self, other: Value, tolerance: float | None = DEFAULT_TOLERANCE) -> bool:
        """Loads one member of each at a time."""
        if not isinstance(other, _StoredList):
            return super().matches(other, tolerance)
        pairs = zip(self.members, other.members, strict=False)
        same_length = len(self.members) == len(other.members)
        return same_length and all(a.matches(b, tolerance) for a, b in pairs)
