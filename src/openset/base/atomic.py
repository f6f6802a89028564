"""Writing a file so that a kill or a full disk leaves the earlier one untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from openset.base.errors import OpensetError, cause_of


def check_writable(path: Path) -> None:
    """Refuse a hopeless destination before the work that would fill it."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OpensetError(f"cannot write {path}: it is a folder or a device; give a file name")
    if not target.parent.is_dir():
        raise OpensetError(f"cannot write {path}: no folder {path.parent}; create it first")
    if not os.access(target.parent, os.W_OK):
        raise OpensetError(f"cannot write {path}: its folder is read-only; choose another")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is whole and on disk."""
    check_writable(path)
    target = path.resolve()
    partial = target.with_name(f".openset-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OpensetError(
            f"cannot write {path}: {cause_of(error)}; nothing was changed, so free some space "
            "or choose another place"
        ) from error
    finally:
        partial.unlink(missing_ok=True)
