"""Putting each file into the folder for its verdict, once."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from openset.base import progress
from openset.base.atomic import beside, delete, make_folder
from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.base.turns import locked
from openset.model.verdict import UNKNOWN, Verdict
from openset.samples.files import is_remote
from openset.samples.packed import Packed
from openset.samples.table import Label, Sources
from openset.workflows.sorting import files
from openset.workflows.sorting.finding import whereabouts
from openset.workflows.sorting.names import FreeNames, folder_names, inside, safe_name
from openset.workflows.sorting.origins import inode_of, origin_of, route_to
from openset.workflows.sorting.record import RECORD, Step, append_step, steps_of


class Sorter:
    """It puts files into ``folder``/LABEL, under their own names unless those are taken.

    The steps of an audit's ``review`` are kept apart from all others, and are undone apart.
    """

    def __init__(
        self, folder: Path, classes: Sequence[Label], *, move: bool, review: str | None = None
    ) -> None:
        self.folder = folder
        self.moved: dict[str, str] = {}  # the new path of each file that ``place_all`` has moved
        self._review = review
        self._move = move
        self._folders = folder_names(classes)
        self._names = FreeNames()
        make_folder(folder)
        self._root = folder.resolve()
        self._partial = beside(self._root / RECORD, "copy.partial")
        self._latest: dict[str | None, Step] = {}  # by the file's origin
        self._targets: dict[Path, Step] = {}  # the latest step that took each name
        for step in steps_of(self._root, review):
            self._latest[origin_of(step, self._root)] = step
            self._targets[step.target(self._root)] = step
        for name in self._folders.values():
            inside(folder, name)

    def unsorted(self, sources: Sources) -> list[str]:
        """Leave out what was sorted here, and refuse what cannot be."""
        for source in sources:
            if not isinstance(source, str) or isinstance(source, Packed):
                raise OpensetError("only files can be sorted, and these samples are not files")
            if self._move and not _is_local(source):
                raise OpensetError(f"{source} cannot be moved from where it is; leave --move out")
        return [source for source in sources if not self._is_sorted(source)]

    def place_all(self, verdicts: Sequence[Verdict]) -> None:
        """Sort a batch. Links come last, so that one to a file of the batch is seen to be that."""
        links_last = sorted(verdicts, key=lambda each: os.path.islink(each.path or ""))  # noqa: PTH114
        for verdict in progress.track(links_last, "Sorting"):
            target = self.place(verdict)
            if self._move and verdict.path and target:
                self.moved[verdict.path] = str(self.folder / target.relative_to(self._root))

    def place(self, verdict: Verdict) -> Path | None:
        """Sort one file. One that could not be judged stays where it is."""
        if verdict.path is None or verdict.label is None:
            return None
        folder = self._folders[UNKNOWN if verdict.is_unknown else verdict.label]
        return self.put(verdict.path, folder)

    def put(self, path: str, subfolder: str) -> Path:
        """Put one file into a subfolder at any depth, and give its new path."""
        try:
            with locked(self._root / RECORD):
                return self._place(files.real_name(path), inside(self._root, subfolder))
        except (OSError, UnreadableError) as error:
            raise OpensetError(
                f"cannot sort {path}: {cause_of(error)}; nothing is lost, so run this "
                "again once that is mended"
            ) from error

    def _place(self, source: str, folder: Path) -> Path:
        if Path(source).parent == folder:
            return Path(source)
        if target := self._reached_before(source):
            return target
        if (earlier := self._latest.get(source)) and (copy := self._copy_of(source, earlier)):
            refiled_by_hand = copy != earlier.target(self._root)
            if refiled_by_hand or copy.parent == folder:
                if self._move:
                    self._record(self._step(source, earlier.target(self._root), copy))
                    delete(Path(source))
                return copy
            delete(copy)  # the verdict has changed
        return self._place_anew(source, folder)

    def _place_anew(self, source: str, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        name = Path(source).name
        target = self._names.take(folder, name if _is_local(source) else safe_name(name))
        if self._move:
            self._record(self._step(source, target, Path(source)))
            files.move(Path(source), target, self._partial)
            return target
        try:
            files.write_copy(source, self._partial)
            step = self._step(source, target, self._partial)
            self._record(replace(step, copy_inode=inode_of(self._partial)))
            files.rename(self._partial, target)
        finally:
            delete(self._partial)
        return target

    def _reached_before(self, source: str) -> Path | None:
        """Find a file that was sorted by another path to it, such as a link."""
        is_link = Path(source).is_symlink()
        real = os.path.realpath(source) if is_link else source
        if is_link and Path(real) in self._targets:
            return Path(real)
        earlier = self._latest.get(real)
        if earlier and (is_link or (earlier.moved and not os.path.lexists(source))):
            target = earlier.target(self._root)
            return target if target.is_file() else None
        return None

    def _copy_of(self, source: str, earlier: Step) -> Path | None:
        """Find the copy that an earlier run made, if it is still the same as the source."""
        target = earlier.target(self._root)
        if earlier.sha256 is None and files.is_empty(target):
            delete(target)  # an older openset made it first, and was killed
        still_its_name = self._targets[target] is earlier
        if still_its_name and target.is_file() and files.is_copy(target, source):
            return target
        refiled = self._refiled.get(source)
        if refiled and refiled.is_file() and files.is_copy(refiled, source):
            return refiled
        return None

    def _is_sorted(self, source: str) -> bool:
        path = Path(files.real_name(source))
        if not path.is_relative_to(self._root):
            return False
        return path in self._targets or path in self._refiled_paths

    @cached_property
    def _refiled(self) -> dict[str | None, Path]:
        """The sorted files that the user has put elsewhere in the folder, by their origins."""
        found = whereabouts(self._root, steps_of(self._root, self._review), trust_names=True)
        return {
            file.origin: file.path
            for file in reversed(found)
            if file.path and file.path != file.step.target(self._root)
        }

    @cached_property
    def _refiled_paths(self) -> set[Path]:
        return set(self._refiled.values())

    def _step(self, source: str, target: Path, content: Path) -> Step:
        return Step(
            source=source,
            folder=target.parent.relative_to(self._root).as_posix(),
            name=target.name,
            moved=self._move,
            size=content.stat().st_size,
            sha256=files.digest_of(content),
            root=str(self._root),
            root_inode=inode_of(self._root),
            route=route_to(source, self._root),
            source_folder_inode=inode_of(Path(source).parent),
            review=self._review,
        )

    def _record(self, step: Step) -> None:
        append_step(self._root, step)
        self._latest[step.source] = step
        self._targets[step.target(self._root)] = step


def sorter_for(
    folder: str | os.PathLike[str] | None, classes: Sequence[Label], move: bool
) -> Sorter | None:
    if move and folder is None:
        raise OpensetError("--move needs a folder to move the files into; add --sort-into DIR")
    return None if folder is None else Sorter(Path(folder), classes, move=move)


def _is_local(source: str) -> bool:
    """Tell a file of its own from an address, and from a member of an archive."""
    if is_remote(source):
        return False
    return Path(source).parent.is_dir() or not any(map(Path.is_file, Path(source).parents))
