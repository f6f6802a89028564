"""Putting each file into the folder for its verdict, and doing so only once."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from openset.base import progress
from openset.base.atomic import delete, hidden_companion, make_folder
from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.base.turns import locked
from openset.model.verdict import UNKNOWN, Verdict
from openset.samples.files import is_remote
from openset.samples.packed import PackedImage
from openset.samples.table import Label, Sources
from openset.workflows.sorting import files
from openset.workflows.sorting.finding import find_whereabouts
from openset.workflows.sorting.names import FreeNames, checked_subfolder, folder_names, safe_name
from openset.workflows.sorting.origins import inode_of, origin_of, route_to
from openset.workflows.sorting.record import RECORD, Step, append_step, steps_of


class Sorter:
    """Puts files into a subfolder for each label, under their own names unless those are taken.

    Every step is recorded, so that a second run sorts nothing twice and ``unsort`` can undo it all.

    Parameters
    ----------
    folder : Path
        The folder that holds the subfolders and the record. It is made if it does not exist.
    classes : sequence of str or number
        The model's classes, each of which gets a subfolder when it is first needed.
    move : bool
        Whether to move the files. Otherwise they are copied.
    review : str, optional
        The digest of the audit review that is being applied. A review's steps are kept apart from
        all others, and are undone apart.

    Attributes
    ----------
    moved : dict of str to str
        The new path of each file that ``place_all`` has moved, by its old path.

    Raises
    ------
    OpensetError
        If the folder cannot be made, or a class's subfolder is a link that leads out of it.

    Examples
    --------
    >>> from openset.workflows.sorting import unsort
    >>> Path("a.png").write_bytes(b"picture")
    7
    >>> sorter = Sorter(Path("sorted"), ["bolt", "nut"], move=True)
    >>> sorter.place_all([Verdict(path="a.png", label="nut", is_unknown=False)])
    >>> Path("sorted/nut/a.png").exists(), Path("a.png").exists()
    (True, False)
    >>> unsort(Path("sorted"))
    Undone(done=1, left=0)
    >>> Path("a.png").exists()
    True
    """

    def __init__(
        self, folder: Path, classes: Sequence[Label], *, move: bool, review: str | None = None
    ) -> None:
        self.folder = folder
        self.moved: dict[str, str] = {}
        self._review = review
        self._move = move
        self._folders = folder_names(classes)
        self._names = FreeNames()
        make_folder(folder)
        self._root = folder.resolve()
        self._partial = hidden_companion(self._root / RECORD, "copy.partial")
        self._latest_by_origin: dict[str | None, Step] = {}
        self._latest_by_target: dict[Path, Step] = {}
        for step in steps_of(self._root, review):
            self._latest_by_origin[origin_of(step, self._root)] = step
            self._latest_by_target[step.target(self._root)] = step
        for name in self._folders.values():
            checked_subfolder(folder, name)

    def unsorted(self, sources: Sources) -> list[str]:
        """Select the inputs that still have to be sorted.

        Parameters
        ----------
        sources : sequence
            The inputs of a run.

        Returns
        -------
        list of str
            Their paths, without those of files that lie in this folder because they were sorted
            here.

        Raises
        ------
        OpensetError
            If an input is not a file, or is to be moved but is remote or lies in an archive.
        """
        for source in sources:
            if not isinstance(source, str) or isinstance(source, PackedImage):
                raise OpensetError("only files can be sorted, and these samples are not files")
            if self._move and not _is_local(source):
                raise OpensetError(f"{source} cannot be moved from where it is; leave --move out")
        return [source for source in sources if not self._is_sorted(source)]

    def place_all(self, verdicts: Sequence[Verdict]) -> None:
        """Sort a batch of files, and note in ``moved`` where the moved ones went.

        Links come last, so that a link to another file of the batch is recognised as that file.

        Parameters
        ----------
        verdicts : sequence of Verdict
            The final verdict on each file, with its path.

        Raises
        ------
        OpensetError
            If a file cannot be copied or moved. Those before it stay sorted.
        """

        def is_link(verdict: Verdict) -> bool:
            return os.path.islink(verdict.path or "")  # noqa: PTH114

        links_last = sorted(verdicts, key=is_link)
        for verdict in progress.track(links_last, "Sorting"):
            target = self.place(verdict)
            if self._move and verdict.path and target:
                self.moved[verdict.path] = str(self.folder / target.relative_to(self._root))

    def place(self, verdict: Verdict) -> Path | None:
        """Put one file into the subfolder for its verdict.

        Parameters
        ----------
        verdict : Verdict
            The final verdict on the file, with its path.

        Returns
        -------
        Path or None
            Where the file or its copy now lies. It is None for a file that could not be judged,
            which stays where it is.

        Raises
        ------
        OpensetError
            If the file cannot be copied or moved.
        """
        if verdict.path is None or verdict.label is None:
            return None
        folder = self._folders[UNKNOWN if verdict.is_unknown else verdict.label]
        return self.put(verdict.path, folder)

    def put(self, path: str, subfolder: str) -> Path:
        """Put one file into a subfolder that the caller names.

        Parameters
        ----------
        path : str
            The file to copy or move.
        subfolder : str
            The subfolder's relative path, of any depth. It is made if it does not exist.

        Returns
        -------
        Path
            Where the file or its copy now lies. A copy that the user has refiled by hand stays
            there.

        Raises
        ------
        OpensetError
            If the subfolder leads out of the sorted folder, or the file cannot be copied or moved.
        """
        try:
            with locked(self._root / RECORD):
                return self._place(files.real_name(path), checked_subfolder(self._root, subfolder))
        except (OSError, UnreadableError) as error:
            raise OpensetError(
                f"cannot sort {path}: {cause_of(error)}; nothing is lost, so run this "
                "again once that is mended"
            ) from error

    def _place(self, source: str, folder: Path) -> Path:
        """Put a file into a folder, unless an earlier step has dealt with it already."""
        if Path(source).parent == folder:
            return Path(source)
        if target := self._sorted_by_another_path(source):
            return target
        earlier = self._latest_by_origin.get(source)
        copy = self._earlier_copy(source, earlier) if earlier else None
        if earlier and copy:
            refiled_by_hand = copy != earlier.target(self._root)
            if refiled_by_hand or copy.parent == folder:
                if self._move:  # the copy is in place, so only the source has to go
                    self._record(self._make_step(source, earlier.target(self._root), copy))
                    delete(Path(source))
                return copy
            delete(copy)  # the verdict has changed
        return self._place_anew(source, folder)

    def _place_anew(self, source: str, folder: Path) -> Path:
        """Record a step, and then copy or move the file to a free name in the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        name = Path(source).name
        target = self._names.take(folder, name if _is_local(source) else safe_name(name))
        if self._move:
            self._record(self._make_step(source, target, Path(source)))
            files.move(Path(source), target, self._partial)
            return target
        try:
            files.write_copy(source, self._partial)
            step = self._make_step(source, target, self._partial)
            self._record(replace(step, copy_inode=inode_of(self._partial)))
            files.rename(self._partial, target)
        finally:
            delete(self._partial)
        return target

    def _sorted_by_another_path(self, source: str) -> Path | None:
        """Find where a source lies now, if its file was sorted under another path, or else None.

        The source may be a link to a sorted file or to its original. Or it may be gone, because an
        earlier step has moved it.
        """
        is_link = Path(source).is_symlink()
        real = os.path.realpath(source) if is_link else source
        if is_link and Path(real) in self._latest_by_target:
            return Path(real)
        earlier = self._latest_by_origin.get(real)
        if earlier and (is_link or (earlier.moved and not os.path.lexists(source))):
            target = earlier.target(self._root)
            return target if target.is_file() else None
        return None

    def _earlier_copy(self, source: str, earlier: Step) -> Path | None:
        """Find the copy that an earlier run made, if it is still the same as the source."""
        target = earlier.target(self._root)
        if earlier.sha256 is None and files.is_empty(target):
            delete(target)  # an older openset reserved the name, and was killed before copying
        # A later step may have given that name to another file.
        still_its_name = self._latest_by_target[target] is earlier
        if still_its_name and target.is_file() and files.is_copy(target, source):
            return target
        refiled = self._refiled.get(source)
        if refiled and refiled.is_file() and files.is_copy(refiled, source):
            return refiled
        return None

    def _is_sorted(self, source: str) -> bool:
        """Tell whether a file lies in this folder because it was sorted here."""
        path = Path(files.real_name(source))
        if not path.is_relative_to(self._root):
            return False
        return path in self._latest_by_target or path in self._refiled_paths

    @cached_property
    def _refiled(self) -> dict[str | None, Path]:
        """The sorted files that the user has put elsewhere in the folder, by their origins."""
        found = find_whereabouts(self._root, steps_of(self._root, self._review), trust_names=True)
        return {
            file.origin: file.path
            for file in reversed(found)
            if file.path and file.path != file.step.target(self._root)
        }

    @cached_property
    def _refiled_paths(self) -> set[Path]:
        return set(self._refiled.values())

    def _make_step(self, source: str, target: Path, content: Path) -> Step:
        """Describe a step. ``content`` is a readable file that has the source's bytes."""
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
        self._latest_by_origin[step.source] = step
        self._latest_by_target[step.target(self._root)] = step


def sorter_for(
    folder: str | os.PathLike[str] | None, classes: Sequence[Label], move: bool
) -> Sorter | None:
    """Make the sorter that the flags ``--sort-into`` and ``--move`` ask for, if any.

    Parameters
    ----------
    folder : path or None
        The folder to sort into, or None if nothing is to be sorted.
    classes : sequence of str or number
        The model's classes.
    move : bool
        Whether to move the files. Otherwise they are copied.

    Returns
    -------
    Sorter or None
        The sorter, or None if there is no folder.

    Raises
    ------
    OpensetError
        If files are to be moved and there is no folder, or the folder cannot be used.
    """
    if move and folder is None:
        raise OpensetError("--move needs a folder to move the files into; add --sort-into DIR")
    return None if folder is None else Sorter(Path(folder), classes, move=move)


def _is_local(source: str) -> bool:
    """Tell whether a source is an ordinary file, and not an address or a member of an archive."""
    if is_remote(source):
        return False
    return Path(source).parent.is_dir() or not any(map(Path.is_file, Path(source).parents))
