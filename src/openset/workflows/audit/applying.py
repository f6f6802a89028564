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
from openset.workflows.audit.reviews import Accepted, name_of
from openset.workflows.sorting import Sorter
from openset.workflows.sorting.files import digest_of, real_name
from openset.workflows.sorting.origins import origin_of
from openset.workflows.sorting.record import steps_of

ASIDE = ".openset-aside"

Action = Literal["refiled", "moved aside", "skipped"]


@dataclass(frozen=True)
class Outcome:
    """What became of one file. One that an earlier run of the same review moved counts as moved."""

    path: str
    issue: str
    action: Action
    folder: str | None = None  # the one among DATA whose record undoes it
    new_path: str | None = None
    reason: str | None = None  # why it was skipped


class _Skip(Exception):
    """One row is not carried out, for the reason that this holds."""


def apply_review(
    folders: Sequence[str], review: Sequence[Accepted], table_folder: str = ""
) -> list[Outcome]:
    """Move each accepted file once. A relative path may also start from ``table_folder``."""
    for folder in folders:
        if not Path(folder).is_dir():
            raise OpensetError(
                f"{folder} is no folder on this computer, so no file can be moved in it; give the "
                "folder that holds the files"
            )
    mover = _Mover(folders, review, table_folder)
    # A link goes before its target, which it needs. A file that goes aside needs no refiling.
    rows = sorted(review, key=lambda row: (not mover.is_link(row), row.issue == "label"))
    outcomes: dict[Path, Outcome] = {}
    for row in progress.track(rows, "Moving the files"):
        path = mover.locate(row.path)
        if path not in outcomes or outcomes[path].action == "skipped":
            outcomes[path] = mover.carry_out(row)
    return list(outcomes.values())


class _Mover:
    def __init__(self, folders: Sequence[str], review: Sequence[Accepted], table: str) -> None:
        self._review = name_of(review)
        self._folders = {Path(folder).resolve(): folder for folder in folders}
        # The audit may have run elsewhere, in a folder above DATA.
        above = (str(parent) for root in self._folders for parent in root.parents)
        self._bases = ["", table, *above]
        self._sorters: dict[Path, Sorter] = {}
        self._moved = {
            (Path(origin), step.sha256 or ""): step.target(root)
            for root in self._folders
            for step in steps_of(root, self._review)
            if (origin := origin_of(step, root))
        }
        self._origins = {origin for origin, _ in self._moved}
        self._places: dict[str, Path] = {}
        for row in review:  # before any file is moved
            self.locate(row.path)
        leaving = (row for row in review if row.keep and row.issue != "label")
        self._kept = {self.locate(row.keep) for row in leaving}

    def locate(self, name: str) -> Path:
        """Find the place that a cell names, whether or not the file is still there."""
        if name not in self._places:
            tries = [Path(real_name(each)) for each in possible_places(name, *self._bases)]
            real = (each for each in tries if os.path.lexists(each) or each in self._origins)
            self._places[name] = next(real, tries[0])
        return self._places[name]

    def is_link(self, row: Accepted) -> bool:
        return self.locate(row.path).is_symlink()

    def carry_out(self, row: Accepted) -> Outcome:
        path = self.locate(row.path)
        root = next((each for each in self._folders if each in path.parents), None)
        try:
            if root is None:
                raise _Skip("it lies outside the folders that were given")
            target = self._move(row, path, root)
        except _Skip as skip:
            return Outcome(row.path, row.issue, "skipped", reason=str(skip))
        steps = target.relative_to(root)
        action: Action = "moved aside" if steps.parts[0] == ASIDE else "refiled"
        folder = self._folders[root]
        return Outcome(row.path, row.issue, action, folder, str(Path(folder, steps)))

    def _move(self, row: Accepted, path: Path, root: Path) -> Path:
        if not row.sha256:
            raise _Skip("the audit could not read its content, so move it by hand")
        place = self._place_of(path, row.sha256)
        if place is None:
            is_there = os.path.lexists(path)
            raise _Skip("it has changed since the audit" if is_there else "it is no longer there")
        if place != path:
            return place
        if row.issue == "label":
            folder = _class_folder(path, root, row)
        else:
            self._check_a_copy_stays(row, path)
            folder = root / ASIDE / row.issue / path.parent.relative_to(root)
        if root not in self._sorters:
            self._sorters[root] = Sorter(root, [], move=True, review=self._review)
        target = self._sorters[root].put(str(path), folder.relative_to(root).as_posix())
        self._moved[path, row.sha256] = target
        return target

    def _place_of(self, path: Path, sha256: str) -> Path | None:
        """Find a file with this content: where it was, or where this review has put it."""
        for place in (path, self._moved.get((path, sha256))):
            try:
                if place and digest_of(place) == sha256:
                    return place
            except (OSError, UnreadableError):
                continue
        return None

    def _check_a_copy_stays(self, row: Accepted, path: Path) -> None:
        if path in self._kept:
            raise _Skip("it stays in place of its copies; audit again to judge it by itself")
        if row.keep:
            kept = self._place_of(self.locate(row.keep), row.keep_sha256)
            if kept is None or kept.resolve() == path:
                raise _Skip("the copy that was to stay has changed or is gone; audit again")


def _class_folder(path: Path, root: Path, row: Accepted) -> Path:
    """Find the folder of the likelier class, beside that of the file's own class.

    It is made only if another part has it, since a spreadsheet may have turned 007 into 7.
    """
    if path.parent == root:
        holders = [root]  # it is a loose file beside the class folders
    else:
        own = (each for each in path.parents if name_key(each.name) == name_key(row.label))
        holders = [each.parent for each in own if root in each.parents]
    if not holders:
        raise _Skip("its class does not come from a folder, so mend its label by hand")
    for holder in holders:
        other_parts = [each for each in holder.parent.glob("*/") if part_named(each.name)]
        for folder in (each for part in (holder, *other_parts) for each in part.iterdir()):
            is_class = folder.is_dir() and not folder.name.startswith(".")
            if is_class and name_key(folder.name) == name_key(row.related):
                if root not in (holder / folder.name).resolve().parents:
                    raise _Skip("the folder of its new class lies outside those that were given")
                return holder / folder.name
    raise _Skip(f"there is no folder for the class {row.related!r}; make one and apply again")
