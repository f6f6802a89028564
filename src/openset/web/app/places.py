"""The root folder that the app was opened on. No file of the user's outside it is listed or used.

A file or folder in the root is *named* by its path from there, with slashes on every system. The
root's own name is the empty string.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from openset.base.errors import OpensetError
from openset.samples.scanning import is_hidden
from openset.workflows.sorting import RECORD

WORK_FOLDER = ".openset-app"  # the folder in the root that holds the projects, by default


class Root:
    """The folder that the app was opened on, and the names of what lies in it.

    Parameters
    ----------
    folder : Path
        The folder that holds the user's files.
    work_folder : Path or None, default=None
        The work folder, in which the app keeps its projects and none of the user's files. None
        stands for ``.openset-app`` in the root.

    Attributes
    ----------
    path : Path
        The root's full path, with links resolved.

    Raises
    ------
    OpensetError
        If ``folder`` is not a folder.
    """

    def __init__(self, folder: Path, work_folder: Path | None = None) -> None:
        if not folder.is_dir():
            raise OpensetError(f"{folder} is not a folder; give the one that holds your pictures")
        self.path = folder.resolve()
        self.work_folder = work_folder.resolve() if work_folder else self.path / WORK_FOLDER
        self._path_prefix = os.path.join(self.path, "")  # noqa: PTH118 - Path drops the separator

    def holds(self, path: str | Path) -> bool:
        """Tell whether a path lies among the user's files, once links are followed.

        Parameters
        ----------
        path : str or Path
            A full path, which need not exist.

        Returns
        -------
        bool
            True if it is in the root, and not in the folder of the app's own projects.
        """
        real = Path(os.path.realpath(path))
        projects = self.work_folder / "projects"
        return real.is_relative_to(self.path) and not real.is_relative_to(projects)

    def folder(self, name: str) -> Path:
        """Find a folder by a name that the page has sent.

        Parameters
        ----------
        name : str
            The folder's path from the root.

        Returns
        -------
        Path
            The folder's full path, with links resolved.

        Raises
        ------
        OpensetError
            If there is no such folder, or it lies outside the root.
        """
        with suppress(OSError, ValueError):
            folder = self.path / name
            if self.holds(folder) and folder.is_dir():
                return folder.resolve()
        raise OpensetError(f"there is no folder {name} inside {self.path.name}; choose another")

    def name_of(self, path: str | Path) -> str:
        """Turn a full path into a name. This is the inverse of ``path_of``.

        Parameters
        ----------
        path : str or Path
            The full path of something in the root.

        Returns
        -------
        str
            Its path from the root, with slashes. For the root itself this is empty.
        """
        if Path(path) == self.path:
            return ""
        return str(path).removeprefix(self._path_prefix).replace(os.sep, "/")

    def path_of(self, name: str) -> str:
        """Turn a name into a full path, without checking where it leads.

        Parameters
        ----------
        name : str
            A path from the root, with slashes.

        Returns
        -------
        str
            The full path, with this system's separators.
        """
        return self._path_prefix + name.replace("/", os.sep)

    def title_of(self, folder: str) -> str:
        """Give the short name under which the page shows a folder.

        Parameters
        ----------
        folder : str
            The folder's path from the root.

        Returns
        -------
        str
            The last part of that path, or of the root's own path if the folder is the root.
        """
        return folder.rpartition("/")[2] or self.path.name

    def new_folder(self, name: str, taken: Collection[str]) -> str:
        """Choose a name for a new folder directly in the root. The folder is not made.

        Parameters
        ----------
        name : str
            The name that is wanted.
        taken : collection of str
            Names to avoid, besides those that exist.

        Returns
        -------
        str
            ``name`` if that is free, or else the first free one of "name 2", "name 3" and so on.
        """
        options = (name if number == 1 else f"{name} {number}" for number in count(1))
        return next(
            option
            for option in options
            if option not in taken and not os.path.lexists(self.path / option)
        )

    def files_in(self, folder: Path) -> Iterator[str]:
        """List the files at any depth in a folder, without hidden ones.

        Parameters
        ----------
        folder : Path
            The folder's full path. Links to other folders are not followed.

        Yields
        ------
        str
            Each file's path from the root, folder by folder and in sorted order.
        """
        for parent, names in self._walk(folder):
            paths = (os.path.join(parent, name) for name in sorted(names))  # noqa: PTH118
            yield from (self.name_of(path) for path in paths if not is_hidden(path, parent))

    def sorted_folders(self, folder: Path) -> list[str]:
        """Find the folders that files were sorted into, by the record that a sort leaves there.

        Parameters
        ----------
        folder : Path
            The full path of the folder to search, at any depth.

        Returns
        -------
        list of str
            The folders' paths from the root.
        """
        return [self.name_of(parent) for parent, names in self._walk(folder) if RECORD in names]

    def _walk(self, folder: Path) -> Iterator[tuple[str, list[str]]]:
        """Yield the full path of each visible folder at any depth, with the names of its files."""
        for parent, subfolders, names in os.walk(folder):
            subfolders[:] = [
                name
                for name in sorted(subfolders)
                if not is_hidden(name, "") and self.holds(Path(parent, name))
            ]
            yield parent, names


def lies_in(name: str, folder: str) -> bool:
    """Tell whether something lies in a folder, or is that folder.

    Parameters
    ----------
    name : str
        The path from the root of a file or a folder.
    folder : str
        The folder's path from the root. The empty string is the root, in which everything lies.

    Returns
    -------
    bool
        The answer, which follows from the two names alone.

    Examples
    --------
    >>> lies_in("monday/a.png", "monday"), lies_in("monday 2/a.png", "monday")
    (True, False)
    """
    return not folder or name == folder or name.startswith(f"{folder}/")
