"""Where a sorted file came from, once folders may have been renamed, moved or copied."""

import os
from itertools import takewhile
from pathlib import Path, PurePosixPath

from openset.samples.files import is_remote
from openset.workflows.sorting.record import Step


def route_to(source: str, root: Path) -> str | None:
    """Give the relative path from the sorted folder to a source, if there is one."""
    if is_remote(source):
        return None
    try:
        return Path(os.path.relpath(source, root)).as_posix()
    except ValueError:  # it is on another drive
        return None


def inode_of(path: str | Path) -> int | None:
    try:
        return Path(path).stat().st_ino
    except (OSError, ValueError):
        return None


def origin_of(step: Step, root: Path) -> str | None:
    """Give the place that a file goes back to. ``root`` is the sorted folder's real path today.

    A copy of the sorted folder never gives its files to the original's folders. So there is no
    such place if the sorted folder was copied without the folder that the files came from.
    """
    if step.root is None or is_remote(step.source) or _is_same_folder(step.root, root):
        return step.source
    # A snapshot of a disk keeps the inodes, but then the original is still in its place.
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
    source_came_along = len(way_down) == 1 or (project / way_down[0]).exists()
    if source_came_along or (is_original and not old_project.exists()):
        return str(Path(project, *way_down))
    return step.source if is_original else None


def new_name_of(folder: Path, inode: int | None) -> Path | None:
    """Look for a missing folder by its inode, in case it or a folder above it was renamed."""
    if inode is None or folder.exists():
        return None
    missing = next((each for each in (folder, *folder.parents) if each.parent.exists()), None)
    if missing is None:
        return None
    for sibling in missing.parent.iterdir():
        candidate = sibling / folder.relative_to(missing)
        if inode_of(candidate) == inode and candidate.is_dir():
            return candidate
    return None


def _is_same_folder(one: str | Path, other: Path) -> bool:
    try:
        return other.samefile(one)
    except (OSError, ValueError):
        return False
