"""Undoing a sort. The record keeps each step that could not be undone."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from openset.base import progress
from openset.base.atomic import beside, clear_partials, delete
from openset.base.errors import OpensetError, UnreadableError, cause_of, listed, warn
from openset.base.turns import locked
from openset.samples.files import exists, is_remote
from openset.workflows.sorting import files
from openset.workflows.sorting.finding import Whereabouts, whereabouts
from openset.workflows.sorting.names import inside
from openset.workflows.sorting.origins import new_name_of, origin_of
from openset.workflows.sorting.record import RECORD, Step, read_steps, replace_steps, steps_of

_MOST_NAMED = 3  # files in one warning


@dataclass(frozen=True)
class Undone:
    """How many files were put back or had their copies deleted, and how many could not be."""

    done: int
    left: int


def unsort(folder: Path) -> int:
    """Move the files back, delete the copies whose originals remain, and count both."""
    return _undo_steps(folder, only_reviews=False).done


def undo_latest(folder: Path) -> Undone:
    """Undo what audits did to a folder. If they did nothing, undo the sort that filled it."""
    was_audited = any(step.review for step in read_steps(folder))
    return _undo_steps(folder, only_reviews=was_audited)


def _undo_steps(folder: Path, *, only_reviews: bool) -> Undone:
    root = folder.resolve()
    if not (root / RECORD).is_file():
        raise OpensetError(
            f"nothing was sorted into {folder}; give the folder of --sort-into, or of audit --apply"
        )
    done = 0
    left: list[Step] = []
    names_by_cause: dict[str, list[Path]] = defaultdict(list)
    find_renamed = cache(new_name_of)
    with locked(root / RECORD):
        steps = read_steps(root)
        sorted_in = [step for step in steps if not step.review]
        # One review may move a file on from where another put it, so each is undone in its turn.
        reviewed = (step for step in steps if step.review)
        rounds = [list(some) for _, some in groupby(reviewed, lambda step: step.review)]
        if not only_reviews:
            rounds.insert(0, sorted_in)
        subfolders = [
            inside(root, name) for name in {step.folder for some in rounds for step in some}
        ]
        clear_partials(root / RECORD)
        for some in reversed(rounds):
            for file in progress.track(whereabouts(root, some, trust_names=False), "Unsorting"):
                try:
                    if _undo(file, find_renamed):
                        done += 1
                except (OSError, UnreadableError) as error:
                    left.append(file.step)
                    name = (file.path or file.step.target(root)).relative_to(root)
                    cause = cause_of(error) if isinstance(error, OSError) else str(error)
                    names_by_cause[cause].append(folder / name)
            # The record of a finished round would send its files back a second time after a kill.
            undone = set(some).difference(left)
            steps = [step for step in steps if step not in undone]
            replace_steps(root, steps)
        for subfolder in subfolders:
            _remove_if_empty(subfolder, root)
        if not steps:
            (root / RECORD).unlink(missing_ok=True)
    for cause, names in names_by_cause.items():
        warn(f"could not undo {listed(names, _MOST_NAMED)}: {cause}")
    return Undone(done, len(left))


def _remove_if_empty(subfolder: Path, root: Path) -> None:
    """Remove an empty folder, and then those above it that it leaves empty."""
    with suppress(OSError):
        while subfolder != root:
            subfolder.rmdir()
            subfolder = subfolder.parent


def paths_after_sorting(folder: Path, paths: Sequence[str]) -> list[str]:
    """Give each path as it is, or its new path if the file was moved into ``folder``."""
    root = folder.resolve()
    moved = [step for step in steps_of(root, None) if step.moved]
    targets = {origin_of(step, root): step.target(root) for step in moved}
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
        delete(file.path)
        return False
    if file.step.moved and files.is_empty(origin):
        delete(origin)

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
        delete(file.path)
    else:
        raise UnreadableError(f"another file now lies at {file.origin}")
    return True


def _is_there(origin: str) -> bool:
    return is_remote(origin) or exists(origin)
