"""The caches of features, activations, checkpoints and benchmark runs.

Each is a bounded SQLite table that threads and processes can share. It only ever saves time.
When it fails, the work goes on without it.
"""

import hashlib
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from openset.base.errors import OpensetError, cause_of, warn

RESULTS_VERSION = 8  # raise it when the same data and settings would train or score differently
_DEFAULT_MEGABYTES = 1024
_FLUSH_EVERY, _FLUSH_BYTES = 64, 2**25
_LARGEST_VALUE = 10**9 - 1000  # SQLite's own limit
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""


def cache_folder() -> Path:
    chosen = os.environ.get("OPENSET_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("openset", appauthor=False)


def _limit() -> int:
    text = os.environ.get("OPENSET_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise OpensetError(f"OPENSET_CACHE_MB is {text!r}; set it to a whole number of megabytes")
    return int(text) * 2**20


def key_of(*parts: object) -> bytes:
    """Make a cache key. Arrays count by their content, and anything else by its ``repr``."""
    digest = hashlib.sha256(bytes([RESULTS_VERSION]))
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.dtype.str, part.shape
        digest.update(repr(part).encode(errors="backslashreplace"))
    return digest.digest()


class Cache:
    """It stores bytes by key. The entries that were used longest ago make room for new ones."""

    def __init__(self, folder: Path, limit: int | None = None, name: str = "features") -> None:
        self._path = folder / f"{name}.sqlite"
        self._limit = _limit() if limit is None else limit
        self._lock = threading.RLock()
        self._new: dict[bytes, bytes] = {}
        self._used: set[bytes] = set()
        self._database: sqlite3.Connection | None = None
        with self._guarded():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._path, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self._database.executescript(_SCHEMA)

    def get(self, key: bytes) -> bytes | None:
        with self._guarded():
            if self._database:
                query = "SELECT value, checksum FROM entries WHERE key = ?"
                for value, checksum in self._database.execute(query, (key,)).fetchall():
                    if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                        self._used.add(key)
                        return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        with self._guarded():
            if len(value) < min(self._limit, _LARGEST_VALUE):
                self._new[key] = value
            if len(self._new) >= _FLUSH_EVERY or sum(map(len, self._new.values())) > _FLUSH_BYTES:
                self._flush()

    def flush(self) -> None:
        with self._guarded():
            self._flush()

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def _flush(self) -> None:
        new, used, self._new, self._used = self._new, self._used, {}, set()
        if not (database := self._database):
            return
        now = time.time()
        with database:
            database.executemany(
                "UPDATE entries SET used = ? WHERE key = ?", [(now, key) for key in used]
            )
            database.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
                [(key, now, zlib.crc32(value), value) for key, value in new.items()],
            )
            oldest = (
                "DELETE FROM entries WHERE key IN (SELECT key FROM entries ORDER BY used LIMIT 1)"
            )
            while _bytes_in_use(database) > self._limit and database.execute(oldest).rowcount:
                pass

    def _disconnect(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                self._disconnect()
                remedy = "check that folder, or set OPENSET_CACHE elsewhere"
                if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                    with suppress(OSError):
                        self._path.unlink()
                        remedy = "it will be started afresh"
                warn(f"going on without the cache {self._path}: {cause_of(error)}; {remedy}")


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
