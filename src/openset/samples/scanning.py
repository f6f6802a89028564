"""Walking a folder, here, in an archive or in a store, for the files that are meant as samples."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from openset.base.errors import OpensetError, cause_of, warn
from openset.samples import archives, remote
from openset.samples.addresses import without_query
from openset.samples.paths import steps_to, with_slash
from openset.samples.tabular.schema import ColumnChoices, Schema

_CLUTTER = (
    *("__macosx", "@eadir", "thumbs.db", "desktop.ini"),
    *("$recycle.bin", "system volume information", "lost+found"),  # at the top of a drive
)


class Selector(Protocol):
    """It knows which files are samples. The modalities provide one."""

    @property
    def wanted(self) -> str:
        """Say what is looked for, such as "images or graphs"."""

    @property
    def schema(self) -> Schema | None:
        """The columns of the table whose rows are wanted, where nothing else is."""

    @property
    def choices(self) -> ColumnChoices:
        """What the user said of the columns of a table or a list."""

    @property
    def takes_tables(self) -> bool:
        """Whether the rows of a table will do as samples."""

    def takes(self, suffix: str) -> bool:
        """Tell whether a sample of the one wanted kind may have this suffix."""

    def owns(self, path: str) -> bool:
        """Tell whether a file of this name is surely a sample of some kind."""

    def select(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Part a folder's files into samples and others."""

    def noun(self, paths: Sequence[str]) -> str:
        """Name one of these samples. A mixture of kinds is refused."""


class Scan(NamedTuple):
    paths: list[str]
    skipped: list[str]
    subfolders: list[str]


def scan(folder: str, selector: Selector) -> Scan:
    visible: list[str] = []
    hidden: list[str] = []
    if (names := _listing(folder)) is None:
        subfolders = _walk(folder, (), visible, hidden)
    else:
        for name in names:
            (hidden if is_hidden(name, folder) else visible).append(name)
        if visible == [folder.rstrip("/")]:  # one object was named, whatever its suffix
            return Scan(visible, [], [])
        subfolders = sorted({step for name in visible for step in steps_to(name, folder)[:-1][:1]})
    paths, others = selector.select(visible)
    return Scan(sorted(paths), sorted(hidden + others), subfolders)


def _listing(folder: str) -> list[str] | None:
    """List all the files of a store or an archive, which need no walking."""
    if remote.is_location(folder):
        if archives.is_archive_name(without_query(folder)):
            raise OpensetError(f"{folder} is an archive in a store; copy it here first")
        return remote.objects_under(folder)
    if not (inside := archives.locate(folder)):
        return None
    archive, rest = inside
    for note in archive.notes:
        warn(note)
    return [with_slash(folder, name) for name in archive.below(rest)]


def is_hidden(path: str, folder: str) -> bool:
    return any(map(_is_clutter, steps_to(path, folder)))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _walk(folder: str, above: tuple[Path, ...], visible: list[str], hidden: list[str]) -> list[str]:
    """Add the files under ``folder``, following links, and return its own subfolders' names."""
    above, inner = (*above, Path(folder).resolve()), []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_clutter(entry.name):
                    hidden.append(entry.path)
                elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                    inner.append(entry)
                else:
                    visible.append(entry.path)
    except OSError as error:
        raise OpensetError(
            f"cannot list {folder}: {cause_of(error)}; make it readable or move it away"
        ) from error
    subfolders = []
    for entry in sorted(inner, key=lambda entry: entry.name):
        if any(place.is_relative_to(Path(entry).resolve()) for place in above):  # a link back up
            hidden.append(entry.path)
        else:
            subfolders.append(entry.name)
            _walk(entry.path, above, visible, hidden)
    return subfolders
