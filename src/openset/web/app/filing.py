"""Sorting a batch's files into folders, and bringing them back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from openset.base import progress
from openset.base.errors import OpensetError, cause_of, counted, listed, warn
from openset.model.verdict import UNKNOWN, Verdict
from openset.web.app.actions import Finish, Sorting
from openset.web.app.naming import words_for
from openset.web.app.photos import Photos
from openset.web.app.places import Root, lies_in
from openset.web.app.state import EXAMPLES, State
from openset.workflows.sorting import Sorter, unsort
from openset.workflows.sorting.origins import origin_of
from openset.workflows.sorting.record import read_steps

_MOST_NAMED = 3  # files in one note


def files_to_sort(photos: Photos, state: State, finish: Finish) -> dict[str, str]:
    """Find the files that hold the photos of a batch, and give the photo of each.

    Only the files in the batch's own folder count, and not copies that lie elsewhere. If that
    folder has none of them, it was renamed, and they are taken from wherever they are.
    """
    folders: list[str] = []
    for number in finish.batches:
        folders += state.taught_folders if number == EXAMPLES else [state.batches[number].folder]
    # What is sorted stays where it is, unless the user has chosen that very folder.
    finished = [
        each
        for each in photos.root.sorted_folders(photos.root.path)
        if not any(lies_in(folder, each) for folder in folders)
    ]
    photos.search_again()
    found = {
        file: photo
        for photo in progress.track(finish.verdicts, "Finding the files")
        for file in photos.files_of(photo)
        if not _in_any(file, finished) and photos.root.holds(photos.root.path_of(file))
    }
    own = {file: photo for file, photo in found.items() if _in_any(file, folders)}
    return own or found


def sort(photos: Photos, state: State, finish: Finish, files: dict[str, str]) -> int:
    """Sort these files by their photos' verdicts, and count them. One that fails stops no other."""
    assert finish.sorting
    root = photos.root
    words = words_for(state, finish.verdicts.values())
    folder = root.path / finish.sorting.folder
    if not root.holds(folder):
        raise OpensetError(f"{finish.sorting.folder} leads outside {root.path.name}; move it away")
    sorter = Sorter(folder, sorted(set(words.values()) - {UNKNOWN}), move=finish.sorting.move)
    # A link comes last, so that one to a file of the batch is seen to be that.
    in_order = sorted(files, key=lambda file: os.path.islink(root.path_of(file)))  # noqa: PTH114
    failures = []
    with photos.moving():
        for file in progress.track(in_order, "Sorting"):
            verdict = Verdict(path=root.path_of(file), label=words[finish.verdicts[files[file]]])
            try:
                if target := sorter.place(verdict):
                    photos.index.note(root.name_of(target), files[file])
            except OpensetError as error:
                failures.append(f"{file} ({cause_of(error.__cause__ or error)})")
    if failures:
        warn(f"could not sort {listed(failures, _MOST_NAMED)}")
    return len(files) - len(failures)


def warn_of_unsorted(photos: Photos, wanted: Iterable[str], files: dict[str, str]) -> None:
    """Name the photos that were to be sorted, and have no file or no verdict."""
    found = set(files.values())
    if names := [photos.name_of(photo) for photo in wanted if photo not in found]:
        warn(
            f"did not sort {counted(len(names), 'file')} that could not be read, or no longer lay "
            f"in the folder: {listed(names, _MOST_NAMED)}"
        )


def bring_back(photos: Photos, sorting: Sorting) -> int:
    """Undo a sort, even if its folder has been renamed, and count the files."""
    root = photos.root
    if not (folder := _sorted_folder(root, sorting.folder)):
        return 0
    origins = (origin_of(step, folder) for step in read_steps(folder))
    if not all(root.holds(origin) for origin in origins if origin):
        raise OpensetError(
            f"these files were sorted before {root.path.name} was moved or copied, so they cannot "
            "be put back from here; move them by hand"
        )
    with photos.moving(), progress.task("Putting the files back"):
        count = unsort(folder)
    with suppress(OSError):  # it stays if anything is left in it
        folder.rmdir()
    return count


def _sorted_folder(root: Root, name: str) -> Path | None:
    """Find the folder that had this name when files were sorted into it."""
    folders = [root.path / each for each in root.sorted_folders(root.path)]
    renamed = []
    for folder in folders:
        steps = read_steps(folder)
        first_name = Path(steps[0].root).name if steps and steps[0].root else folder.name
        if first_name == name and folder == root.path / name:
            return folder
        if first_name == name:
            renamed.append(folder)
    return renamed[0] if len(renamed) == 1 else None


def _in_any(file: str, folders: Iterable[str]) -> bool:
    return any(lies_in(file, folder) for folder in folders)
