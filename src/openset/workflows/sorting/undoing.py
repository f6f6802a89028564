"""Undoing a sort. The record keeps each step that could not be undone."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from openset.base import progress
from openset.base.atomic import beside, clear_partials
from openset.base.errors import OpensetError, UnreadableError, cause_of, listed, warn
from openset.base.turns import locked
from openset.samples.files import exists, is_remote
from openset.workflows.sorting import files
from openset.workflows.sorting.finding import Whereabouts, whereabouts
from openset.workflows.sorting.names import inside
from openset.workflows.sorting.origins import new_name_of, origin_of
from openset.workflows.sorting.record import RECORD, Step, read_steps, replace_steps

_MOST_NAMED = 3  # files in one warning


def unsort(folder: Path) -> int:
    """Move the files back, delete the copies whose originals remain, and count both."""
    root = folder.resolve()
    if not (root / RECORD).is_file():
        raise OpensetError(f"nothing was sorted into {folder}; give the folder of --sort-into")
    done = 0
    left: list[Step] = []
    names_by_cause: dict[str, list[Path]] = defaultdict(list)
    find_renamed = cache(new_name_of)
    with locked(root / RECORD):
        steps = read_steps(root)
        subfolders = [inside(root, name) for name in {step.folder for step in steps}]
        clear_partials(root / RECORD)
        for file in progress.track(whereabouts(root, steps, trust_names=False), "Unsorting"):
            try:
                if _undo(file, find_renamed):
                    done += 1
            except (OSError, UnreadableError) as error:
                left.append(file.step)
                name = (file.path or file.step.target(root)).relative_to(root)
                cause = cause_of(error) if isinstance(error, OSError) else str(error)
                names_by_cause[cause].append(folder / name)
        for subfolder in subfolders:
            with suppress(OSError):
                subfolder.rmdir()
        if left:
            replace_steps(root, reversed(left))
        else:
            (root / RECORD).unlink(missing_ok=True)
    for cause, names in names_by_cause.items():
        warn(f"could not undo {listed(names, _MOST_NAMED)}: {cause}")
    return done


def paths_after_sorting(folder: Path, paths: Sequence[str]) -> list[str]:
    """Give each path as it is, or its new path if the file was moved into ``folder``."""
    root = folder.resolve()
    targets = {origin_of(step, root): step.target(root) for step in read_steps(root) if step.moved}
    if not targets:
        return list(paths)
    return [
        path if Path(path).exists() else str(targets.get(files.real_name(path), path))
        for path in paths
    ]


def _undo(file: Whereabouts, find_renamed: Callable[[Path, int | None], Path | None]) -> bool:
    """Undo one step, and tell whether there was anything to undo."""
    if file.path is None:
        if file.step.moved and not file.is_back:
            raise UnreadableError(
                "it is no longer in the sorted folder; put it back there and run this again, "
                f"or delete {RECORD} there if you removed it on purpose"
            )
        return False
    if file.origin is None:
        raise UnreadableError(
            f"this is a copy of {file.step.root}, and the folder that the files came from was not "
            "copied with it; undo the sort there, or put this folder in its place"
        )

    origin = Path(file.origin)
    # An older openset made an empty file first, and a kill left that behind.
    if file.step.sha256 is None and files.is_empty(file.path):
        files.delete(file.path)
        return False
    if file.step.moved and files.is_empty(origin):
        files.delete(origin)

    if file.step.moved and not os.path.lexists(origin):
        # The user decides, since a new folder may also get the inode of a deleted one.
        if renamed := find_renamed(origin.parent, file.step.source_folder_inode):
            raise UnreadableError(
                f"{origin.parent} seems to have become {renamed}; give that its old name, or make "
                "a new folder of the old name, and run this again"
            )
        origin.parent.mkdir(parents=True, exist_ok=True)
        files.move(file.path, origin, beside(origin, "partial"))
    elif not _is_there(file.origin):
        raise UnreadableError("its original is gone, so this copy is kept")
    elif files.is_copy(file.path, file.origin):
        files.delete(file.path)
    else:
        raise UnreadableError(f"another file now lies at {file.origin}")
    return True


def _is_there(origin: str) -> bool:
    return is_remote(origin) or exists(origin)
