"""``--force``: for the length of one run, an output may replace any file but the run's own inputs.

A front end opens ``forced`` around the run. The code that writes files need not pass a flag on.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

FileIdentity = tuple[int, int]  # the device and the inode, which all of a file's names share

# The inputs of the forced run that are known so far. It is None in a run that is not forced.
_inputs: ContextVar[set[FileIdentity] | None] = ContextVar("inputs", default=None)


@contextmanager
def forced(force: bool) -> Iterator[None]:
    token = _inputs.set(set() if force else None)
    try:
        yield
    finally:
        _inputs.reset(token)


def is_forced() -> bool:
    return _inputs.get() is not None


def protect(inputs: Iterable[str | Path | None]) -> None:
    """Note files that this run reads, so that ``--force`` does not replace them."""
    if (protected := _inputs.get()) is not None:
        protected.update(filter(None, map(identity_of, inputs)))


def is_protected(path: Path) -> bool:
    return identity_of(path) in (_inputs.get() or ())


def identity_of(name: str | Path | None) -> FileIdentity | None:
    """Identify the file that a name is read from. For a member of an archive, it is the archive."""
    if not name:
        return None
    try:
        status = os.stat(name)  # noqa: PTH116 - Path would double the time
    except (OSError, ValueError):
        # Unlike Path.is_file, this never raises, whatever the name.
        return identity_of(next(filter(os.path.isfile, Path(name).parents), None))
    return status.st_dev, status.st_ino
