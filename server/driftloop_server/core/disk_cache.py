"""Keeps what is costly to compute on disk, so that a repeated run computes only what is missing."""

import asyncio
import sqlite3
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

_MAX_BYTES = 256 << 20
_DAMAGED = "SQLITE_CORRUPT", "SQLITE_NOTADB"

log = structlog.get_logger()


class DiskCache:
    """The cache is disposable: a fault here is logged, and costs time but never a result."""

    def __init__(self, path: Path, max_bytes: int = _MAX_BYTES) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._thread = ThreadPoolExecutor(1, "cache")
        self._connection: sqlite3.Connection | None = None
        self._warned = False
        self._locks = WeakValueDictionary[bytes, asyncio.Lock]()

    def lock(self, key: bytes) -> asyncio.Lock:
        """Returns the lock to hold while a value is made, so that an equal request waits for it."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def get(self, key: bytes) -> bytes | None:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._get, key)

    async def put(self, key: bytes, stored: bytes) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._put, key, stored)

    def _get(self, key: bytes) -> bytes | None:
        with self._surviving_faults():
            for stored, checksum in self._open().execute(_FIND, [key]).fetchall():
                # SQLite does not notice a changed byte, and a changed value would be a result.
                if checksum == zlib.crc32(key + stored):
                    return bytes(stored)
        return None

    def _put(self, key: bytes, stored: bytes) -> None:
        with self._surviving_faults(), self._open() as database:
            database.execute(_KEEP, [key, stored, zlib.crc32(key + stored)])
            if database.execute(_BYTES_USED).fetchone()[0] > self._max_bytes:
                database.execute(_DROP_OLDEST_TENTH)

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path)
            self._connection.executescript(_SCHEMA)
        return self._connection

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            if not self._warned:
                self._warned = True
                log.warning("a cache failed", path=str(self._path), cause=str(error))
            with suppress(sqlite3.Error, OSError):
                connection, self._connection = self._connection, None
                if connection:
                    connection.close()
                if getattr(error, "sqlite_errorname", "").startswith(_DAMAGED):
                    for ending in ("", "-wal", "-shm"):
                        Path(f"{self._path}{ending}").unlink(missing_ok=True)


_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (key BLOB UNIQUE, reply BLOB, checksum INTEGER);
"""
_FIND = "SELECT reply, checksum FROM replies WHERE key = ?"
_KEEP = "REPLACE INTO replies VALUES (?, ?, ?)"
_BYTES_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_OLDEST_TENTH = """
    DELETE FROM replies WHERE rowid <= (SELECT (9 * min(rowid) + max(rowid)) / 10 FROM replies)
"""
