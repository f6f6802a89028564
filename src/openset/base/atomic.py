"""Writing a file so that a kill or a full disk leaves the earlier one untouched.

Every output goes through ``replacing``, which replaces only a file of the kind that was written.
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

_IF_IN_USE = "close any program that has it open, see that it is not read-only,"


def check_writable(path: Path) -> None:
    """Refuse a hopeless destination before the work that would fill it."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OpensetError(f"cannot write {path}: it is a folder or a device; give a file name")
    if not target.parent.is_dir():
        raise OpensetError(f"cannot write {path}: no folder {path.parent}; create it first")
    if not os.access(target.parent, os.W_OK):
        raise OpensetError(f"cannot write {path}: its folder is read-only; choose another")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OpensetError(f"cannot make {folder}: {cause_of(error)}; choose another") from error
    if not os.access(folder, os.W_OK):
        raise OpensetError(f"cannot write in {folder}: it is read-only; choose another")


def check_outputs(outputs: Mapping[Kind, Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output that is another output, an input, or a file that it may not replace."""
    named = [(output, kind) for kind, output in outputs.items() if output]
    targets: set[Path] = set()
    for output, _ in named:
        check_writable(output)
        if output.resolve() in targets:
            raise OpensetError(f"{output} is named for two outputs; give each its own name")
        targets.add(output.resolve())
    existing = {identity_of(target) for target in targets if target.exists()}
    if existing or is_forced():
        inputs = list(inputs)
        protect(inputs)
    if existing:
        for each in inputs:
            if identity_of(each) in existing:
                raise OpensetError(f"{each} is one of the inputs; give the output another name")
    for output, kind in named:
        check_replaceable(output, kind)


def clear_partials(path: Path) -> None:
    """Delete what killed runs left half written. The caller must be the only writer of ``path``."""
    pattern = beside(path, "*.partial")
    for partial in pattern.parent.glob(pattern.name):
        delete(partial)


def delete(path: Path) -> None:
    """Delete a file if it is there."""
    if sys.platform == "win32" and path.is_file() and not path.is_symlink():
        path.chmod(stat.S_IWRITE)  # Windows deletes no read-only file
    if os.path.lexists(path):
        path.unlink()


def beside(path: Path, suffix: str) -> Path:
    """Name a hidden file that belongs to ``path``, however long its name."""
    target = path.resolve()
    name = os.fsencode(os.path.normcase(target.name))
    return target.with_name(f".openset-{zlib.crc32(name):08x}.{suffix}")


@contextmanager
def replacing(path: Path, *, cached: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is whole and on disk.

    It never takes the place of another kind of file, unless the run is forced or ``path`` is one
    that openset keeps for itself, which ``cached`` says.
    """
    check_writable(path)
    target = path.resolve()
    partial = beside(target, f"{secrets.token_hex(4)}.partial")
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
        remedy = _IF_IN_USE if in_use else "free some space"
        raise OpensetError(
            f"cannot write {path}: {cause_of(error)}; nothing was changed, so {remedy} "
            "or choose another place"
        ) from error
    finally:
        delete(partial)
