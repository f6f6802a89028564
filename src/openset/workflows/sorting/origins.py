"""Working out where a sorted file came from, after folders were renamed, moved or copied."""

import os
from itertools import takewhile
from pathlib import Path, PurePosixPath

from openset.samples.files import is_remote
from openset.workflows.sorting.record import Step


def route_to(source: str, root: Path) -> str | None:
    """Find the relative path from the sorted folder to a source.

    Parameters
    ----------
    source : str
        The absolute path of the file that is sorted, or a remote address.
    root : Path
        The real path of the sorted folder, which holds the record.

    Returns
    -------
    str or None
        The path with forward slashes, or None for an address or a file on another drive.
    """
    if is_remote(source):
        return None
    try:
        return Path(os.path.relpath(source, root)).as_posix()
    except ValueError:  # it is on another drive
        return None


def inode_of(path: str | Path) -> int | None:
    """Look up the number by which a disk knows a file or a folder, whatever its name.

    Parameters
    ----------
    path : str or Path
        Any path, which need not exist.

    Returns
    -------
    int or None
        The inode, or None if there is nothing to be found at that path.
    """
    try:
        return Path(path).stat().st_ino
    except (OSError, ValueError):
        return None


def origin_of(step: Step, root: Path) -> str | None:
    """Find the place that a sorted file goes back to.

    If the sorted folder was moved or copied together with the folder that the files came from, the
    place lies in the new location. A copy of the sorted folder never gives its files to the
    original's folders.

    Parameters
    ----------
    step : Step
        The step that sorted the file.
    root : Path
        The real path of the sorted folder today, which may differ from the recorded one.

    Returns
    -------
    str or None
        The file's path or address. It is None if the sorted folder was copied without the folder
        that the file came from.
    """
    # An older record does not say where the sorted folder was.
    if step.root is None or is_remote(step.source) or _is_same_folder(step.root, root):
        return step.source
    # The sorted folder is the original, and no copy, if it has kept its inode. A snapshot of a disk
    # keeps the inodes too, but then the original is still in its old place.
    is_original = inode_of(root) == step.root_inode and inode_of(step.root) != step.root_inode
    if step.route is None:
        return step.source if is_original else None

    source_folder_stayed = inode_of(Path(step.source).parent) == step.source_folder_inode
    if is_original and source_folder_stayed:
        return step.source

    # The project is the nearest folder that held both the source and the sorted folder.
    route = PurePosixPath(step.route)
    way_up = list(takewhile(lambda part: part == "..", route.parts))
    way_down = route.parts[len(way_up) :]
    old_project = Path(os.path.normpath(Path(step.root, *way_up)))
    project = Path(os.path.normpath(Path(root, *way_up)))
    if _is_same_folder(old_project, project):
        return step.source if is_original else None
    # With one step down, the file lay in the project itself, and had no folder to bring along.
    source_came_along = len(way_down) == 1 or (project / way_down[0]).exists()
    if source_came_along or (is_original and not old_project.exists()):
        return str(Path(project, *way_down))
    return step.source if is_original else None


def find_renamed_folder(folder: Path, inode: int | None) -> Path | None:
    """Look for a missing folder by its inode, in case it or a folder above it was renamed.

    Parameters
    ----------
    folder : Path
        The path that the folder had.
    inode : int or None
        The inode that it had, or None if none was recorded.

    Returns
    -------
    Path or None
        The folder's new path. It is None if the folder is not missing, or cannot be found.
    """
    if inode is None or folder.exists():
        return None
    first_missing = next((path for path in (folder, *folder.parents) if path.parent.exists()), None)
    if first_missing is None:
        return None
    for sibling in first_missing.parent.iterdir():
        candidate = sibling / folder.relative_to(first_missing)
        if inode_of(candidate) == inode and candidate.is_dir():
            return candidate
    return None


def _is_same_folder(one: str | Path, other: Path) -> bool:
    try:
        return other.samefile(one)
    except (OSError, ValueError):
        return False
