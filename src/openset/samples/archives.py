"""Zip and tar archives, read in place as if they were folders.

A member is named ``ARCHIVE/MEMBER``. That name is only ever a key of the archive's index, and no
file is made under it, so it cannot lead outside.
"""

import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from openset.base.errors import OpensetError, UnreadableError, cause_of, counted, listed
from openset.samples import zips

MAX_MEMBERS = 1_000_000
MAX_MEMBER_BYTES = 2**28
# An archive may unpack to this many times its size, plus one member of the largest size.
MAX_EXPANSION = 100
MAX_SPOOLED_BYTES = 2**35  # the limit for the temporary file into which a compressed tar unpacks

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))(?=[/\\]|$)", re.IGNORECASE)
_MAX_HEADER_BYTES = 2**20
_ENCRYPTED_FLAG = 0x1  # among the flags of a zip's member
_LOCK = threading.Lock()  # an archive's members share one file position


class _Member(NamedTuple):
    """A file in an archive: its unpacked size in bytes, and the function that reads it."""

    size: int
    read: Callable[[], bytes]


class PlaceInArchive(NamedTuple):
    """A path that leads into an archive, split at the archive's name.

    Attributes
    ----------
    archive : Archive
        The open archive.
    member : str
        The rest of the path, with slashes, or "" for the archive itself. It need not exist.
    """

    archive: "Archive"
    member: str


def is_archive_name(name: str) -> bool:
    """Tell whether a name ends in the suffix of a zip or a tar.

    Parameters
    ----------
    name : str
        A file's name or path. The file need not exist.

    Returns
    -------
    bool
        True for names such as 'photos.zip' and 'photos.tar.gz'.
    """
    return stem_of(name) != name


def stem_of(name: str) -> str:
    """Drop an archive's suffix, such as ``.tar.gz``, from the end of a name.

    Parameters
    ----------
    name : str
        A file's name or path.

    Returns
    -------
    str
        The name without that suffix. Any other name is unchanged.
    """
    for match in _SUFFIX.finditer(name):
        if match.end() == len(name):
            return name[: match.start()]
    return name


def locate(name: str) -> PlaceInArchive | None:
    """Find and open the archive that a path names or passes through.

    Parameters
    ----------
    name : str
        A local path, such as 'photos.zip/cat/1.jpg'.

    Returns
    -------
    PlaceInArchive or None
        The archive and the rest of the path, or None if the path leads into no archive.

    Raises
    ------
    OpensetError
        If the archive is damaged, has a password, or exceeds a limit.
    """
    for match in _SUFFIX.finditer(name):
        file = name[: match.end()]
        if os.path.isfile(file):  # noqa: PTH113 - it never raises
            status = Path(file).stat()
            with _LOCK:
                archive = _open_archive(file, status.st_ino, status.st_size, status.st_mtime_ns)
            member = posixpath.normpath(name[match.end() :].replace("\\", "/"))
            return PlaceInArchive(archive, _plain_name(member))
    return None


class Archive:
    """An open zip or tar, with an index of its files.

    Parameters
    ----------
    file : str
        The archive's path.
    size : int
        Its size in bytes, which limits how much it may unpack to.

    Attributes
    ----------
    members : dict
        The size of each file and a function that reads it, by the file's path in the archive.
    notes : list of str
        Warnings for the user about the files' names.

    Raises
    ------
    OpensetError
        If the archive is damaged, has a password, or exceeds a limit.
    """

    def __init__(self, file: str, size: int) -> None:
        self.members: dict[str, _Member] = {}
        self.notes: list[str] = []
        self.file = file
        self._count = 0
        self._bytes_allowed = MAX_MEMBER_BYTES + MAX_EXPANSION * size
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        try:
            if file.lower().endswith(".zip"):
                self._list_zip(file, stack)
            else:
                self._list_tar(file, stack)
        except zips.UnknownEncodingError as error:
            raise OpensetError(f"cannot read {file}: {error}, or unpack it") from error
        except Exception as error:  # each decompressor fails in its own way
            cause = "its names are not UTF-8" if type(error) is UnicodeDecodeError else None
            raise OpensetError(
                f"cannot read {file}: {cause or cause_of(error)}; unpack it, and give the folder"
            ) from error

    def files_below(self, folder: str) -> list[str]:
        """List the files at any depth below a folder of the archive.

        Parameters
        ----------
        folder : str
            The folder's path in the archive, or "" for the top.

        Returns
        -------
        list of str
            The files' paths from that folder on, sorted.
        """
        start = f"{folder}/" if folder else ""
        return sorted(name.removeprefix(start) for name in self.members if name.startswith(start))

    def content_of(self, name: str) -> bytes:
        """Read one file of the archive.

        Parameters
        ----------
        name : str
            The file's path in the archive.

        Returns
        -------
        bytes
            Its unpacked content.

        Raises
        ------
        UnreadableError
            If the file is missing, damaged, or larger than ``MAX_MEMBER_BYTES``.
        """
        if name not in self.members:
            raise UnreadableError("no such file in the archive; check the path")
        size, read = self.members[name]
        if size > MAX_MEMBER_BYTES:
            raise UnreadableError(f"over {MAX_MEMBER_BYTES // 2**20} MiB; unpack the archive")
        try:
            with _LOCK:
                return read()
        except Exception as error:  # each decompressor fails in its own way
            raise UnreadableError(f"{cause_of(error)}; unpack the archive") from error

    def _count_member(self, size: int) -> None:
        """Count a member of this unpacked size, and refuse an archive that exceeds a limit."""
        self._count += 1
        self._bytes_allowed -= size
        if self._count > MAX_MEMBERS:
            raise _too_many_members()
        if self._bytes_allowed < 0:
            raise ValueError(f"it unpacks to over {MAX_EXPANSION} times its size")

    def _index(self, files: list[tuple[str, _Member]]) -> None:
        """Add files to ``members``. If two have the same plain name, the later is numbered."""
        files = [(_plain_name(name), member) for name, member in files]
        taken = {name for name, _ in files}
        numbers: dict[str, int] = {}
        renamed = []
        for plain, member in files:
            name = plain
            if name in self.members:
                stem, suffix = posixpath.splitext(plain)
                while name in taken:
                    numbers[plain] = numbers.get(plain, 1) + 1
                    name = f"{stem} ({numbers[plain]}){suffix}"
                taken.add(name)
                renamed.append(name)
            if name:
                self.members[name] = member
        if renamed:
            self.notes.append(
                f"{self.file} holds {counted(len(renamed), 'file')} with the name of another, "
                f"read as {listed(renamed, 3)}"
            )

    def _list_zip(self, file: str, stack: ExitStack) -> None:
        raw = stack.enter_context(Path(file).open("rb"))  # noqa: SIM115 - the stack closes it
        if zips.holds_more_than(raw, MAX_MEMBERS):
            raise _too_many_members()
        archive = stack.enter_context(zipfile.ZipFile(raw))
        names, warning = zips.names_of(archive.infolist())
        files: list[tuple[str, _Member]] = []
        for name, info in zip(names, archive.infolist(), strict=True):
            self._count_member(info.file_size)
            if info.flag_bits & _ENCRYPTED_FLAG:
                raise ValueError("it has a password")
            if not name.endswith(("/", "\\")):
                files.append((name, _Member(info.file_size, partial(_unzip, archive, info))))
        if warning:
            self.notes.append(f"{file} {warning}")
        self._index(files)

    def _list_tar(self, file: str, stack: ExitStack) -> None:
        """Index a tar. A compressed one cannot seek, so it is unpacked to a temporary file."""
        raw = stack.enter_context(Path(file).open("rb"))  # noqa: SIM115 - the stack closes it
        archive = stack.enter_context(tarfile.open(fileobj=raw, tarinfo=_BoundedHeader))  # noqa: SIM115
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # A file that comes again under the very same name is a newer version, and wins.
        files: dict[str, _Member] = {}
        links = {}
        for info in archive:
            self._count_member(info.size)
            name = posixpath.normpath(info.name)
            if info.issym() or info.islnk():
                # A symbolic link starts from its own folder, and a hard link from the top.
                start = posixpath.dirname(name) if info.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, info.linkname))
            elif info.isfile() and archive.fileobj is raw and not info.issparse():
                # The tar is not compressed, so the file can be read where it lies.
                read = partial(_read_slice, raw, info.offset_data, info.size)
                files[name] = _Member(info.size, read)
            elif info.isfile():
                if spool.tell() + info.size > MAX_SPOOLED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_SPOOLED_BYTES // 2**30} GiB")
                read = partial(_read_slice, spool, spool.tell(), info.size)
                files[name] = _Member(info.size, read)
                # A larger file is not unpacked, since ``content_of`` refuses to read it.
                if info.size <= MAX_MEMBER_BYTES and (content := archive.extractfile(info)):
                    shutil.copyfileobj(content, spool)
        by_plain_name = {_plain_name(name): member for name, member in files.items()}
        for name, target in links.items():
            linked = files.get(target) or by_plain_name.get(target) or _Member(0, _dead_link)
            files[name] = linked
        self._index(list(files.items()))


class _BoundedHeader(tarfile.TarInfo):
    """A tar header that refuses a huge extension, which ``tarfile`` would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile() and self.size > _MAX_HEADER_BYTES:
            raise ValueError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc]


@lru_cache(maxsize=64)
def _open_archive(file: str, inode: int, size: int, changed: int) -> Archive:
    """Open an archive once. The other arguments make the cache miss if the file changes."""
    return Archive(file, size)


def _plain_name(name: str) -> str:
    """Spell a member's name with slashes, and without steps such as '..' that unpackers drop."""
    steps = name.partition("\0")[0].replace("\\", "/").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))


def _too_many_members() -> ValueError:
    return ValueError(f"it holds over {MAX_MEMBERS:,} files and folders")


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpack one member. The read is limited, since a zip may understate the size."""
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _read_slice(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _dead_link() -> bytes:
    """Stand in for the reader of a link that has no target, so that only that file fails."""
    raise ValueError("a link to no file of the archive")
