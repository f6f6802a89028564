"""Converting a project of format 1, which knew its files only by their names.

Each file is looked for where a sort put it or under its old name, and then in a folder that seems
to be its old folder renamed. A file that is not found keeps its answer, and is listed as missing.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from pydantic import Field

from openset.base import progress
from openset.base.errors import OpensetError, cause_of
from openset.base.settings import Record
from openset.model.verdict import UNKNOWN
from openset.web.app import actions
from openset.web.app.contents import Index
from openset.web.app.photos import Photos
from openset.web.app.places import Root
from openset.web.app.project import Photo, Project
from openset.web.app.state import EXAMPLES, State
from openset.workflows.sorting.names import folder_names
from openset.workflows.sorting.record import Step, read_steps

# A file written over this many seconds after the project's last save is taken for another photo.
_LATER_SECONDS = 60


class _SortedFile(NamedTuple):
    """The folder that a file was sorted into, and the file's entry in that sort's record."""

    folder: str
    step: Step


class _OldAction(Record):
    """An action of format 1, in which files are numbered by their place in the project's list."""

    kind: Literal["learn", "pile", "check", "label", "forget", "rename", "rate", "method", "sort"]
    files: list[int] = Field(default_factory=list)
    labels: list[str] = Field(default_factory=list)  # one for each file, or one for all
    groups: list[int] = Field(default_factory=list)
    name: str = ""  # a folder, or the class that is renamed
    method: actions.Method | None = None
    rate: actions.Rate = 0.05


class _OldProject(Record):
    version: Literal[1]
    files: list[str]
    done: list[_OldAction]
    undone: list[_OldAction]


def migrate(file: Path, project: Project, index: Index) -> None:
    """Fill a new project from the file of an old one, and save it.

    Parameters
    ----------
    file : Path
        The project file of format 1. It is not changed.
    project : Project
        An empty project, which gets the converted actions and a copy of each example.
    index : Index
        The index of the root folder, in which the old project's files are looked for.

    Raises
    ------
    OpensetError
        If the old file cannot be read or understood, or the new project cannot be saved.
    """
    try:
        old = _OldProject(**json.loads(file.read_bytes()))
        sorted_files = _find_sorted_files(index.root, old.files)
        places = _locate_files(index, old.files, sorted_files, file.stat().st_mtime)
        photos = Photos(project, index)
        ids = _register_old_files(photos, old.files, places)
        steps: list[actions.Action] = []
        sorted_photos = {ids[number]: sorted_file for number, sorted_file in sorted_files.items()}
        for action in old.done:
            steps += _convert_action(action, ids, State.after(steps), sorted_photos)
        done = list(steps)
        # The undone actions are converted in the order in which Redo would take them.
        for action in reversed(old.undone):
            steps += _convert_action(action, ids, State.after(steps), sorted_photos)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise OpensetError(
            f"cannot open the old project {file}: {cause_of(error)}; move it away to start afresh"
        ) from error
    project.done = done
    project.undone = steps[len(done) :][::-1]
    photos.keep_copies(project.taught_photos())
    project.save(project.done, project.undone)


def _register_old_files(
    photos: Photos, names: Sequence[str], places: Mapping[int, str]
) -> list[str]:
    """Register the old files, and give their ids. A missing file gets an id that no photo has."""
    ids = []
    for number, name in enumerate(progress.track(names, "Reading the project's files")):
        photo = photos.register(places[number]) if number in places else None
        if not photo:
            photo = f"missing-{number}"
            photos.project.photos[photo] = Photo(name=name, size=0)
        ids.append(photo)
    return ids


def _convert_action(
    old: _OldAction,
    ids: Sequence[str],
    state: State,
    sorted_photos: Mapping[str, _SortedFile],
) -> list[actions.Action]:
    """Convert an old action to a list of one new action, or of none if it would do nothing."""
    photos = [ids[number] for number in old.files]
    match old.kind:
        case "learn" | "pile":
            names = old.labels or ["group 1"]
            if len(names) == 1:
                names = names * len(photos)
            labels = dict(zip(photos, names, strict=True))
            groups = dict(zip(photos, old.groups, strict=False))
            return [actions.Teach(folder=old.name, labels=labels, groups=groups, method=old.method)]
        case "check":
            seen = {photo for batch in state.batches.values() for photo in batch.photos}
            seen |= state.from_folders.keys()
            new = [photo for photo in dict.fromkeys(photos) if photo not in seen]
            if new:
                number = len(state.batches) + 1
                return [actions.Check(batch=number, folder=old.name, started=None, photos=new)]
        case "label" if photos:
            label = old.labels[0]
            return [actions.Answer(photos=photos, label=label, faulty=label == UNKNOWN)]
        case "forget" if photos:
            return [actions.LeaveOut(photos=photos)]
        case "rename":
            label = old.labels[0]
            return [actions.Rename(old=old.name, label=label, faulty=label == UNKNOWN)]
        case "rate":
            return [actions.SetRate(rate=old.rate)]
        case "method" if old.method:
            return [actions.SetMethod(method=old.method)]
        case "sort":
            return _convert_sort(state, sorted_photos)
    return []


def _convert_sort(state: State, sorted_photos: Mapping[str, _SortedFile]) -> list[actions.Action]:
    """Convert an old sort, which took all the checked files at once.

    Format 1 kept no verdicts, so they are read from the subfolders that the files went to.
    """
    batches = [batch for batch in state.batches.values() if batch.is_open]
    photos = [photo for batch in batches for photo in batch.photos] or state.from_folders
    found = {photo: sorted_photos[photo] for photo in photos if photo in sorted_photos}
    if not found:
        return []
    label_by_subfolder = {name: str(label) for label, name in folder_names(state.classes).items()}
    subfolders = {photo: sorted_file.step.folder for photo, sorted_file in found.items()}
    verdicts = {
        photo: label_by_subfolder.get(subfolder, subfolder)
        for photo, subfolder in subfolders.items()
    }
    first = next(iter(found.values()))
    sorting = actions.Sorting(folder=first.folder, move=first.step.moved, complete=True)
    numbers = [batch.number for batch in batches] or [EXAMPLES]
    return [actions.Finish(batches=numbers, verdicts=verdicts, sorting=sorting)]


def _find_sorted_files(root: Root, names: Sequence[str]) -> dict[int, _SortedFile]:
    """Find where each old file was last sorted to, by the file's number.

    A sort's record holds absolute paths, and the root or the sorted folder may have been renamed
    since. So an entry is matched to the file whose name is the longest ending of its source path.
    """
    numbers = {name: number for number, name in enumerate(names)}
    records = {folder: read_steps(root.path / folder) for folder in root.sorted_folders(root.path)}
    found = {}
    # A later sort, which is named 'sorted 2' and so on, took files out of an earlier one's folder.
    for folder in sorted(records, key=lambda folder: (len(folder), folder)):
        for step in records[folder]:
            parts = step.source.replace("\\", "/").split("/")
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            name = next((end for end in ends if end in numbers), None)
            if name is not None:
                found[numbers[name]] = _SortedFile(folder, step)
                numbers[f"{folder}/{step.folder}/{step.name}"] = numbers[name]
    return found


def _locate_files(
    index: Index, names: Sequence[str], sorted_files: Mapping[int, _SortedFile], saved_at: float
) -> dict[int, str]:
    """Find where each old file lies now, by its number."""
    files = _files_old_enough(index, names, saved_at)
    places = {}
    for number, name in enumerate(names):
        options = [name]
        if number in sorted_files:
            folder, step = sorted_files[number]
            target = f"{folder}/{step.folder}/{step.name}"
            options = [target] if step.moved else [name, target]
        place = next((option for option in options if option in files), None)
        if place:
            places[number] = place
    missing = {number: name for number, name in enumerate(names) if number not in places}
    return places | _find_moved_files(missing, files - set(places.values()))


def _files_old_enough(index: Index, names: Sequence[str], saved_at: float) -> set[str]:
    """List the root's files that were already there when the old project was last saved."""
    times = {}
    # The project's own files are added by name, because the walk follows no links.
    for file in chain(index.root.files_in(index.root.path), names):
        stamp = index.stamp_of(file)
        if stamp:
            times[file] = stamp.modified / 1e9
    later = {file for file, time in times.items() if time > saved_at + _LATER_SECONDS}
    # If most of the project's files are later, they were all copied, and times tell nothing.
    listed = [name for name in names if name in times]
    was_copied = 2 * len(later.intersection(listed)) > len(listed)
    return set(times) if was_copied else times.keys() - later


def _find_moved_files(missing: Mapping[int, str], unclaimed: set[str]) -> dict[int, str]:
    """Look for missing files among the unclaimed ones, and give their new paths by their numbers.

    A folder counts as moved if another folder holds exactly its missing names. A single file counts
    as moved if exactly one other file has its name.
    """
    wanted = _names_by_folder(missing.values())
    on_disk = _names_by_folder(unclaimed)
    new_folders = {}
    for folder, names in wanted.items():
        alike = [candidate for candidate, names_there in on_disk.items() if names_there == names]
        likeness = {candidate: _count_shared_end(candidate, folder) for candidate in alike}
        best = [candidate for candidate in alike if likeness[candidate] == max(likeness.values())]
        if len(best) == 1:
            new_folders[folder] = best[0]
    # A folder that is the best match for two old folders is used for neither.
    claims = list(new_folders.values())

    namesakes = defaultdict(list)
    for file in (*missing.values(), *unclaimed):
        namesakes[PurePosixPath(file).name].append(file)
    places = {}
    for number, file in missing.items():
        folder, _, name = file.rpartition("/")
        if folder in new_folders and claims.count(new_folders[folder]) == 1:
            places[number] = str(PurePosixPath(new_folders[folder], name))
            continue
        others = set(namesakes[name]) - {file}
        if len(others) == 1 and others <= unclaimed:
            places[number] = others.pop()
    return places


def _names_by_folder(files: Collection[str]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for file in files:
        folder, _, name = file.rpartition("/")
        names[folder].add(name)
    return names


def _count_shared_end(one: str, other: str) -> int:
    """Count the parts that two paths have in common at their ends."""
    reversed_parts = [one.split("/")[::-1], other.split("/")[::-1]]
    return len(os.path.commonprefix(reversed_parts))  # noqa: RUF071 - these are lists of parts
