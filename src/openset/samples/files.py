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
from openset.samples.other_media import embedding_advice, is_sentence_given_as_path

T = TypeVar("T")

_PARALLEL_DOWNLOADS = 8


class NamedContent(str):
    """A file's name that carries the file's content with it, as an upload or a download does.

    ``open_file`` reads that content, and never looks for a file of this name.

    Attributes
    ----------
    file : binary file
        The content, which must be seekable.
    """

    file: BinaryIO

    @classmethod
    def of(cls, name: str, file: BinaryIO) -> Self:
        """Attach content to a name.

        Parameters
        ----------
        name : str
            What the sample is called in results. Its suffix may decide how it is read.
        file : binary file
            The open, seekable content. It is not closed after it has been read.

        Returns
        -------
        NamedContent
            A string that equals ``name``.
        """
        held = cls(name)
        held.file = file
        return held


def prefetch_remote(
    sources: Iterable[T],
) -> Generator[T | NamedContent | UnreadableError, None, None]:
    """Download the remote objects among some sources, several at a time, ahead of their use.

    Parameters
    ----------
    sources : iterable
        Paths, remote locations and samples in memory.

    Yields
    ------
    source, NamedContent or UnreadableError
        One item for each source, in order. A remote object gives its content, or else the error
        that says why it cannot be read. Any other source is passed on as it is.

    Raises
    ------
    OpensetError
        If a store cannot be reached at all.
    """

    def fetch(source: T) -> NamedContent | UnreadableError:
        try:
            return _download(str(source))
        except UnreadableError as error:
            return error

    for are_remote, run in groupby(sources, is_remote):
        if are_remote:
            yield from threaded_map(fetch, run, _PARALLEL_DOWNLOADS, _PARALLEL_DOWNLOADS)
        else:
            yield from run


def _download(name: str) -> NamedContent:
    return NamedContent.of(name, io.BytesIO(remote.content_of(name)))


def suffix_of(name: str) -> str:
    """Find a file's suffix, ignoring the query of a web address.

    Parameters
    ----------
    name : str
        A path or a remote location.

    Returns
    -------
    str
        The last suffix in lower case and with its dot, such as '.jpg', or "" if there is none.
    """
    return os.path.splitext(without_query(name))[1].lower()  # noqa: PTH122 - far quicker than Path


def file_digest(name: str) -> bytes:
    """Hash a file's content.

    Parameters
    ----------
    name : str
        Anything that ``open_file`` can open.

    Returns
    -------
    bytes
        The SHA-256 digest.

    Raises
    ------
    UnreadableError
        If the file cannot be opened.
    """
    with open_file(name) as file:
        return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").digest()


def is_remote(source: object) -> bool:
    """Tell whether a source would have to be downloaded.

    Parameters
    ----------
    source : object
        A path, a remote location, or a sample in memory.

    Returns
    -------
    bool
        True for a location such as ``s3://bucket/1.jpg``, unless it already carries its content.
    """
    return (
        isinstance(source, str)
        and not isinstance(source, NamedContent)
        and remote.is_location(source)
    )


def is_file(name: str) -> bool:
    """Tell whether a path names a local file, or a file inside an archive.

    Parameters
    ----------
    name : str
        The path, which may pass through an archive.

    Returns
    -------
    bool
        False for an archive itself, which counts as a folder.
    """
    if inside := archives.locate(name):
        return inside.member in inside.archive.members
    return os.path.isfile(name)  # noqa: PTH113


def is_folder(name: str) -> bool:
    """Tell whether a path names a local folder, an archive, or a folder inside an archive.

    Parameters
    ----------
    name : str
        The path, which may pass through an archive.

    Returns
    -------
    bool
        False for a remote location, which is not looked up.
    """
    if inside := archives.locate(name):
        archive, member = inside
        return not member or (member not in archive.members and bool(archive.files_below(member)))
    return os.path.isdir(name)  # noqa: PTH112 - it never raises


def exists(name: str) -> bool:
    """Tell whether a path names anything on the local disk, or a file inside an archive.

    Parameters
    ----------
    name : str
        The path, which may pass through an archive.

    Returns
    -------
    bool
        True even for a broken link, so that it can be reported as such.
    """
    return os.path.lexists(name) or is_file(name)


@contextmanager
def open_file(name: str) -> Iterator[BinaryIO]:
    """Open a file for reading, wherever it lies. This is a context manager.

    Parameters
    ----------
    name : str
        A local path, a path through an archive, a remote location, or a ``NamedContent`` name.

    Yields
    ------
    binary file
        The seekable content, positioned at its start.

    Raises
    ------
    UnreadableError
        If this file is missing, damaged or too large, is no regular file, or may not be read.
    OpensetError
        If its whole archive cannot be read, or its store cannot be reached.
    """
    name = _download(name) if is_remote(name) else name
    inside = None if isinstance(name, NamedContent) else archives.locate(name)
    if inside and inside.member:
        name = NamedContent.of(name, io.BytesIO(inside.archive.content_of(inside.member)))
    if isinstance(name, NamedContent):
        name.file.seek(0)
        yield name.file
        return
    protect([name])  # so that --force lets no output replace this input
    path = Path(name)
    try:
        if path.is_symlink() and not path.exists():
            raise UnreadableError("broken symlink; restore its target or remove it")
        if path.exists() and not path.is_file():
            raise UnreadableError("not a regular file; give an image or a graph file")
        file = path.open("rb")
    except UnreadableError:  # it is a ValueError, which the next clause would reword
        raise
    except (OSError, ValueError) as error:  # the latter for a name that holds a NUL
        if is_sentence_given_as_path(name):
            raise UnreadableError(f"no such file; {embedding_advice('text')}") from error
        raise UnreadableError(f"{cause_of(error)}; check the path and its permissions") from error
    with file:
        yield file
