"""Opening an input: a file, a member of an archive, an object in a store, or an upload."""

import hashlib
import io
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Self, TypeVar, cast

from openset.base.errors import UnreadableError, cause_of
from openset.base.forcing import protect
from openset.base.streams import threaded_map
from openset.samples import archives, remote
from openset.samples.addresses import without_query

T = TypeVar("T")

_DOWNLOADS = 8


class Held(str):
    """This is a name whose content is already open. The name itself is never opened."""

    file: BinaryIO

    @classmethod
    def of(cls, name: str, file: BinaryIO) -> Self:
        held = cls(name)
        held.file = file
        return held


def fetched_ahead(sources: Iterable[T]) -> Generator[T | Held | UnreadableError, None, None]:
    """Pass each source on as it is, but download remote objects, several at a time."""

    def fetch(source: T) -> Held | UnreadableError:
        try:
            return _fetched(str(source))
        except UnreadableError as error:
            return error

    for far, some in groupby(sources, is_remote):
        if far:
            yield from threaded_map(fetch, some, _DOWNLOADS, _DOWNLOADS)
        else:
            yield from some


def _fetched(name: str) -> Held:
    return Held.of(name, io.BytesIO(remote.content_of(name)))


def suffix_of(name: str) -> str:
    return os.path.splitext(without_query(name))[1].lower()  # noqa: PTH122 - far quicker than Path


def file_digest(name: str) -> bytes:
    with open_file(name) as file:
        return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").digest()


def is_remote(source: object) -> bool:
    return isinstance(source, str) and not isinstance(source, Held) and remote.is_location(source)


def is_file(name: str) -> bool:
    """Tell whether this is a local file, or a member of an archive. An archive is a folder."""
    inside = archives.locate(name)
    return inside[1] in inside[0].members if inside else os.path.isfile(name)  # noqa: PTH113


def is_folder(name: str) -> bool:
    """Tell whether this is a local folder, an archive, or a folder in an archive."""
    if inside := archives.locate(name):
        archive, rest = inside
        return not rest or (rest not in archive.members and bool(archive.below(rest)))
    return os.path.isdir(name)  # noqa: PTH112 - it never raises


def exists(name: str) -> bool:
    return os.path.lexists(name) or is_file(name)


@contextmanager
def open_file(name: str) -> Iterator[BinaryIO]:
    name = _fetched(name) if is_remote(name) else name
    if not isinstance(name, Held) and (inside := archives.locate(name)) and inside[1]:
        name = Held.of(name, io.BytesIO(inside[0].content_of(inside[1])))
    if isinstance(name, Held):
        name.file.seek(0)
        yield name.file
        return
    protect([name])
    path = Path(name)
    try:
        if path.is_symlink() and not path.exists():
            raise UnreadableError("broken symlink; restore its target or remove it")
        if path.exists() and not path.is_file():
            raise UnreadableError("not a regular file; give an image or a graph file")
        file = path.open("rb")
    except UnreadableError:
        raise
    except (OSError, ValueError) as error:  # the latter for a name that holds a NUL
        raise UnreadableError(f"{cause_of(error)}; check the path and its permissions") from error
    with file:
        yield file
