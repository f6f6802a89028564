"""Writing files so that a killed run or a full disk leaves the earlier file untouched.

Every output is written through ``replacing``. It writes to a hidden file first, and renames that
at the end. It replaces only a file of the same kind as the new one.
"""

import os
import secrets
import shutil
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from openset.base.errors import OpensetError, cause_of
from openset.base.file_kinds import Kind, check_replaceable, kind_of
from openset.base.forcing import identity_of, is_forced, protect

_REMEDY_IF_IN_USE = "close any program that has it open, see that it is not read-only,"


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before any work is spent on its content.

    Parameters
    ----------
    path : Path
        The file that is to be written. It need not exist yet.

    Raises
    ------
    OpensetError
        If the path is a folder or a device, or if its folder is missing or read-only.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OpensetError(f"cannot write {path}: it is a folder or a device; give a file name")
    if not target.parent.is_dir():
        raise OpensetError(f"cannot write {path}: no folder {path.parent}; create it first")
    if not os.access(target.parent, os.W_OK):
        raise OpensetError(f"cannot write {path}: its folder is read-only; choose another")


def make_folder(folder: Path) -> None:
    """Make sure that a folder exists and can be written in.

    Parameters
    ----------
    folder : Path
        The folder, which is made along with any missing parents.

    Raises
    ------
    OpensetError
        If it cannot be made, or is read-only.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OpensetError(f"cannot make {folder}: {cause_of(error)}; choose another") from error
    if not os.access(folder, os.W_OK):
        raise OpensetError(f"cannot write in {folder}: it is read-only; choose another")


def check_outputs(outputs: Mapping[Kind, Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Check all the output paths of a command, before it starts its work.

    In a forced run this also notes the inputs, so that no output replaces one of them later.

    Parameters
    ----------
    outputs : mapping of Kind to Path or None
        The path for each kind of output. None stands for an output that was not asked for.
    inputs : iterable of str, Path or None
        The files that the command reads. They are looked at only if an output exists already,
        or the run is forced.

    Raises
    ------
    OpensetError
        If an output cannot be written, is named twice, is one of the inputs, or would replace a
        file of another kind.
    """
    named = [(output, kind) for kind, output in outputs.items() if output]
    targets: set[Path] = set()
    for output, _ in named:
        check_writable(output)
        if output.resolve() in targets:
            raise OpensetError(f"{output} is named for two outputs; give each its own name")
        targets.add(output.resolve())
    existing = {identity_of(target) for target in targets if target.exists()}
    if existing or is_forced():
        inputs = list(inputs)  # they may be gone through twice
        protect(inputs)
    if existing:
        for input_name in inputs:
            if identity_of(input_name) in existing:
                raise OpensetError(
                    f"{input_name} is one of the inputs; give the output another name"
                )
    for output, kind in named:
        check_replaceable(output, kind)


def clear_partials(path: Path) -> None:
    """Delete the half-written copies of a file that killed runs have left behind.

    Parameters
    ----------
    path : Path
        The file that those runs were writing. The caller must be its only writer now.
    """
    pattern = hidden_companion(path, "*.partial")
    for partial in pattern.parent.glob(pattern.name):
        delete(partial)


def delete(path: Path) -> None:
    """Delete a file if it exists, even if it is read-only.

    Parameters
    ----------
    path : Path
        The file. If it is a symbolic link, only the link is deleted.
    """
    if sys.platform == "win32" and path.is_file() and not path.is_symlink():
        path.chmod(stat.S_IWRITE)  # Windows deletes no read-only file
    if os.path.lexists(path):
        path.unlink()


def hidden_companion(path: Path, suffix: str) -> Path:
    """Name a hidden helper file, such as a lock, in the same folder as the file that it serves.

    The name holds a checksum of that file's name, so it stays short however long the name is.

    Parameters
    ----------
    path : Path
        The file that the helper belongs to. Symbolic links are followed.
    suffix : str
        The end of the helper's name, without a leading dot.

    Returns
    -------
    Path
        An absolute path whose name is ``.openset-CHECKSUM.SUFFIX``. No file is made.
    """
    target = path.resolve()
    name = os.fsencode(os.path.normcase(target.name))
    return target.with_name(f".openset-{zlib.crc32(name):08x}.{suffix}")


@contextmanager
def replacing(path: Path, *, cached: bool = False) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of ``path`` only once it is complete and on disk.

    If the ``with`` block raises, the new file is deleted and any earlier one stays as it was.

    Parameters
    ----------
    path : Path
        Where the file is to end up. A file that is there already is replaced only if it is an
        output of the same kind, or if the run is forced.
    cached : bool, default=False
        Whether openset keeps this file for itself, as in its cache. It then replaces any file.

    Yields
    ------
    binary file
        The new file, open for writing.

    Raises
    ------
    OpensetError
        If the file cannot be written, or may not replace the one that is there.

    Examples
    --------
    >>> with replacing(Path("note.txt")) as file:
    ...     _ = file.write(b"done")
    ...     Path("note.txt").exists()
    False
    >>> Path("note.txt").read_text()
    'done'
    """
    check_writable(path)
    target = path.resolve()
    partial = hidden_companion(target, f"{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not cached and target.exists():
            check_replaceable(path, kind_of(partial))
        partial.replace(target)
    except OSError as error:
        # Windows replaces no file that is read-only, or that a program such as Excel has open.
        in_use = isinstance(error, PermissionError)
        remedy = _REMEDY_IF_IN_USE if in_use else "free some space"
        raise OpensetError(
            f"cannot write {path}: {cause_of(error)}; nothing was changed, so {remedy} "
            "or choose another place"
        ) from error
    finally:
        delete(partial)
