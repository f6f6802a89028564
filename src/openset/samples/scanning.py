"""Searching a folder for samples, whether it lies on disk, in an archive or in a remote store."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from openset.base.errors import OpensetError, cause_of, warn
from openset.samples import archives, remote
from openset.samples.addresses import without_query
from openset.samples.paths import steps_to, with_slash
from openset.samples.tabular.schema import ColumnChoices, Schema

# The files and folders that operating systems and file servers leave behind, in lower case.
_CLUTTER = (
    *("__macosx", "@eadir", "thumbs.db", "desktop.ini"),
    *("$recycle.bin", "system volume information", "lost+found"),  # at the top of a drive
)


class Selector(Protocol):
    """The knowledge of which files are samples. The package ``modalities`` provides it."""

    @property
    def wanted(self) -> str:
        """The kinds of sample that are looked for, in words such as "images or graphs"."""

    @property
    def schema(self) -> Schema | None:
        """The columns that a table must have, if only rows of such a table are wanted."""

    @property
    def choices(self) -> ColumnChoices:
        """The user's options for the columns of a table of features or a list of files."""

    @property
    def takes_tables(self) -> bool:
        """Whether the rows of a table will do as samples."""

    def shares_suffix(self, suffix: str) -> bool:
        """Tell whether wanted samples may have a general suffix, such as '.txt' or '.csv'.

        A suffix that only samples have, such as '.jpg', gives False. ``owns`` tells those.

        Parameters
        ----------
        suffix : str
            The suffix in lower case, with its dot.

        Returns
        -------
        bool
            True only if one kind of sample is wanted, and such samples may have this suffix.
        """

    def owns(self, path: str) -> bool:
        """Tell whether a file's name alone shows that it is a sample of some kind.

        Parameters
        ----------
        path : str
            The file's path. The file need not exist.

        Returns
        -------
        bool
            True for a name such as '1.jpg'.
        """

    def select(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Divide a folder's files into samples and others.

        Parameters
        ----------
        paths : list of str
            All the files that are not hidden.

        Returns
        -------
        samples : list of str
            The paths that are taken as samples.
        others : list of str
            The remaining paths.
        """

    def noun(self, paths: Sequence[str]) -> str:
        """Find the word for one of these samples, for use in messages.

        Parameters
        ----------
        paths : sequence of str
            The paths of samples.

        Returns
        -------
        str
            A singular noun, such as "image".

        Raises
        ------
        OpensetError
            If the samples are of several kinds.
        """


class Scan(NamedTuple):
    """What was found in a folder.

    Attributes
    ----------
    paths : list of str
        The paths of the samples, at any depth.
    skipped : list of str
        The paths of what is hidden, and of the files that are no samples.
    subfolders : list of str
        The names of the visible folders directly inside it.
    """

    paths: list[str]
    skipped: list[str]
    subfolders: list[str]


def scan(folder: str, selector: Selector) -> Scan:
    """Find the samples at any depth below a folder.

    Parameters
    ----------
    folder : str
        A local folder, an archive or a folder in one, or a remote location.
    selector : Selector
        Decides which files are samples.

    Returns
    -------
    Scan
        The samples, the skipped files and the subfolders, each sorted.

    Raises
    ------
    OpensetError
        If a folder cannot be listed, or the location is that of a remote archive.
    """
    visible: list[str] = []
    hidden: list[str] = []
    if (names := _listing(folder)) is None:
        subfolders = _walk(folder, (), visible, hidden)
    else:
        for name in names:
            if is_hidden(name, folder):
                hidden.append(name)
            else:
                visible.append(name)
        if visible == [folder.rstrip("/")]:  # one object was named, whatever its suffix
            return Scan(visible, [], [])
        routes = (steps_to(name, folder) for name in visible)
        subfolders = sorted({steps[0] for steps in routes if len(steps) > 1})
    paths, others = selector.select(visible)
    return Scan(sorted(paths), sorted(hidden + others), subfolders)


def _listing(folder: str) -> list[str] | None:
    """List all the files of a remote folder or an archive. A local folder gives None."""
    if remote.is_location(folder):
        if archives.is_archive_name(without_query(folder)):
            raise OpensetError(f"{folder} is an archive on a server; copy it here first")
        return remote.objects_under(folder)
    if not (inside := archives.locate(folder)):
        return None
    for note in inside.archive.notes:
        warn(note)
    return [with_slash(folder, name) for name in inside.archive.files_below(inside.member)]


def is_hidden(path: str, folder: str) -> bool:
    """Tell whether a file is hidden, or lies in a hidden folder.

    Parameters
    ----------
    path : str
        The path of a file inside ``folder``.
    folder : str
        The folder that was searched. Only the names below it count.

    Returns
    -------
    bool
        True if a name starts with a dot, or is a system's own, such as 'Thumbs.db'.
    """
    return any(map(_is_clutter, steps_to(path, folder)))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _walk(
    folder: str, ancestors: tuple[Path, ...], visible: list[str], hidden: list[str]
) -> list[str]:
    """Add the files below ``folder`` to ``visible`` and ``hidden``, following links.

    Return the names of the folders directly inside it.
    """
    ancestors = (*ancestors, Path(folder).resolve())
    inner_folders = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_clutter(entry.name):
                    hidden.append(entry.path)
                elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                    inner_folders.append(entry)
                else:
                    visible.append(entry.path)
    except OSError as error:
        raise OpensetError(
            f"cannot list {folder}: {cause_of(error)}; make it readable or move it away"
        ) from error
    subfolders = []
    for entry in sorted(inner_folders, key=lambda entry: entry.name):
        # Following a link that leads back up would never end.
        if any(place.is_relative_to(Path(entry).resolve()) for place in ancestors):
            hidden.append(entry.path)
        else:
            subfolders.append(entry.name)
            _walk(entry.path, ancestors, visible, hidden)
    return subfolders
