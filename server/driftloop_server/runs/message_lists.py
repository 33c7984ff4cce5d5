"""Keeps a run's bulky messages in a temporary file, so that a run of any size can be read."""

import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from google.protobuf.message import Message

K = TypeVar("K")
M = TypeVar("M", bound=Message)


class MessageLists(Mapping[K, list[M]]):
    """This maps each key to a list of messages. Looking one up reads it from disk."""

    def __init__(self, kind: type[M]) -> None:
        self._kind, self._file = kind, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[K, array[int]] = {}  # the start and the size of each message
        self._size = 0
        self._lock = threading.Lock()  # threads share the file's position

    def append(self, key: K, message: M) -> None:
        data = memoryview(message.SerializeToString())
        with self._lock:
            start = self._file.seek(self._size)
            self._places.setdefault(key, array("q")).extend((start, len(data)))
            self._size += len(data)
            while data:
                data = data[self._file.write(data) :]

    def count(self, key: K) -> int:
        return len(self._places.get(key, ())) // 2

    def keep(self, is_wanted: Callable[[K], bool]) -> None:
        self._places = {key: places for key, places in self._places.items() if is_wanted(key)}

    def __getitem__(self, key: K) -> list[M]:
        places = self._places[key]
        pairs = zip(places[::2], places[1::2], strict=True)
        return [self._kind.FromString(self._read(start, size)) for start, size in pairs]

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[K]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class Messages(Mapping[K, M], Generic[K, M]):
    """This maps each key to one message, which is likewise read from disk."""

    def __init__(self, kind: type[M]) -> None:
        self._lists = MessageLists[K, M](kind)
        self.add, self.keep = self._lists.append, self._lists.keep

    def __getitem__(self, key: K) -> M:
        return self._lists[key][0]

    def __contains__(self, key: object) -> bool:
        return key in self._lists

    def __iter__(self) -> Iterator[K]:
        return iter(self._lists)

    def __len__(self) -> int:
        return len(self._lists)
