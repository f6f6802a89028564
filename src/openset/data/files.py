"""Opening an input."""

import io
from pathlib import Path

from openset.base.errors import UnreadableError, cause_of


def open_file(name: str) -> io.BufferedReader:
    path = Path(name)
    try:
        if path.is_symlink() and not path.exists():
            raise UnreadableError("broken symlink; restore its target or remove it")
        if path.exists() and not path.is_file():
            raise UnreadableError("not a regular file; give an image or a graph file")
        return path.open("rb")
    except OSError as error:
        raise UnreadableError(f"{cause_of(error)}; check the path and its permissions") from error
