"""Making the commands that write one file take turns, so that none silently undoes another.

A command that makes the file anew, such as ``fit``, holds the lock from start to end. A command
that corrects the file, such as ``add``, holds the lock only to read and to save. If the file was
replaced in between, the correction is made again on the new file. So whichever of the two starts
first, the work of both is kept.
"""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from openset.base import progress
from openset.base.atomic import check_writable, hidden_companion
from openset.base.errors import OpensetError, cause_of, warn
from openset.base.forcing import is_forced

T = TypeVar("T")

# The errors of a network disk that has no locks. A model can still be saved there, without one.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Version(NamedTuple):
    """What tells one saved state of a file from the next.

    It changes at each save, since a save puts a new file in the place of the old one.

    Attributes
    ----------
    inode : int
        The file's number on its disk.
    size : int
        Its size in bytes.
    modified : int
        When it was last changed, in nanoseconds since 1970.
    """

    inode: int
    size: int
    modified: int


def version_of(path: Path) -> Version | None:
    """Tell which version of a file is on disk now.

    Parameters
    ----------
    path : Path
        The file, which need not exist.

    Returns
    -------
    Version or None
        None if there is no such file, or it cannot be reached.
    """
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return Version(status.st_ino, status.st_size, status.st_mtime_ns)


@contextmanager
def sole_writer(path: Path, seen: Version | None) -> Iterator[None]:
    """Keep other commands from writing a file, for the length of a ``with`` block.

    Parameters
    ----------
    path : Path
        The file that the caller is about to make anew.
    seen : Version or None
        What ``version_of`` gave when the caller started.

    Raises
    ------
    OpensetError
        If another command has saved the file since then and this run is not forced, or if the
        file cannot be written.
    """
    with locked(path):
        if version_of(path) not in (seen, None) and not is_forced():
            raise OpensetError(
                f"another command has just saved {path}, so it is not replaced; choose another "
                "name, or add --force (force=True in Python) to discard that command's work"
            )
        yield


def correct_in_place(
    path: Path,
    read: Callable[[Path], T],
    correct: Callable[[T], T],
    save: Callable[[T, Path], None],
) -> T:
    """Read a file, change its content and save it again, without losing another command's save.

    Parameters
    ----------
    path : Path
        The file to change.
    read : callable
        Takes the path, and returns the content.
    correct : callable
        Takes the content, and returns the changed content. The lock is not held meanwhile. If
        another command saves the file in that time, this is called again on the new content,
        and now with the lock held.
    save : callable
        Takes the changed content and the path, and writes the file.

    Returns
    -------
    object
        The content that was saved.

    Raises
    ------
    OpensetError
        If the file cannot be written.
    """
    with locked(path):
        seen = version_of(path)
        content = read(path)
    content = correct(content)
    with locked(path):
        if version_of(path) != seen:
            warn(f"another command has just saved {path}, so this change is made to that version")
            content = correct(read(path))
        save(content, path)
    return content


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock on a file for a ``with`` block, after waiting for any process that has it.

    The lock is given up even if the process is killed.

    Parameters
    ----------
    path : Path
        The file to lock, which need not exist. The lock is a hidden file in the same folder.

    Raises
    ------
    OpensetError
        If the file cannot be written, or the lock cannot be made.
    """
    check_writable(path)
    marker = hidden_companion(path, "lock")
    with ExitStack() as stack:
        try:
            try:
                stack.enter_context(_holding(marker, wait=False))
            except BlockingIOError:
                with progress.task(f"Waiting for another command to finish with {path}"):
                    stack.enter_context(_holding(marker, wait=True))
        except OSError as error:
            raise OpensetError(
                f"cannot write {path}: {cause_of(error)}; nothing was changed, so free some space "
                "or choose another place"
            ) from error
        yield


# Each form of ``_holding`` locks the marker and deletes it afterwards. Without ``wait``, it raises
# BlockingIOError if another process has the lock.
if sys.platform == "win32":

    @contextmanager
    def _holding(marker: Path, *, wait: bool) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(marker).acquire(blocking=wait)
        except Timeout as error:
            raise BlockingIOError from error
        try:
            with lock:
                yield
        finally:
            with suppress(OSError):  # Windows refuses if the next writer has it open already
                marker.unlink()

else:
    import fcntl

    @contextmanager
    def _holding(marker: Path, *, wait: bool) -> Iterator[None]:
        while True:
            with marker.open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if error.errno not in _NO_LOCKS:
                        raise
                # The previous holder deletes the marker. A lock on a deleted file keeps nobody
                # out, so in that case the new marker must be locked.
                version = version_of(marker)
                if version is None or version.inode != os.fstat(file.fileno()).st_ino:
                    continue
                try:
                    yield
                finally:
                    with suppress(OSError):
                        marker.unlink()
                return
