"""Carrying out the findings that a person has accepted, by way of ``sorting``.

A wrong label is mended by moving the file to its class's folder. Any other file goes aside, into a
hidden folder that no command reads. Nothing is deleted, and ``openset unsort`` puts it all back.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from openset.base import progress
from openset.base.errors import OpensetError, UnreadableError
from openset.samples.lists import possible_places
from openset.samples.table import name_key
from openset.samples.tree import part_named
from openset.workflows.audit.reviews import Accepted, digest_review
from openset.workflows.sorting import Sorter
from openset.workflows.sorting.files import digest_of, real_name
from openset.workflows.sorting.origins import origin_of
from openset.workflows.sorting.record import steps_of

# The hidden folder that files are moved aside into. It has a subfolder for each kind of issue.
ASIDE_FOLDER = ".openset-aside"

Action = Literal["refiled", "moved aside", "skipped"]


@dataclass(frozen=True)
class Outcome:
    """What became of one file. One that an earlier run of the same review moved counts as moved.

    Attributes
    ----------
    path : str
        The file's path as the review gives it.
    issue : str
        The issue for which it was to be moved.
    action : {"refiled", "moved aside", "skipped"}
        Whether it went to another class's folder, went into the hidden folder, or stayed.
    folder : str or None
        The data folder whose record undoes the move, or None if the file was skipped.
    new_path : str or None
        Where the file now lies, or None if it was skipped.
    reason : str or None
        Why it was skipped, if it was.
    """

    path: str
    issue: str
    action: Action
    folder: str | None = None
    new_path: str | None = None
    reason: str | None = None


class _Skip(Exception):
    """Raised with the reason why one row of a review is not carried out."""


def apply_review(
    folders: Sequence[str], review: Sequence[Accepted], table_folder: str = ""
) -> list[Outcome]:
    """Move the files of the findings that a person has accepted. Each file is moved at most once.

    A file is skipped if it has changed since the audit, or if moving it would leave no copy of it.

    Parameters
    ----------
    folders : sequence of str
        The data folders that were audited. No file outside them is moved.
    review : sequence of Accepted
        The accepted findings.
    table_folder : str, optional
        The folder of the reviewed table, from which a relative path may also start.

    Returns
    -------
    list of Outcome
        What became of each file.

    Raises
    ------
    OpensetError
        If one of the folders is not a local folder, or the system cannot move a file.
    """
    for folder in folders:
        if not Path(folder).is_dir():
            raise OpensetError(
                f"{folder} is no folder on this computer, so no file can be moved in it; give the "
                "folder that holds the files"
            )
    mover = _Mover(folders, review, table_folder)
    # Links are moved first, while their targets are still there. Wrong labels come last, because a
    # file that goes aside needs no refiling.
    rows = sorted(review, key=lambda row: (not mover.is_link(row), row.issue == "label"))
    outcomes: dict[Path, Outcome] = {}
    for row in progress.track(rows, "Moving the files"):
        path = mover.locate(row.path)
        if path not in outcomes or outcomes[path].action == "skipped":
            outcomes[path] = mover.carry_out(row)
    return list(outcomes.values())


class _Mover:
    """Carries out the rows of one review, and remembers where it has put each file."""

    def __init__(
        self, folders: Sequence[str], review: Sequence[Accepted], table_folder: str
    ) -> None:
        self._review = digest_review(review)
        self._folders = {Path(folder).resolve(): folder for folder in folders}
        # Relative paths may start from a folder above the data, if the audit was run there.
        folders_above = (str(parent) for root in self._folders for parent in root.parents)
        self._bases = ["", table_folder, *folders_above]
        self._sorters: dict[Path, Sorter] = {}
        # Where this review has put each file, by the file's origin and its digest.
        self._moved = {
            (Path(origin), step.sha256 or ""): step.target(root)
            for root in self._folders
            for step in steps_of(root, self._review)
            if (origin := origin_of(step, root))
        }
        self._origins = {origin for origin, _ in self._moved}
        self._places: dict[str, Path] = {}
        for row in review:  # every path is located before any file is moved
            self.locate(row.path)
        # These copies never go aside, since others go aside in their favour.
        leaving = (row for row in review if row.keep and row.issue != "label")
        self._copies_to_keep = {self.locate(row.keep) for row in leaving}

    def locate(self, name: str) -> Path:
        """Find the place that a path in the table means, whether or not the file is still there."""
        if name not in self._places:
            candidates = [Path(real_name(place)) for place in possible_places(name, *self._bases)]
            found = (path for path in candidates if os.path.lexists(path) or path in self._origins)
            self._places[name] = next(found, candidates[0])
        return self._places[name]

    def is_link(self, row: Accepted) -> bool:
        return self.locate(row.path).is_symlink()

    def carry_out(self, row: Accepted) -> Outcome:
        """Move one row's file if that is safe, and say what became of it."""
        path = self.locate(row.path)
        root = next((folder for folder in self._folders if folder in path.parents), None)
        try:
            if root is None:
                raise _Skip("it lies outside the folders that were given")
            target = self._move(row, path, root)
        except _Skip as skip:
            return Outcome(row.path, row.issue, "skipped", reason=str(skip))
        relative = target.relative_to(root)
        action: Action = "moved aside" if relative.parts[0] == ASIDE_FOLDER else "refiled"
        folder = self._folders[root]
        return Outcome(row.path, row.issue, action, folder, str(Path(folder, relative)))

    def _move(self, row: Accepted, path: Path, root: Path) -> Path:
        """Move one file and return its new path, or raise ``_Skip`` if it has to stay."""
        if not row.sha256:
            raise _Skip("the audit could not read its content, so move it by hand")
        place = self._find_content(path, row.sha256)
        if place is None:
            is_there = os.path.lexists(path)
            raise _Skip("it has changed since the audit" if is_there else "it is no longer there")
        if place != path:  # this review has moved it already
            return place
        if row.issue == "label":
            folder = _class_folder(path, root, row)
        else:
            self._check_a_copy_stays(row, path)
            folder = root / ASIDE_FOLDER / row.issue / path.parent.relative_to(root)
        if root not in self._sorters:
            self._sorters[root] = Sorter(root, [], move=True, review=self._review)
        target = self._sorters[root].put(str(path), folder.relative_to(root).as_posix())
        self._moved[path, row.sha256] = target
        return target

    def _find_content(self, path: Path, sha256: str) -> Path | None:
        """Find a file with this content: where it was, or where this review has put it."""
        for place in (path, self._moved.get((path, sha256))):
            try:
                if place and digest_of(place) == sha256:
                    return place
            except (OSError, UnreadableError):
                continue
        return None

    def _check_a_copy_stays(self, row: Accepted, path: Path) -> None:
        """Raise ``_Skip`` if moving this file aside would leave no file of its set of copies."""
        if path in self._copies_to_keep:
            raise _Skip("it stays in place of its copies; audit again to judge it by itself")
        if row.keep:
            kept = self._find_content(self.locate(row.keep), row.keep_sha256)
            # A kept copy that is only a link to this file would break with the move.
            if kept is None or kept.resolve() == path:
                raise _Skip("the copy that was to stay has changed or is gone; audit again")


def _class_folder(path: Path, root: Path, row: Accepted) -> Path:
    """Find the folder of the likelier class, beside the folder of the file's present class.

    A folder that does not exist yet is named only if another part of the data, such as ``test``,
    has it. The table's cell alone is not trusted, since a spreadsheet may have turned 007 into 7.
    """
    # A holder is a folder that holds the class folders.
    if path.parent == root:
        holders = [root]  # the file lies loose beside the class folders
    else:
        label = name_key(row.label)
        own_folders = (parent for parent in path.parents if name_key(parent.name) == label)
        holders = [folder.parent for folder in own_folders if root in folder.parents]
    if not holders:
        raise _Skip("its class does not come from a folder, so mend its label by hand")
    for holder in holders:
        other_parts = [sibling for sibling in holder.parent.glob("*/") if part_named(sibling.name)]
        for folder in (entry for part in (holder, *other_parts) for entry in part.iterdir()):
            is_class = folder.is_dir() and not folder.name.startswith(".")
            if is_class and name_key(folder.name) == name_key(row.related):
                if root not in (holder / folder.name).resolve().parents:
                    raise _Skip("the folder of its new class lies outside those that were given")
                return holder / folder.name
    raise _Skip(f"there is no folder for the class {row.related!r}; make one and apply again")
