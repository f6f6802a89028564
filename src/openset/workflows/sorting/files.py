"""Copying, moving and comparing single files. No file gets its name before it is whole."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from openset.base.atomic import delete
from openset.samples import archives
from openset.samples.files import file_digest, is_remote, open_file


def real_name(source: str) -> str:
    """Spell a path in one way, through whichever linked folders it was reached."""
    if is_remote(source):
        return source
    if (inside := archives.locate(source)) and inside[1]:
        archive, member = inside  # Windows would respell a member such as "a:b" or "aux.png"
        return f"{os.path.realpath(archive.file)}/{member}"
    folder, name = os.path.split(source)
    return str(Path(os.path.realpath(folder), name))


def digest_of(source: str | Path) -> str:
    return file_digest(str(source)).hex()


def is_copy(copy: Path, source: str) -> bool:
    """Tell whether two files have the same content, and either would outlive the other."""
    if os.path.realpath(copy) == os.path.realpath(source):
        return False
    return digest_of(copy) == digest_of(source)


def is_empty(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size == 0


def write_copy(source: str, partial: Path) -> None:
    """Copy a file, with its dates, to a hidden name of openset's own."""
    delete(partial)
    with open_file(source) as original, partial.open("xb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())
    with suppress(OSError):  # an archive's member has no dates of its own
        shutil.copystat(source, partial)


def move(source: Path, target: Path, partial: Path) -> None:
    """Move a file to a free name. To another disk it is copied, by way of ``partial``."""
    if not source.is_symlink():  # a relative link would break, so its content is copied
        try:
            rename(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    try:
        write_copy(str(source), partial)
        rename(partial, target)
    finally:
        delete(partial)
    delete(source)


def rename(source: Path, target: Path) -> None:
    if os.path.lexists(target):  # only Windows refuses this by itself
        raise FileExistsError(errno.EEXIST, "another file has taken its name")
    source.rename(target)
