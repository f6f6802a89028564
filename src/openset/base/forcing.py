"""The flag ``--force``, which lets a run's outputs replace any file but the run's own inputs.

A command or an estimator wraps its run in ``forced``. The code that writes files then asks
``is_forced``, so that no flag has to be passed down to it.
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
    """Set whether the run inside the ``with`` block may replace files of any kind.

    Parameters
    ----------
    force : bool
        Whether the user gave ``--force``, or ``force=True`` in Python.
    """
    token = _inputs.set(set() if force else None)
    try:
        yield
    finally:
        _inputs.reset(token)


def is_forced() -> bool:
    """Tell whether the current run is forced.

    Returns
    -------
    bool
        True inside ``forced(True)``.
    """
    return _inputs.get() is not None


def protect(inputs: Iterable[str | Path | None]) -> None:
    """Note the files that this run reads, so that ``--force`` does not replace them.

    Parameters
    ----------
    inputs : iterable of str, Path or None
        The names of the files. None and names of no file are skipped. In a run that is not
        forced, the names are not looked at.
    """
    protected = _inputs.get()
    if protected is not None:
        protected.update(filter(None, map(identity_of, inputs)))


def is_protected(path: Path) -> bool:
    """Tell whether a file is one of the inputs of a forced run.

    Parameters
    ----------
    path : Path
        The file, by any of its names.

    Returns
    -------
    bool
        Whether ``protect`` has noted it. This is always False in a run that is not forced.
    """
    return identity_of(path) in (_inputs.get() or ())


def identity_of(name: str | Path | None) -> FileIdentity | None:
    """Identify the file behind a name, so that two names of one file compare as equal.

    Parameters
    ----------
    name : str, Path or None
        A path. For a member of an archive, such as ``photos.zip/cat.png``, the archive is
        identified.

    Returns
    -------
    tuple of (int, int) or None
        The file's device and inode, or None if the name leads to no file.
    """
    if not name:
        return None
    try:
        status = os.stat(name)  # noqa: PTH116 - Path would double the time
    except (OSError, ValueError):
        # Unlike Path.is_file, os.path.isfile never raises, whatever the name.
        archive = next(filter(os.path.isfile, Path(name).parents), None)
        return identity_of(archive)
    return status.st_dev, status.st_ino
