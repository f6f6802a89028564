"""Names for sorted files and their folders, which any file system takes."""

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
_MOST_BYTES = 230  # of a name, which leaves room for a number


def folder_names(classes: Sequence[Label]) -> dict[Label, str]:
    """Name a folder for each label: one step down, visible, and apart on any file system."""
    names: dict[Label, str] = {}
    taken: set[str] = set()
    for label in (UNKNOWN, *classes):
        options = numbered(safe_name(_shortened(str(label))), "")
        names[label] = next(each for each in options if name_key(each).casefold() not in taken)
        taken.add(name_key(names[label]).casefold())
    return names


def safe_name(name: str) -> str:
    safe = _FORBIDDEN.sub("_", name) or "_"
    return f"_{safe}" if _DEVICE.fullmatch(safe) else safe


def inside(folder: Path, name: str) -> Path:
    """Give a subfolder at any depth, and refuse one that is a link to somewhere else."""
    if folder.resolve() not in (folder / name).resolve().parents:
        raise OpensetError(f"{folder / name} leads outside {folder}; move that link away")
    return folder / name


class FreeNames:
    """It finds names that are not taken, and goes on counting where it left off for each name."""

    def __init__(self) -> None:
        self._untried: dict[Path, Iterator[str]] = {}

    def take(self, folder: Path, name: str) -> Path:
        stem = _shortened(Path(name).stem)
        suffix = Path(name).suffix
        plain = folder / f"{stem}{suffix}"
        if not os.path.lexists(plain):
            return plain
        options = self._untried.setdefault(plain, numbered(stem, suffix))
        return next(folder / each for each in options if not os.path.lexists(folder / each))


def numbered(stem: str, suffix: str) -> Iterator[str]:
    """Give the names to try in turn, such as ``a.png``, ``a (2).png`` and ``a (3).png``."""
    yield f"{stem}{suffix}"
    for number in count(2):
        yield f"{stem} ({number}){suffix}"


def _shortened(name: str) -> str:
    while len(name.encode(errors="replace")) > _MOST_BYTES:
        name = name[:-1]
    return name
