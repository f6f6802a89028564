"""Writing a file so that a kill or a full disk leaves the earlier one untouched.

Every output goes through ``replacing``, which replaces only a file of the kind that was written.
"""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from openset.base.errors import OpensetError, cause_of
from openset.base.file_kinds import Kind, check_replaceable, kind_of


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
    existing = {target.stat()[1:3] for target in targets if target.exists()}  # inode and device
    for each in filter(None, inputs) if existing else ():
        try:
            taken = Path(each).stat()[1:3] in existing
        except (OSError, ValueError):
            continue
        if taken:
            raise OpensetError(f"{each} is one of the inputs; give the output another name")
    for output, kind in named:
        check_replaceable(output, kind)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the processes that change ``path`` take turns. A kill ends a turn."""
    from filelock import FileLock

    check_writable(path)
    marker = beside(path, "lock")
    while True:
        with marker.open("a") as pinned, FileLock(marker):
            # The one before deletes the marker, and a lock on a deleted file means nothing.
            if not os.fstat(pinned.fileno()).st_nlink:
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    marker.unlink()
            return


def clear_partials(path: Path) -> None:
    """Delete what killed runs left half written. The caller must be the only writer of ``path``."""
    pattern = beside(path, "*.partial")
    for partial in pattern.parent.glob(pattern.name):
        partial.unlink()


def beside(path: Path, suffix: str) -> Path:
    """Name a hidden file that belongs to ``path``, however long its name."""
    target = path.resolve()
    return target.with_name(f".openset-{zlib.crc32(os.fsencode(target.name)):08x}.{suffix}")


@contextmanager
def replacing(path: Path, *, cached: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is whole and on disk.

    It never takes the place of another kind of file, unless ``path`` is in openset's own cache.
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
        raise OpensetError(
            f"cannot write {path}: {cause_of(error)}; nothing was changed, so free some space "
            "or choose another place"
        ) from error
    finally:
        partial.unlink(missing_ok=True)
