"""Copying, moving and comparing single files. No file gets its name before it is complete."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from openset.base.atomic import delete
from openset.samples import archives
from openset.samples.files import file_digest, is_remote, open_file


def real_name(source: str) -> str:
    """Spell a file's path in one way, through whichever linked folders it was reached.

    Parameters
    ----------
    source : str
        The path of a file or of an archive's member, or a remote address.

    Returns
    -------
    str
        The absolute path with the links among its folders resolved. A link at its end is kept, and
        an address is returned as it is.
    """
    if is_remote(source):
        return source
    if in_archive := archives.locate(source):
        archive, member = in_archive
        if member:
            # It is joined as text, or Windows would respell a name such as "aux.png" or "a:b".
            return f"{os.path.realpath(archive.file)}/{member}"
    folder, name = os.path.split(source)
    return str(Path(os.path.realpath(folder), name))


def digest_of(source: str | Path) -> str:
    """Digest a file's content.

    Parameters
    ----------
    source : str or Path
        The path of a file or of an archive's member, or a remote address.

    Returns
    -------
    str
        The SHA-256 digest, in hexadecimal.
    """
    return file_digest(str(source)).hex()


def is_copy(copy: Path, source: str) -> bool:
    """Tell whether one file is a true copy of another, so that either would outlive the other.

    Parameters
    ----------
    copy : Path
        The file that may be a copy.
    source : str
        The file that it may have been copied from.

    Returns
    -------
    bool
        True if they have the same content, and neither is a symbolic link to the other.
    """
    if os.path.realpath(copy) == os.path.realpath(source):
        return False
    return digest_of(copy) == digest_of(source)


def is_empty(path: Path) -> bool:
    """Tell whether a path holds an empty file.

    Parameters
    ----------
    path : Path
        Any path, which need not exist.

    Returns
    -------
    bool
        True for an ordinary file of no bytes, and False for a link to one.
    """
    return path.is_file() and not path.is_symlink() and path.stat().st_size == 0


def write_copy(source: str, partial: Path) -> None:
    """Copy a file with its dates to a temporary name, and wait until the copy is on disk.

    Parameters
    ----------
    source : str
        The path of a file or of an archive's member, or a remote address.
    partial : Path
        A hidden name of openset's own. Anything that has that name is deleted first.
    """
    delete(partial)
    with open_file(source) as original, partial.open("xb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())
    with suppress(OSError):  # an archive's member has no dates of its own
        shutil.copystat(source, partial)


def move(source: Path, target: Path, partial: Path) -> None:
    """Move a file to a free name, on the same disk or on another.

    Parameters
    ----------
    source : Path
        The file to move. If it is a link, its content is copied and the link is deleted.
    target : Path
        Its new path, which must not be taken.
    partial : Path
        A hidden name on the target's disk, under which any copy is made before it is renamed.

    Raises
    ------
    OSError
        If the target is taken, or the file cannot be moved.
    """
    if not source.is_symlink():  # a relative link would break, so its content is copied
        try:
            rename(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:  # EXDEV means that the target is on another disk
                raise
    try:
        write_copy(str(source), partial)
        rename(partial, target)
    finally:
        delete(partial)
    delete(source)


def rename(source: Path, target: Path) -> None:
    """Rename a file without replacing another.

    Parameters
    ----------
    source : Path
        The file's present path.
    target : Path
        Its new path, on the same disk.

    Raises
    ------
    FileExistsError
        If the target is taken.
    """
    if os.path.lexists(target):  # only Windows refuses this by itself
        raise FileExistsError(errno.EEXIST, "another file has taken its name")
    source.rename(target)
