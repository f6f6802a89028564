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
from openset.base.atomic import clear_partials, delete, hidden_companion
from openset.base.errors import OpensetError, UnreadableError, cause_of, listed, warn
from openset.base.turns import locked
from openset.samples.files import exists, is_remote
from openset.workflows.sorting import files
from openset.workflows.sorting.finding import Whereabouts, find_whereabouts
from openset.workflows.sorting.names import checked_subfolder
from openset.workflows.sorting.origins import find_renamed_folder, origin_of
from openset.workflows.sorting.record import RECORD, Step, read_steps, replace_steps, steps_of

# The most files that one warning names.
_MOST_NAMED = 3


@dataclass(frozen=True)
class Undone:
    """What became of the files when a sort was undone.

    Attributes
    ----------
    done : int
        The number of files that were moved back, or whose copies were deleted.
    left : int
        The number of files for which that was not possible. Their steps stay in the record.
    """

    done: int
    left: int


def unsort(folder: Path) -> Undone:
    """Undo every step in a folder's record, including those of audits.

    Moved files go back. A copy is deleted only if its original is still there with the same
    content. A warning names the files that could not be dealt with.

    Parameters
    ----------
    folder : Path
        The sorted folder.

    Returns
    -------
    Undone
        How many files were dealt with, and how many could not be.

    Raises
    ------
    OpensetError
        If nothing was sorted into the folder.
    """
    return _undo_steps(folder, only_reviews=False)


def undo_audits_or_sort(folder: Path) -> Undone:
    """Undo every audit applied to a folder or, if there was none, the sort that filled it.

    ``openset unsort`` runs this.

    Parameters
    ----------
    folder : Path
        The folder that was sorted into, or that an audit's review was applied to.

    Returns
    -------
    Undone
        How many files were dealt with, and how many could not be.

    Raises
    ------
    OpensetError
        If the folder has no record.
    """
    was_audited = any(step.review for step in read_steps(folder))
    return _undo_steps(folder, only_reviews=was_audited)


def _undo_steps(folder: Path, *, only_reviews: bool) -> Undone:
    """Undo the recorded steps from the newest on, and warn of those that could not be undone."""
    root = folder.resolve()
    if not (root / RECORD).is_file():
        raise OpensetError(
            f"nothing was sorted into {folder}; give the folder of --sort-into, or of audit --apply"
        )
    done = 0
    left: list[Step] = []
    names_by_cause: dict[str, list[Path]] = defaultdict(list)
    find_renamed = cache(find_renamed_folder)
    with locked(root / RECORD):
        steps = read_steps(root)
        rounds = _rounds(steps, only_reviews=only_reviews)
        folder_names = {step.folder for round_steps in rounds for step in round_steps}
        subfolders = [checked_subfolder(root, name) for name in folder_names]
        clear_partials(root / RECORD)
        for round_steps in reversed(rounds):
            sorted_files = find_whereabouts(root, round_steps, trust_names=False)
            for file in progress.track(sorted_files, "Unsorting"):
                try:
                    if _undo(file, find_renamed):
                        done += 1
                except (OSError, UnreadableError) as error:
                    left.append(file.step)
                    name = (file.path or file.step.target(root)).relative_to(root)
                    cause = cause_of(error) if isinstance(error, OSError) else str(error)
                    names_by_cause[cause].append(folder / name)
            # The record is rewritten after each round. If the process were killed later, the steps
            # of a finished round would otherwise send their files back a second time.
            undone = set(round_steps).difference(left)
            steps = [step for step in steps if step not in undone]
            replace_steps(root, steps)
        for subfolder in subfolders:
            _remove_if_empty(subfolder, root)
        if not steps:
            (root / RECORD).unlink(missing_ok=True)
    for cause, names in names_by_cause.items():
        warn(f"could not undo {listed(names, _MOST_NAMED)}: {cause}")
    return Undone(done, len(left))


def _rounds(steps: Sequence[Step], *, only_reviews: bool) -> list[list[Step]]:
    """Group the steps that are undone together: those of sorting, and then those of each review.

    One review may move a file on from where another put it, so each must be undone in its turn.
    """
    reviewed = (step for step in steps if step.review)
    rounds = [list(group) for _, group in groupby(reviewed, lambda step: step.review)]
    if not only_reviews:
        rounds.insert(0, [step for step in steps if not step.review])
    return rounds


def _remove_if_empty(subfolder: Path, root: Path) -> None:
    """Remove an empty folder, and then those above it that it leaves empty."""
    with suppress(OSError):
        while subfolder != root:
            subfolder.rmdir()
            subfolder = subfolder.parent


def paths_after_sorting(folder: Path, paths: Sequence[str]) -> list[str]:
    """Follow files to the places that sorting has moved them to.

    Parameters
    ----------
    folder : Path
        The sorted folder.
    paths : sequence of str
        The paths that the files had before they were sorted.

    Returns
    -------
    list of str
        Each path as it is, or the new path if the file is gone because it was moved into the
        folder.
    """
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
    """Undo one step, and tell whether there was anything to undo.

    If that cannot be done safely, raise an UnreadableError that tells the user why.
    """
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
    # An older openset reserved each name with an empty file, both in sorting and in undoing. That
    # file stayed if the process was then killed.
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
        files.move(file.path, origin, hidden_companion(origin, "partial"))
    elif not _is_there(file.origin):
        raise UnreadableError("its original is gone, so this copy is kept")
    elif files.is_copy(file.path, file.origin):
        delete(file.path)
    else:
        raise UnreadableError(f"another file now lies at {file.origin}")
    return True


def _is_there(origin: str) -> bool:
    """Tell whether an original still exists. A remote one is taken to, without a look."""
    return is_remote(origin) or exists(origin)
