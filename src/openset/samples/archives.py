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
from typing import IO, Any

from openset.base.errors import OpensetError, UnreadableError, cause_of, counted, listed
from openset.samples import zips

MAX_MEMBERS = 1_000_000
MAX_MEMBER_BYTES = 2**28
MAX_EXPANSION = 100  # times the archive's size, beyond one member of the largest size
MAX_SPOOLED_BYTES = 2**35  # of a compressed tar, which waits unpacked in a temporary file

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))(?=[/\\]|$)", re.IGNORECASE)
_MAX_HEADER_BYTES = 2**20
_LOCK = threading.Lock()  # an archive's members share one file position

# A file's size, and the function that reads it.
_Member = tuple[int, Callable[[], bytes]]


def is_archive_name(name: str) -> bool:
    return stem_of(name) != name


def stem_of(name: str) -> str:
    """Drop an archive's suffix, such as ``.tar.gz``, from the end of a name."""
    return next(
        (name[: at.start()] for at in _SUFFIX.finditer(name) if at.end() == len(name)), name
    )


def locate(name: str) -> tuple["Archive", str] | None:
    """Find the archive that a path names or passes through, and the rest of the path."""
    for match in _SUFFIX.finditer(name):
        if os.path.isfile(file := name[: match.end()]):  # noqa: PTH113 - it never raises
            status = Path(file).stat()
            with _LOCK:
                archive = _opened(file, status.st_ino, status.st_size, status.st_mtime_ns)
            return archive, _plain(posixpath.normpath(name[match.end() :].replace("\\", "/")))
    return None


class Archive:
    """This is an open archive, with its files by name."""

    def __init__(self, file: str, size: int) -> None:
        self.members: dict[str, _Member] = {}
        self.notes: list[str] = []  # what the user should know about its names
        self.file = file
        self._count = 0
        self._room = MAX_MEMBER_BYTES + MAX_EXPANSION * size
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        try:
            (self._list_zip if file.lower().endswith(".zip") else self._list_tar)(file, stack)
        except zips.UnknownEncodingError as error:
            raise OpensetError(f"cannot read {file}: {error}, or unpack it") from error
        except Exception as error:  # each decompressor fails in its own way
            cause = "its names are not UTF-8" if type(error) is UnicodeDecodeError else None
            raise OpensetError(
                f"cannot read {file}: {cause or cause_of(error)}; unpack it, and give the folder"
            ) from error

    def below(self, folder: str) -> list[str]:
        """List the files in a folder of the archive, by their paths from that folder."""
        start = f"{folder}/" if folder else ""
        return sorted(name.removeprefix(start) for name in self.members if name.startswith(start))

    def content_of(self, name: str) -> bytes:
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

    def _admit(self, size: int) -> None:
        self._count += 1
        self._room -= size
        if self._count > MAX_MEMBERS:
            raise _too_many()
        if self._room < 0:
            raise ValueError(f"it unpacks to over {MAX_EXPANSION} times its size")

    def _index(self, files: list[tuple[str, _Member]]) -> None:
        """Enter files by their plain names. Where two have the same one, the later is numbered."""
        files = [(_plain(name), member) for name, member in files]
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
            raise _too_many()
        archive = stack.enter_context(zipfile.ZipFile(raw))
        names, doubt = zips.names_of(archive.infolist())
        files: list[tuple[str, _Member]] = []
        for name, each in zip(names, archive.infolist(), strict=True):
            self._admit(each.file_size)
            if each.flag_bits & 1:
                raise ValueError("it has a password")
            if not name.endswith(("/", "\\")):
                files.append((name, (each.file_size, partial(_unzip, archive, each))))
        if doubt:
            self.notes.append(f"{file} {doubt}")
        self._index(files)

    def _list_tar(self, file: str, stack: ExitStack) -> None:
        """Index a tar. A compressed one cannot seek, so its files wait in a temporary file."""
        raw = stack.enter_context(Path(file).open("rb"))  # noqa: SIM115 - the stack closes it
        archive = stack.enter_context(tarfile.open(fileobj=raw, tarinfo=_Header))  # noqa: SIM115
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # A file that comes again under the very same name is a newer version, as tar has it.
        files: dict[str, _Member] = {}
        links = {}
        for each in archive:
            self._admit(each.size)
            name = posixpath.normpath(each.name)
            if each.issym() or each.islnk():
                start = posixpath.dirname(name) if each.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, each.linkname))
            elif each.isfile() and archive.fileobj is raw and not each.issparse():
                files[name] = each.size, partial(_slice, raw, each.offset_data, each.size)
            elif each.isfile():
                if spool.tell() + each.size > MAX_SPOOLED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_SPOOLED_BYTES // 2**30} GiB")
                files[name] = each.size, partial(_slice, spool, spool.tell(), each.size)
                if each.size <= MAX_MEMBER_BYTES and (content := archive.extractfile(each)):
                    shutil.copyfileobj(content, spool)
        by_plain_name = {_plain(name): member for name, member in files.items()}
        for name, target in links.items():
            linked = files.get(target) or by_plain_name.get(target) or (0, _dead_link)
            files[name] = linked
        self._index(list(files.items()))


class _Header(tarfile.TarInfo):
    """This header refuses a huge extension, which ``tarfile`` would read into memory whole."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile() and self.size > _MAX_HEADER_BYTES:
            raise ValueError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc]


@lru_cache(maxsize=64)
def _opened(file: str, inode: int, size: int, changed: int) -> Archive:
    return Archive(file, size)


def _plain(name: str) -> str:
    """Spell a member's name with slashes, and without the steps that unpackers drop."""
    steps = name.partition("\0")[0].replace("\\", "/").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))


def _too_many() -> ValueError:
    return ValueError(f"it holds over {MAX_MEMBERS:,} files and folders")


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _slice(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _dead_link() -> bytes:
    raise ValueError("a link to no file of the archive")
