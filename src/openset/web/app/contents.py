"""Knowing files by their content, without reading any file twice.

A photo's id is the start of its SHA-256. The index keeps the id of each file that was read, beside
its size and times. It only saves time: without it, the files are read again.
"""

import hashlib
import json
import os
import stat
import threading
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from openset.base.atomic import replacing
from openset.base.errors import OpensetError
from openset.samples.files import file_digest
from openset.web.app.places import Root

_ID_BYTES = 16


class Stamp(NamedTuple):
    """If a file's content changes, so does one of these."""

    size: int
    modified: int
    changed: int  # the system's own time, which a camera without a clock cannot repeat


class _Entry(NamedTuple):
    photo: str
    stamp: Stamp


def id_of(content: bytes) -> str:
    return hashlib.sha256(content).digest()[:_ID_BYTES].hex()


class Index:
    """Files are named as the root names them. Any thread may ask."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self._file = root.own / "index.json"
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._names: dict[str, set[str]] = defaultdict(set)  # by id; some may be out of date
        with suppress(OSError, ValueError, TypeError, AttributeError):
            for name, (photo, stamp) in json.loads(self._file.read_bytes()).items():
                self._enter(name, _Entry(photo, Stamp(*stamp)))
        self._is_saved = True

    def stamp_of(self, name: str) -> Stamp | None:
        """Give None for anything but a file."""
        try:
            status = os.stat(self.root.path_of(name))  # noqa: PTH116 - Path would double the time
        except (OSError, ValueError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def photo_at(self, name: str) -> str | None:
        """Give the id of what a file holds now, or None if it cannot be opened or lies outside."""
        if not (stamp := self.stamp_of(name)):
            return None
        if (entry := self._entries.get(name)) and entry.stamp == stamp:
            return entry.photo
        path = self.root.path_of(name)
        if not self.root.holds(path):
            return None
        try:
            photo = file_digest(path)[:_ID_BYTES].hex()
        except (OpensetError, OSError):
            return None
        self._enter(name, _Entry(photo, stamp))
        return photo

    def note(self, name: str, photo: str) -> None:
        """Enter a file whose content the caller knows."""
        if stamp := self.stamp_of(name):
            self._enter(name, _Entry(photo, stamp))

    def files_of(self, photo: str) -> list[str]:
        """List the files that were seen to hold this photo, and still do."""
        with self._lock:
            names = sorted(self._names.get(photo, ()))
        return [name for name in names if self.photo_at(name) == photo]

    def save(self) -> None:
        with self._lock:
            if self._is_saved:
                return
            entries = dict(self._entries)
            self._is_saved = True
        present = {name: entry for name, entry in entries.items() if self.stamp_of(name)}
        with suppress(OpensetError), replacing(self._file, cached=True) as file:
            file.write(json.dumps(present).encode())

    def _enter(self, name: str, entry: _Entry) -> None:
        with self._lock:
            self._entries[name] = entry
            self._names[entry.photo].add(name)
            self._is_saved = False
