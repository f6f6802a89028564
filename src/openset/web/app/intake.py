"""Reading a folder into a project: as examples, or as a batch of new photos."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from openset.base import progress
from openset.base.errors import OpensetError, counted, listed, warn
from openset.modalities.registry import FileSelector
from openset.model.verdict import UNKNOWN
from openset.samples.folders import find_classes
from openset.samples.scanning import scan
from openset.samples.tree import Tree
from openset.web.app import naming
from openset.web.app.actions import Method, Teach
from openset.web.app.photos import Photos
from openset.web.app.places import Root, lies_in
from openset.web.app.state import State
from openset.workflows.sorting import RECORD

_MOST_NAMED = 3  # files in one note

# What the user says of a folder of examples.
Choice = Literal["good", "faulty", "skip"]


@dataclass(frozen=True)
class Survey:
    """The examples in a folder, before any is taken."""

    files: dict[str, list[str]]  # by the name of their subfolder
    groups: dict[str, int]  # a key for each file that is not independent of some others
    must_ask: bool  # whether they could be either good or faulty
    suggested: dict[str, Choice | None]


def survey(root: Root, folder: str, state: State, selector: FileSelector) -> Survey:
    found = find_classes(
        str(root.folder(folder)),
        selector,
        pooled=state.method == "patch",  # loose good parts may lie beside a folder of rejects
        known=state.classes,
        keep_faulty=True,
    )
    files = defaultdict(list)
    groups = {}
    inside = set(_inside(root, found.ids))
    for path, name, key in zip(found.ids, found.label_names, found.group_keys, strict=True):
        if path in inside:
            files[str(name)].append(root.name_of(path))
            if key:
                groups[root.name_of(path)] = int(key)
    if not files:
        raise OpensetError("this folder has no separate files of its own; choose another")
    must_ask = naming.may_be_faulty(state, files)
    is_only_folder = len(files) == 1 and not state.is_started
    suggested = {name: _suggestion(state, name, is_only_folder) for name in sorted(files)}
    return Survey(dict(sorted(files.items())), groups, must_ask, suggested)


def _suggestion(state: State, name: str, is_only_folder: bool) -> Choice | None:
    """Say what a folder's name suggests. Where it could be either, the user has to choose."""
    if label := naming.label_meant(state, name):
        return "faulty" if label in state.faults else "good"
    if naming.says_faulty(name):
        return "faulty"
    return "good" if naming.says_good(name) or is_only_folder else None


def teaching(
    photos: Photos,
    folder: str,
    state: State,
    found: Survey,
    choices: Mapping[str, Choice],
    method: Method | None,
) -> Teach:
    """Make the step that takes a folder's examples, as the user has chosen for each subfolder."""
    if not found.must_ask:
        choices = {name: suggested or "good" for name, suggested in found.suggested.items()}
    if undecided := found.files.keys() - choices.keys():
        raise OpensetError(f"say whether {listed(sorted(undecided))} is good or faulty")

    taken = [name for name in found.files if choices[name] != "skip"]
    ids = registered(photos, [file for name in taken for file in found.files[name]])
    labels: dict[str, str] = {}
    faults = {UNKNOWN}
    twice = []
    # The faults come first, so that a photo that also lies among the good ones stays a fault.
    for name in sorted(taken, key=lambda name: choices[name] != "faulty"):
        label = naming.checked_label(state, name, faulty=choices[name] == "faulty")
        if choices[name] == "faulty":
            faults.add(label)
        for file in filter(ids.__contains__, found.files[name]):
            if labels.setdefault(ids[file], label) != label:
                twice.append(f"{file} (as {labels[ids[file]]})")
    if twice:
        warn(f"some photos lie in two folders, and are learned once: {listed(twice, _MOST_NAMED)}")
    if not labels:
        raise OpensetError("that leaves nothing to learn; choose another folder")
    # The good kinds get the first number keys.
    labels = dict(sorted(labels.items(), key=lambda pair: pair[1] in faults))
    groups = {ids[file]: key for file, key in found.groups.items() if file in ids}
    return Teach(folder=folder, labels=labels, faults=sorted(faults), groups=groups, method=method)


def files_to_check(root: Root, folder: str, selector: FileSelector) -> list[str]:
    """Name a folder's files at any depth, but not those that were sorted into a folder in it."""
    path = str(root.folder(folder))
    found = scan(path, selector)
    tree = Tree.of(path, found)
    if masks := tree.drop_masks():
        warn(f"left out the masks in {listed((each.path for each in masks), _MOST_NAMED)}")
    records = (root.name_of(each) for each in found.skipped if each.endswith(RECORD))
    sorted_folders = {record.rpartition("/")[0] for record in records} - {folder}
    if sorted_folders:
        warn(f"left out what is sorted already, in {listed(sorted(sorted_folders), _MOST_NAMED)}")
    names = sorted(map(root.name_of, tree.paths()))
    return [name for name in names if not any(lies_in(name, each) for each in sorted_folders)]


def registered(photos: Photos, files: Collection[str]) -> dict[str, str]:
    """Enter files in the project, and give the id of each that can be opened."""
    ids = {file: photos.register(file) for file in progress.track(files, "Reading the folder")}
    if closed := [file for file, photo in ids.items() if not photo]:
        warn(
            f"left out {counted(len(closed), 'file')} that cannot be opened, or that lead outside "
            f"{photos.root.path.name}: {listed(closed, _MOST_NAMED)}"
        )
    return {file: photo for file, photo in ids.items() if photo}


def new_files(photos: Photos, state: State, files: Collection[str]) -> list[str]:
    """Leave out the files whose photos are examples or in a batch, and say how many those are."""
    checked = {photo for batch in state.batches.values() for photo in batch.photos}
    new = []
    examples = 0
    repeats = 0
    for file in progress.track(files, "Reading the folder"):
        photo = photos.index.photo_at(file)
        if photo in state.from_folders:
            examples += 1
        elif photo in checked:
            repeats += 1
        else:
            new.append(file)
    if examples:
        warn(f"left out {counted(examples, 'file')} that it has as examples")
    if repeats:
        warn(f"left out {counted(repeats, 'file')} that an earlier batch has")
    return new


def _inside(root: Root, paths: Collection[str]) -> list[str]:
    """Keep the paths that are files of their own, and lie in the root."""
    kept = [path for path in paths if root.holds(path) and Path(path).is_file()]
    if kept and len(kept) < len(paths):
        warn(f"left out {counted(len(paths) - len(kept), 'link')} to outside {root.path.name}")
    return kept
