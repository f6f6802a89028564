"""Making the commands that write one file take turns, so that none silently undoes another.

A command that makes the file anew, such as ``fit``, holds the lock from start to end. One that
corrects the file, such as ``add``, holds it only to read and to save. If the file was replaced in
between, it corrects the new one. So whichever of the two starts first, the work of both is kept.
"""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from openset.base import progress
from openset.base.atomic import beside, check_writable
from openset.base.errors import OpensetError, cause_of, warn
from openset.base.forcing import is_forced

T = TypeVar("T")

# What a network disk that has no locks answers. A model can still be saved there.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Version(NamedTuple):
    """This changes at each save, since a save puts a new file in the place of the old one."""

    inode: int
    size: int
    modified: int


def version_of(path: Path) -> Version | None:
    """Tell which version of a file is there now, or None if there is none."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return Version(status.st_ino, status.st_size, status.st_mtime_ns)


@contextmanager
def sole_writer(path: Path, seen: Version | None) -> Iterator[None]:
    """Keep other writers from ``path``. Refuse if one has saved it since the ``seen`` version."""
    with locked(path):
        if version_of(path) not in (seen, None) and not is_forced():
            raise OpensetError(
                f"another command has just saved {path}, so it is not replaced; choose another "
                "name, or add --force (force=True in Python) to discard that command's work"
            )
        yield


def corrected(
    path: Path,
    read: Callable[[Path], T],
    correct: Callable[[T], T],
    save: Callable[[T, Path], None],
) -> T:
    """Correct a file in place, and give what was saved. ``correct`` may be called twice."""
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
    """Wait until no other process holds the lock on ``path``. A kill gives the lock up."""
    check_writable(path)
    marker = beside(path, "lock")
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
                # The one before deletes the marker, and a lock on a deleted file means nothing.
                version = version_of(marker)
                if version is None or version.inode != os.fstat(file.fileno()).st_ino:
                    continue
                try:
                    yield
                finally:
                    with suppress(OSError):
                        marker.unlink()
                return
