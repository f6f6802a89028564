"""The caches of features, activations, checkpoints and benchmark runs.

Each cache is a SQLite table of limited size, which threads and processes can share. A cache only
saves time, so when one fails, the work goes on without it.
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

# This is part of every key. Raise it when the same data and settings would train or score
# differently.
RESULTS_VERSION = 8
_DEFAULT_MEGABYTES = 1024
# New entries wait in memory until there are this many of them, or they take this many bytes.
_FLUSH_EVERY = 64
_FLUSH_BYTES = 2**25
_LARGEST_VALUE = 10**9 - 1000  # in bytes; SQLite stores nothing larger
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""


def cache_folder() -> Path:
    """Find the folder in which openset keeps its caches.

    Returns
    -------
    Path
        ``$OPENSET_CACHE`` if it is set, or else a folder in the system's place for the user's
        caches. It may not exist yet.
    """
    chosen = os.environ.get("OPENSET_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("openset", appauthor=False)


def _size_limit() -> int:
    """Read the size limit of one cache, in bytes, from ``$OPENSET_CACHE_MB``."""
    text = os.environ.get("OPENSET_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise OpensetError(f"OPENSET_CACHE_MB is {text!r}; set it to a whole number of megabytes")
    return int(text) * 2**20


def key_of(*parts: object) -> bytes:
    """Make a cache key from everything that a result depends on.

    Parameters
    ----------
    *parts : object
        The inputs and settings, in a fixed order. An array counts by its type, shape and
        content. Anything else counts by its ``repr``, which must be the same in every run.

    Returns
    -------
    bytes
        A SHA-256 digest of the parts and of ``RESULTS_VERSION``.
    """
    digest = hashlib.sha256(bytes([RESULTS_VERSION]))
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.dtype.str, part.shape
        digest.update(repr(part).encode(errors="backslashreplace"))
    return digest.digest()


class Cache:
    """A store of bytes by key, in which the least recently used entries make room for new ones.

    If the database fails, the cache warns once and from then on acts as if it were empty.

    Parameters
    ----------
    folder : Path
        The folder of the database file. It is made if it is missing.
    limit : int, optional
        The most bytes that the database may use. By default this is ``$OPENSET_CACHE_MB``
        megabytes, or else 1,024.
    name : str, default="features"
        The name of the database file, without its suffix. Each name is a separate cache.

    Raises
    ------
    OpensetError
        If no limit is given and ``$OPENSET_CACHE_MB`` is not a whole number.

    Examples
    --------
    >>> cache = Cache(Path("cache"), limit=2**20)
    >>> cache.put(key_of("square", 12), b"144")
    >>> cache.flush()
    >>> cache.get(key_of("square", 12))
    b'144'
    >>> cache.close()
    """

    def __init__(self, folder: Path, limit: int | None = None, name: str = "features") -> None:
        self._path = folder / f"{name}.sqlite"
        self._limit = _size_limit() if limit is None else limit
        self._lock = threading.RLock()
        self._new: dict[bytes, bytes] = {}  # the entries that wait to be written
        self._used: set[bytes] = set()  # the keys that were read since the last flush
        self._database: sqlite3.Connection | None = None
        with self._access():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._path, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self._database.executescript(_SCHEMA)

    def get(self, key: bytes) -> bytes | None:
        """Look up a value, and note that it has been used.

        Parameters
        ----------
        key : bytes
            The key that the value was stored under.

        Returns
        -------
        bytes or None
            The value, or None if it is absent, damaged, or not yet flushed.
        """
        with self._access():
            if self._database:
                query = "SELECT value, checksum FROM entries WHERE key = ?"
                for value, checksum in self._database.execute(query, (key,)).fetchall():
                    if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                        self._used.add(key)
                        return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        """Store a value. It waits in memory until enough have gathered, or until ``flush``.

        Parameters
        ----------
        key : bytes
            The key, such as ``key_of`` makes. An earlier value under it is replaced.
        value : bytes
            What to store. It is silently dropped if it is too large for the cache.
        """
        with self._access():
            if len(value) < min(self._limit, _LARGEST_VALUE):
                self._new[key] = value
            if len(self._new) >= _FLUSH_EVERY or sum(map(len, self._new.values())) > _FLUSH_BYTES:
                self._flush()

    def flush(self) -> None:
        """Write the waiting entries to disk, and evict old ones if the cache is over its limit."""
        with self._access():
            self._flush()

    def close(self) -> None:
        """Write the waiting entries to disk, and close the database."""
        self.flush()
        self._disconnect()

    def _flush(self) -> None:
        """Write the new entries and the times of use. The caller must be inside ``_access``."""
        new = self._new
        used = self._used
        self._new = {}
        self._used = set()
        database = self._database
        if not database:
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
            self._evict(database)

    def _evict(self, database: sqlite3.Connection) -> None:
        """Delete the least recently used entries until the rest fit within the limit."""
        delete_oldest = (
            "DELETE FROM entries WHERE key IN (SELECT key FROM entries ORDER BY used LIMIT 1)"
        )
        while _bytes_in_use(database) > self._limit:
            if not database.execute(delete_oldest).rowcount:
                break

    def _disconnect(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    @contextmanager
    def _access(self) -> Iterator[None]:
        """Hold the lock, and turn a failure of the database into a warning that ends its use."""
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
    pages, free_pages, page_size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free_pages) * page_size)
