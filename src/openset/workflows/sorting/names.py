"""Choosing names for sorted files and their folders that every file system accepts."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from openset.base.errors import OpensetError
from openset.model.verdict import UNKNOWN
from openset.samples.table import Label, name_key

# What some file system forbids in a name, and the leading dot that would hide a folder.
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
# The names that Windows keeps for devices.
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE)
# The most bytes in a name. File systems allow 255, which leaves room for a number and a suffix.
_MOST_BYTES = 230


def folder_names(classes: Sequence[Label]) -> dict[Label, str]:
    """Name a subfolder for each class, and one for the unknown samples.

    No name is hidden or leads to another folder, and no two are the same on a file system that
    ignores capitals or the spelling of accents.

    Parameters
    ----------
    classes : sequence of str or number
        The model's classes.

    Returns
    -------
    dict
        The folder's name for ``"unknown"`` and for each class.

    Examples
    --------
    >>> folder_names(["nuts/bolts", "Cat", "cat"])
    {'unknown': 'unknown', 'nuts/bolts': 'nuts_bolts', 'Cat': 'Cat', 'cat': 'cat (2)'}
    """
    names: dict[Label, str] = {}
    taken: set[str] = set()
    for label in (UNKNOWN, *classes):
        options = numbered_names(safe_name(_shorten(str(label))), "")
        names[label] = next(name for name in options if name_key(name).casefold() not in taken)
        taken.add(name_key(names[label]).casefold())
    return names


def safe_name(name: str) -> str:
    """Respell a name so that every file system accepts it, and none hides it.

    Parameters
    ----------
    name : str
        The name of one file or folder.

    Returns
    -------
    str
        The name with an underscore for each forbidden character, and before any name that Windows
        keeps for a device.
    """
    safe = _FORBIDDEN.sub("_", name) or "_"
    return f"_{safe}" if _DEVICE.fullmatch(safe) else safe


def checked_subfolder(folder: Path, name: str) -> Path:
    """Join a subfolder's name to a folder, and check that it really lies inside that folder.

    Parameters
    ----------
    folder : Path
        The folder that must not be left.
    name : str
        The subfolder's relative path, of any depth. It need not exist.

    Returns
    -------
    Path
        The joined path.

    Raises
    ------
    OpensetError
        If the path leads somewhere else, as a link may.
    """
    if folder.resolve() not in (folder / name).resolve().parents:
        raise OpensetError(f"{folder / name} leads outside {folder}; move that link away")
    return folder / name


class FreeNames:
    """Finds file names that are not taken yet.

    It remembers the last number that it tried for each name, so that many files of one name do not
    take ever longer.
    """

    def __init__(self) -> None:
        self._untried: dict[Path, Iterator[str]] = {}

    def take(self, folder: Path, name: str) -> Path:
        """Find a free path for a file, under its own name or else with a number added.

        Parameters
        ----------
        folder : Path
            The folder that the file is to go into.
        name : str
            The file's own name. One that is too long is shortened.

        Returns
        -------
        Path
            A path at which nothing lies. No file is made there.
        """
        stem = _shorten(Path(name).stem)
        suffix = Path(name).suffix
        plain = folder / f"{stem}{suffix}"
        if not os.path.lexists(plain):
            return plain
        options = self._untried.setdefault(plain, numbered_names(stem, suffix))
        return next(folder / option for option in options if not os.path.lexists(folder / option))


def numbered_names(stem: str, suffix: str) -> Iterator[str]:
    """Give the names to try in turn, such as ``a.png``, ``a (2).png`` and ``a (3).png``.

    Parameters
    ----------
    stem : str
        The part of the name before the number.
    suffix : str
        The part after it, with its dot. It may be empty.

    Yields
    ------
    str
        The plain name, and then numbered ones without end.
    """
    yield f"{stem}{suffix}"
    for number in count(2):
        yield f"{stem} ({number}){suffix}"


def _shorten(name: str) -> str:
    while len(name.encode(errors="replace")) > _MOST_BYTES:
        name = name[:-1]
    return name
