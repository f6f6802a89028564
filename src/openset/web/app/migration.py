"""Opening a project of format 1, which knew its files only by their names.

Each file is looked for where a sort put it, then under its name, and then in a folder that seems to
be its own under a new name. One that is not found keeps its answer, and is listed as missing.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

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

# A file that was written so many seconds after the project was last saved is another photo.
_LATER_SECONDS = 60


class _OldAction(Record):
    """Files are numbered by their place in the project's list."""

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
    """Fill a new project from an old one's file, and save it. The old file is not changed."""
    try:
        old = _OldProject(**json.loads(file.read_bytes()))
        sorted_steps = _sorted_steps(index.root, old.files)
        places = _places(index, old.files, sorted_steps, file.stat().st_mtime)
        photos = Photos(project, index)
        ids = _registered(photos, old.files, places)
        steps: list[actions.Action] = []
        folders = {ids[number]: step for number, step in sorted_steps.items()}
        for action in old.done:
            steps += _converted(action, ids, State.after(steps), folders)
        done = list(steps)
        for action in reversed(old.undone):
            steps += _converted(action, ids, State.after(steps), folders)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise OpensetError(
            f"cannot go on from {file}: {cause_of(error)}; move it away to start afresh"
        ) from error
    project.done = done
    project.undone = steps[len(done) :][::-1]
    photos.keep(project.taught_photos())
    project.save(project.done, project.undone)


def _registered(photos: Photos, names: Sequence[str], places: Mapping[int, str]) -> list[str]:
    """Give each old file's id. One that is missing gets an id that no content has."""
    ids = []
    for number, name in enumerate(progress.track(names, "Reading the project's files")):
        photo = photos.register(places[number]) if number in places else None
        if not photo:
            photo = f"missing-{number}"
            photos.project.photos[photo] = Photo(name=name, size=0)
        ids.append(photo)
    return ids


def _converted(
    old: _OldAction,
    ids: Sequence[str],
    state: State,
    sorted_steps: Mapping[str, tuple[str, Step]],
) -> list[actions.Action]:
    """Give the step that an old one stands for, if it still does anything."""
    photos = [ids[number] for number in old.files]
    match old.kind:
        case "learn" | "pile":
            names = old.labels if len(old.labels) > 1 else (old.labels or ["group 1"]) * len(photos)
            labels = dict(zip(photos, names, strict=True))
            groups = dict(zip(photos, old.groups, strict=False))
            return [actions.Teach(folder=old.name, labels=labels, groups=groups, method=old.method)]
        case "check":
            seen = {photo for batch in state.batches.values() for photo in batch.photos}
            seen |= state.from_folders.keys()
            if new := [photo for photo in dict.fromkeys(photos) if photo not in seen]:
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
            return _finished(state, sorted_steps)
    return []


def _finished(state: State, sorted_steps: Mapping[str, tuple[str, Step]]) -> list[actions.Action]:
    """An old sort took all the checked files. Their verdicts are the folders that they went to."""
    batches = [batch for batch in state.batches.values() if batch.is_open]
    photos = [photo for batch in batches for photo in batch.photos] or state.from_folders
    found = {photo: sorted_steps[photo] for photo in photos if photo in sorted_steps}
    if not found:
        return []
    labels = {name: str(label) for label, name in folder_names(state.classes).items()}
    verdicts = {photo: labels.get(step.folder, step.folder) for photo, (_, step) in found.items()}
    folder, step = next(iter(found.values()))
    sorting = actions.Sorting(folder=folder, move=step.moved, complete=True)
    numbers = [batch.number for batch in batches] or [EXAMPLES]
    return [actions.Finish(batches=numbers, verdicts=verdicts, sorting=sorting)]


def _sorted_steps(root: Root, names: Sequence[str]) -> dict[int, tuple[str, Step]]:
    """Find the folder and the step by which each file was last sorted, by the file's number.

    A record holds absolute paths, and the root or the sorted folder may have been renamed since. So
    a step belongs to the file whose name is the longest end of its source.
    """
    numbers = {name: number for number, name in enumerate(names)}
    records = {folder: read_steps(root.path / folder) for folder in root.sorted_folders(root.path)}
    found = {}
    # A later sort, which is named 'sorted 2' and so on, took files out of an earlier one's folder.
    for folder in sorted(records, key=lambda folder: (len(folder), folder)):
        for step in records[folder]:
            parts = step.source.replace("\\", "/").split("/")
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            if (name := next((end for end in ends if end in numbers), None)) is not None:
                found[numbers[name]] = (folder, step)
                numbers[f"{folder}/{step.folder}/{step.name}"] = numbers[name]
    return found


def _places(
    index: Index, names: Sequence[str], sorted_steps: Mapping[int, tuple[str, Step]], saved: float
) -> dict[int, str]:
    """Find where each old file lies now, by its number."""
    times = {
        file: stamp.modified / 1e9
        for file in index.root.files_in(index.root.path)
        if (stamp := index.stamp_of(file))
    }
    for name in names:  # the walk follows no links
        if stamp := index.stamp_of(name):
            times[name] = stamp.modified / 1e9
    later = {file for file, time in times.items() if time > saved + _LATER_SECONDS}
    # If most of the project's files are later, they were all copied, and times tell nothing.
    listed = [name for name in names if name in times]
    was_copied = 2 * len(later.intersection(listed)) > len(listed)
    files = set(times) if was_copied else times.keys() - later

    places = {}
    for number, name in enumerate(names):
        options = [name]
        if number in sorted_steps:
            folder, step = sorted_steps[number]
            target = f"{folder}/{step.folder}/{step.name}"
            options = [target] if step.moved else [name, target]
        if place := next((each for each in options if each in files), None):
            places[number] = place
    missing = {number: name for number, name in enumerate(names) if number not in places}
    return places | _found_again(missing, files - set(places.values()))


def _found_again(missing: Mapping[int, str], free: set[str]) -> dict[int, str]:
    """Find files that were moved with their folder, or alone if no other has the same name."""
    wanted = _by_folder(missing.values())
    on_disk = _by_folder(free)
    new_folders = {}
    for folder, names in wanted.items():
        alike = [each for each, found in on_disk.items() if found == names]
        likeness = {each: _shared_end(each, folder) for each in alike}
        best = [each for each in alike if likeness[each] == max(likeness.values())]
        if len(best) == 1:
            new_folders[folder] = best[0]
    claims = list(new_folders.values())

    namesakes = defaultdict(list)
    for file in (*missing.values(), *free):
        namesakes[PurePosixPath(file).name].append(file)
    places = {}
    for number, file in missing.items():
        folder, _, name = file.rpartition("/")
        if folder in new_folders and claims.count(new_folders[folder]) == 1:
            places[number] = str(PurePosixPath(new_folders[folder], name))
        elif len(others := set(namesakes[name]) - {file}) == 1 and others <= free:
            places[number] = others.pop()
    return places


def _by_folder(files: Collection[str]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for file in files:
        folder, _, name = file.rpartition("/")
        names[folder].add(name)
    return names


def _shared_end(one: str, other: str) -> int:
    """Count the last steps that two paths have in common."""
    reversed_steps = [one.split("/")[::-1], other.split("/")[::-1]]
    return len(os.path.commonprefix(reversed_steps))  # noqa: RUF071 - by steps
