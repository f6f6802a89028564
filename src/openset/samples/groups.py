"""Reading a table that says which files belong together, such as the photos of one patient."""

import os
from collections.abc import Sequence
from pathlib import Path

from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples.files import exists
from openset.samples.lists import possible_places
from openset.samples.sheets import read_sheet
from openset.samples.table import name_key


def read_groups(table: Path, folder: str, paths: Sequence[str]) -> list[str | None]:
    """Look up the group of each sample in a table, and warn of listed files that do not exist.

    Parameters
    ----------
    table : Path
        A file with the columns 'path' and 'group'. Its paths may be relative to ``folder``, to the
        table's own folder, or to the working folder.
    folder : str
        The folder in which the samples were found.
    paths : sequence of str
        The samples' paths.

    Returns
    -------
    list of str or None
        The name of each sample's group, or None where the table gives it none.

    Raises
    ------
    OpensetError
        If the table cannot be read, puts a sample in two groups, or gives no sample a group.
    """
    indices = {_path_key(path): index for index, path in enumerate(paths)}
    groups: list[str | None] = [None] * len(paths)
    missing = []
    for entry in read_sheet(str(table)):
        if not entry.group:
            continue
        candidates = possible_places(entry.path, folder, str(table.parent))
        index = next((indices[key] for key in map(_path_key, candidates) if key in indices), None)
        if index is None:
            if not any(map(exists, candidates)):
                missing.append(f"{entry.path!r} (line {entry.line})")
        elif groups[index] not in (None, entry.group):
            raise OpensetError(
                f"{table} line {entry.line}: {entry.path} is in both {groups[index]!r} and "
                f"{entry.group!r}; keep one of them"
            )
        else:
            groups[index] = entry.group
    if not any(groups):
        raise OpensetError(
            f"{table} gives a 'group' to no training image; add that column, and write each path "
            f"as it is below {folder}, such as {os.path.relpath(paths[0], folder)}"
        )
    if missing:
        warn(f"{table} names {counted(len(missing), 'missing file')}: {listed(missing, 3)}")
    return groups


def _path_key(path: str | Path) -> str:
    return name_key(os.path.abspath(path))  # noqa: PTH100 - links to one file are separate inputs
