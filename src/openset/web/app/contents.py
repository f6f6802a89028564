"""Recognising files by their content, without reading any file twice.

A photo's id is the start of its SHA-256. The index keeps the id of each file that was read, beside
the file's size and times. The index only saves time: without it, the files are read again.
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

# A photo's id is this many bytes of its SHA-256, in hexadecimal.
_ID_BYTES = 16


class Stamp(NamedTuple):
    """A file's size and times, at least one of which changes when its content does.

    Attributes
    ----------
    size : int
        The size in bytes.
    modified : int
        The modification time in nanoseconds, which a program can set to anything.
    changed : int
        The ``ctime`` in nanoseconds. The system sets it, so it differs even when a camera without
        a clock gives each photo the same modification time.
    """

    size: int
    modified: int
    changed: int


class _Entry(NamedTuple):
    """The id of the photo that a file held when it had this stamp."""

    photo: str
    stamp: Stamp


def id_of(content: bytes) -> str:
    """Compute a photo's id from its content.

    Parameters
    ----------
    content : bytes
        The whole file.

    Returns
    -------
    str
        The first 32 hexadecimal digits of the SHA-256.

    Examples
    --------
    >>> id_of(b"abc")
    'ba7816bf8f01cfea414140de5dae2223'
    """
    return hashlib.sha256(content).digest()[:_ID_BYTES].hex()


class Index:
    """Remembers which photo each file holds. Any thread may call its methods.

    Parameters
    ----------
    root : Root
        The folder whose files are indexed. The saved index is read from its work folder, and one
        that is missing or damaged is ignored.
    """

    def __init__(self, root: Root) -> None:
        self.root = root
        self._file = root.work_folder / "index.json"
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        # The files in which each photo was seen, by its id. Some may have changed since.
        self._names: dict[str, set[str]] = defaultdict(set)
        with suppress(OSError, ValueError, TypeError, AttributeError):
            for name, (photo, stamp) in json.loads(self._file.read_bytes()).items():
                self._enter(name, _Entry(photo, Stamp(*stamp)))
        self._is_saved = True

    def stamp_of(self, name: str) -> Stamp | None:
        """Look up a file's present size and times.

        Parameters
        ----------
        name : str
            The file's path from the root.

        Returns
        -------
        Stamp or None
            None if there is no regular file of that name.
        """
        try:
            status = os.stat(self.root.path_of(name))  # noqa: PTH116 - Path would double the time
        except (OSError, ValueError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def photo_at(self, name: str) -> str | None:
        """Identify the photo that a file holds now. Only a new or changed file is read.

        Parameters
        ----------
        name : str
            The file's path from the root.

        Returns
        -------
        str or None
            The photo's id, or None if the file cannot be opened or leads outside the root.
        """
        stamp = self.stamp_of(name)
        if not stamp:
            return None
        entry = self._entries.get(name)
        if entry and entry.stamp == stamp:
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

    def record(self, name: str, photo: str) -> None:
        """Enter a file whose content the caller knows, so that it need not be read.

        Parameters
        ----------
        name : str
            The file's path from the root. Nothing is entered if there is no such file.
        photo : str
            The id of the photo that it holds.
        """
        stamp = self.stamp_of(name)
        if stamp:
            self._enter(name, _Entry(photo, stamp))

    def files_of(self, photo: str) -> list[str]:
        """List the files that were seen to hold a photo, and still do.

        Parameters
        ----------
        photo : str
            The photo's id.

        Returns
        -------
        list of str
            The files' paths from the root, sorted.
        """
        with self._lock:
            names = sorted(self._names.get(photo, ()))
        return [name for name in names if self.photo_at(name) == photo]

    def save(self) -> None:
        """Write the index if it has changed, without the files that are gone. Ignore a failure."""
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
