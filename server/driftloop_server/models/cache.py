"""Finished replies on disk, so that asking again replays a study and computes only the rest."""

import asyncio
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from driftloop_server.protocols import Reply

_MAX_BYTES = 256 << 20

log = structlog.get_logger()


class ReplyStore:
    """Disposable: a fault here is logged, and costs time but never a result."""

    def __init__(self, path: Path, max_bytes: int = _MAX_BYTES) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._thread = ThreadPoolExecutor(1, "cache")
        self._connection: sqlite3.Connection | None = None
        self._warned = False
        self._locks = WeakValueDictionary[bytes, asyncio.Lock]()

    def lock(self, key: bytes) -> asyncio.Lock:
        """Held while a reply is made, so that an equal request waits for it."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def get(self, key: bytes) -> Reply | None:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._get, key)

    async def put(self, key: bytes, reply: Reply) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._put, key, reply)

    def _get(self, key: bytes) -> Reply | None:
        try:
            row = self._open().execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
            return replace(Reply(**json.loads(row[0])), cached=True) if row else None
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            self._warn(error)
            return None

    def _put(self, key: bytes, reply: Reply) -> None:
        try:
            with self._open() as database:
                database.execute(
                    "REPLACE INTO replies VALUES (?, ?)", [key, json.dumps(asdict(reply))]
                )
                if database.execute(_BYTES_USED).fetchone()[0] > self._max_bytes:
                    database.execute(_DROP_OLDEST_TENTH)
        except (sqlite3.Error, OSError) as error:
            self._warn(error)

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self._path)
            connection.executescript(_SCHEMA)
            self._connection = connection
        return self._connection

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "the generation cache is not working", path=str(self._path), cause=str(error)
            )


_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (key BLOB UNIQUE, reply TEXT);
"""
_BYTES_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_OLDEST_TENTH = """
    DELETE FROM replies WHERE rowid <= (SELECT (9 * min(rowid) + max(rowid)) / 10 FROM replies)
"""
