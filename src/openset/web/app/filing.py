"""Sorting a batch's files into folders, and bringing them back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from openset.base import progress
from openset.base.errors import OpensetError, cause_of, counted, listed, warn
from openset.model.verdict import UNKNOWN, Verdict
from openset.web.app.actions import Finish, Sorting
from openset.web.app.naming import display_names
from openset.web.app.photos import Photos
from openset.web.app.places import Root, lies_in
from openset.web.app.state import EXAMPLES, State
from openset.workflows.sorting import Sorter, Undone, unsort
from openset.workflows.sorting.origins import origin_of
from openset.workflows.sorting.record import read_steps

# A warning names at most this many files.
_MOST_NAMED = 3


def files_to_sort(photos: Photos, state: State, finish: Finish) -> dict[str, str]:
    """Find the files that hold the photos of a batch.

    Only the files in the batch's own folder count, and not copies that lie elsewhere. If that
    folder has none of them, it was renamed, and they are taken from wherever they are.

    Parameters
    ----------
    photos : Photos
        Finds the files that hold each photo.
    state : State
        The project's state, which says what folders the batches and the examples came from.
    finish : Finish
        The action that sorts. Only the photos that it has verdicts for are looked for.

    Returns
    -------
    dict of str to str
        The id of the photo in each file, by the file's path from the root.
    """
    folders: list[str] = []
    for number in finish.batches:
        folders += state.taught_folders if number == EXAMPLES else [state.batches[number].folder]
    # Files that were sorted earlier stay where they are, unless the batch was made from them.
    earlier_sorts = [
        sorted_folder
        for sorted_folder in photos.root.sorted_folders(photos.root.path)
        if not any(lies_in(folder, sorted_folder) for folder in folders)
    ]
    photos.search_again()
    found = {
        file: photo
        for photo in progress.track(finish.verdicts, "Finding the files")
        for file in photos.files_of(photo)
        if not _lies_in_any(file, earlier_sorts) and photos.root.holds(photos.root.path_of(file))
    }
    in_batch_folders = {file: photo for file, photo in found.items() if _lies_in_any(file, folders)}
    return in_batch_folders or found


def sort(photos: Photos, state: State, finish: Finish, files: dict[str, str]) -> int:
    """Move or copy files into a subfolder for each verdict.

    A file that fails does not stop the others. A warning names the failures.

    Parameters
    ----------
    photos : Photos
        The project's photos. Their index is told where each file has gone.
    state : State
        The project's state, from which the subfolders get the names that the screen shows.
    finish : Finish
        The action with the verdicts. Its ``sorting`` must be set.
    files : dict of str to str
        The id of the photo in each file to sort, as ``files_to_sort`` gives them.

    Returns
    -------
    int
        The number of files that did not fail.

    Raises
    ------
    OpensetError
        If the folder to sort into leads outside the root.
    """
    assert finish.sorting
    root = photos.root
    words = display_names(state, finish.verdicts.values())
    folder = root.path / finish.sorting.folder
    if not root.holds(folder):
        raise OpensetError(f"{finish.sorting.folder} leads outside {root.path.name}; move it away")
    sorter = Sorter(folder, sorted(set(words.values()) - {UNKNOWN}), move=finish.sorting.move)
    # Links come last, so that the sorter recognises a link to a file that it has already placed.
    in_order = sorted(files, key=lambda file: os.path.islink(root.path_of(file)))  # noqa: PTH114
    failures = []
    with photos.moving():
        for file in progress.track(in_order, "Sorting"):
            photo = files[file]
            verdict = Verdict(path=root.path_of(file), label=words[finish.verdicts[photo]])
            try:
                target = sorter.place(verdict)
                if target:
                    photos.index.record(root.name_of(target), photo)
            except OpensetError as error:
                failures.append(f"{file} ({cause_of(error.__cause__ or error)})")
    if failures:
        warn(f"could not sort {listed(failures, _MOST_NAMED)}")
    return len(files) - len(failures)


def warn_of_unsorted(photos: Photos, wanted: Iterable[str], files: dict[str, str]) -> None:
    """Warn of the photos that a sort leaves out, because they have no file or no verdict.

    Parameters
    ----------
    photos : Photos
        Gives each photo's file name.
    wanted : iterable of str
        The ids of the photos that the user expects to be sorted.
    files : dict of str to str
        The id of the photo in each file that will be sorted.
    """
    found = set(files.values())
    names = [photos.name_of(photo) for photo in wanted if photo not in found]
    if names:
        warn(
            f"did not sort {counted(len(names), 'file')} that could not be read, or no longer lay "
            f"in the folder: {listed(names, _MOST_NAMED)}"
        )


def bring_back(photos: Photos, sorting: Sorting) -> Undone:
    """Undo a sort, even if its folder has been renamed since.

    Moved files go back to where they came from, and copies are removed.

    Parameters
    ----------
    photos : Photos
        The project's photos, none of which is opened meanwhile.
    sorting : Sorting
        The sort to undo.

    Returns
    -------
    Undone
        How many files were put back or removed, and how many could not be. Both are 0 if the folder
        is gone.

    Raises
    ------
    OpensetError
        If the files came from outside the root, as when the root was moved after the sort.
    """
    root = photos.root
    folder = _sorted_folder(root, sorting.folder)
    if not folder:
        return Undone(done=0, left=0)
    origins = (origin_of(step, folder) for step in read_steps(folder))
    if not all(root.holds(origin) for origin in origins if origin):
        raise OpensetError(
            f"these files were sorted before {root.path.name} was moved or copied, so they cannot "
            "be put back from here; move them by hand"
        )
    with photos.moving(), progress.task("Putting the files back"):
        undone = unsort(folder)
    with suppress(OSError):  # it stays if anything is left in it
        folder.rmdir()
    return undone


def _sorted_folder(root: Root, name: str) -> Path | None:
    """Find the folder that had this name when files were sorted into it.

    The result is None if no folder had the name, or if several renamed folders had it.
    """
    folders = [root.path / folder_name for folder_name in root.sorted_folders(root.path)]
    renamed = []
    for folder in folders:
        steps = read_steps(folder)
        original_name = Path(steps[0].root).name if steps and steps[0].root else folder.name
        if original_name == name and folder == root.path / name:
            return folder
        if original_name == name:
            renamed.append(folder)
    return renamed[0] if len(renamed) == 1 else None


def _lies_in_any(file: str, folders: Iterable[str]) -> bool:
    return any(lies_in(file, folder) for folder in folders)
