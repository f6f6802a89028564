"""The table that says which files belong together: a burst, a video, a patient."""

import os
from collections.abc import Sequence
from pathlib import Path

from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples.files import exists
from openset.samples.lists import possible_places
from openset.samples.sheets import read_sheet
from openset.samples.table import name_key


def read_groups(table: Path, folder: str, paths: Sequence[str]) -> list[str | None]:
    """Find the group of each of ``paths``, or None for one that the table leaves out.

    The table's paths may start from ``folder``, from the table's own folder or from the working
    folder.
    """
    known = {_place(path): index for index, path in enumerate(paths)}
    groups: list[str | None] = [None] * len(paths)
    strangers = []
    for line, name, _, group, *_ in filter(lambda entry: entry.group, read_sheet(str(table))):
        tries = possible_places(name, folder, str(table.parent))
        index = next((known[key] for key in map(_place, tries) if key in known), None)
        if index is None:
            if not any(map(exists, tries)):
                strangers.append(f"{name!r} (line {line})")
        elif groups[index] not in (None, group):
            raise OpensetError(
                f"{table} line {line}: {name} is in both {groups[index]!r} and {group!r}; "
                "keep one of them"
            )
        else:
            groups[index] = group
    if not any(groups):
        raise OpensetError(
            f"{table} gives a 'group' to no training image; add that column, and write each path "
            f"as it is below {folder}, such as {os.path.relpath(paths[0], folder)}"
        )
    if strangers:
        warn(f"{table} names {counted(len(strangers), 'missing file')}: {listed(strangers, 3)}")
    return groups


def _place(path: str | Path) -> str:
    return name_key(os.path.abspath(path))  # noqa: PTH100 - links to one file are separate inputs
