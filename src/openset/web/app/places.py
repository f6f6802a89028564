"""The folder that the app was opened on. Nothing outside it is listed, read or written.

A place in it is named by its path from there, with slashes on every system.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from openset.base.errors import OpensetError
from openset.samples.scanning import is_hidden
from openset.workflows.sorting import RECORD

WORK = ".openset-app"  # the folder in the root that holds the projects, by default


class Root:
    """``own`` is the folder in which the app keeps its work. It holds no file of the user's."""

    def __init__(self, folder: Path, own: Path | None = None) -> None:
        if not folder.is_dir():
            raise OpensetError(f"{folder} is not a folder; give the one that holds your pictures")
        self.path = folder.resolve()
        self.own = own.resolve() if own else self.path / WORK
        self._start = os.path.join(self.path, "")  # noqa: PTH118 - Path drops the separator

    def holds(self, path: str | Path) -> bool:
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self.path) and not real.is_relative_to(self.own / "projects")

    def folder(self, name: str) -> Path:
        with suppress(OSError, ValueError):
            if self.holds(folder := self.path / name) and folder.is_dir():
                return folder.resolve()
        raise OpensetError(f"there is no folder {name} inside {self.path.name}; choose another")

    def name_of(self, path: str | Path) -> str:
        if Path(path) == self.path:
            return ""
        return str(path).removeprefix(self._start).replace(os.sep, "/")

    def path_of(self, name: str) -> str:
        return self._start + name.replace("/", os.sep)

    def title_of(self, folder: str) -> str:
        """Give the last step of a folder's name, which the root's own name lacks."""
        return folder.rpartition("/")[2] or self.path.name

    def new_folder(self, name: str, taken: Collection[str]) -> str:
        names = (name if number == 1 else f"{name} {number}" for number in count(1))
        return next(n for n in names if n not in taken and not os.path.lexists(self.path / n))

    def files_in(self, folder: Path) -> Iterator[str]:
        """Name the visible files at any depth, folder by folder."""
        for parent, names in self._walk(folder):
            paths = (os.path.join(parent, name) for name in sorted(names))  # noqa: PTH118
            yield from (self.name_of(path) for path in paths if not is_hidden(path, parent))

    def sorted_folders(self, folder: Path) -> list[str]:
        """Name the folders at any depth that files were sorted into."""
        return [self.name_of(parent) for parent, names in self._walk(folder) if RECORD in names]

    def _walk(self, folder: Path) -> Iterator[tuple[str, list[str]]]:
        for parent, subfolders, names in os.walk(folder):
            subfolders[:] = [
                name
                for name in sorted(subfolders)
                if not is_hidden(name, "") and self.holds(Path(parent, name))
            ]
            yield parent, names


def lies_in(name: str, folder: str) -> bool:
    """Tell whether a name is that of a folder, or of something in it."""
    return not folder or name == folder or name.startswith(f"{folder}/")
