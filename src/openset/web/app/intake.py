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

# A warning names at most this many files or folders.
_MOST_NAMED = 3

# What the user says of a folder of examples.
Choice = Literal["good", "faulty", "skip"]


@dataclass(frozen=True)
class Survey:
    """The examples in a folder, before any is taken.

    Attributes
    ----------
    files : dict of str to list of str
        The files' paths from the root, by the name of their class, which is usually a subfolder's.
    groups : dict of str to int
        A key that files share if they are not independent of each other, by their paths.
    must_ask : bool
        Whether a subfolder could be either good or faulty, so that the user has to say which.
    suggested : dict of str to {"good", "faulty", None}
        What each subfolder's name suggests, or None if it could be either.
    """

    files: dict[str, list[str]]
    groups: dict[str, int]
    must_ask: bool
    suggested: dict[str, Choice | None]


def survey(root: Root, folder: str, state: State, selector: FileSelector) -> Survey:
    """Find the examples in a folder, and guess from the names which are good and which faulty.

    Parameters
    ----------
    root : Root
        The app's root folder. Files outside it are left out.
    folder : str
        The folder's path from the root.
    state : State
        The project that would take the examples. Its labels help to interpret the names.
    selector : FileSelector
        Chooses the files that count as samples.

    Returns
    -------
    Survey
        The files of each subfolder, and what to ask the user about them.

    Raises
    ------
    OpensetError
        If there is no such folder, or it holds no samples that are ordinary files in the root.
    """
    found = find_classes(
        str(root.folder(folder)),
        selector,
        pooled=state.method == "patch",  # loose good parts may lie beside a folder of rejects
        known=state.classes,
        keep_faulty=True,
    )
    files = defaultdict(list)
    groups = {}
    inside = set(_files_inside(root, found.ids))
    for path, name, key in zip(found.ids, found.label_names, found.group_keys, strict=True):
        if path in inside:
            # A file to which the annotations give no label is listed under its folder's name.
            files[str(name) or root.folder(folder).name].append(root.name_of(path))
            if key:
                groups[root.name_of(path)] = int(key)
    if not files:
        raise OpensetError(
            "this folder holds only links to outside, or samples inside other files; choose another"
        )
    must_ask = naming.may_be_faulty(state, files)
    is_only_folder = len(files) == 1 and not state.is_started
    suggested = {name: _suggestion(state, name, is_only_folder) for name in sorted(files)}
    return Survey(dict(sorted(files.items())), groups, must_ask, suggested)


def _suggestion(state: State, name: str, is_only_folder: bool) -> Choice | None:
    """Guess from a subfolder's name whether it is good or faulty. None means that it is unclear."""
    label = naming.find_label(state, name)
    if label:
        return "faulty" if label in state.faults else "good"
    if naming.says_faulty(name):
        return "faulty"
    return "good" if naming.says_good(name) or is_only_folder else None


def make_teach_action(
    photos: Photos,
    folder: str,
    state: State,
    found: Survey,
    choices: Mapping[str, Choice],
    method: Method | None,
) -> Teach:
    """Register a folder's examples, and make the action that teaches them.

    Parameters
    ----------
    photos : Photos
        The project's photos, among which the new ones are registered.
    folder : str
        The folder's path from the root.
    state : State
        The project's state before the action, whose labels the subfolders may stand for.
    found : Survey
        The examples in the folder.
    choices : mapping of str to {"good", "faulty", "skip"}
        What the user has said of each subfolder. It is ignored unless ``found.must_ask`` is true.
    method : {"auto", "patch"} or None
        The method to use from now on, or None to leave it as it is.

    Returns
    -------
    Teach
        The action, which has not been taken yet.

    Raises
    ------
    OpensetError
        If a subfolder has no choice, its name cannot be used as a label, or nothing is left.
    """
    if not found.must_ask:
        choices = {name: suggested or "good" for name, suggested in found.suggested.items()}
    undecided = found.files.keys() - choices.keys()
    if undecided:
        raise OpensetError(f"say whether {listed(sorted(undecided))} is good or faulty")

    taken = [name for name in found.files if choices[name] != "skip"]
    ids = register_files(photos, [file for name in taken for file in found.files[name]])
    labels: dict[str, str] = {}
    faults = {UNKNOWN}
    in_two_folders = []
    # The faults come first, so that a photo that also lies among the good ones stays a fault.
    for name in sorted(taken, key=lambda name: choices[name] != "faulty"):
        label = naming.resolve_label(state, name, faulty=choices[name] == "faulty")
        if choices[name] == "faulty":
            faults.add(label)
        for file in found.files[name]:
            if file not in ids:
                continue
            first_label = labels.setdefault(ids[file], label)
            if first_label != label:
                in_two_folders.append(f"{file} (as {first_label})")
    if in_two_folders:
        names = listed(in_two_folders, _MOST_NAMED)
        warn(f"some photos lie in two folders, and are learned once: {names}")
    if not labels:
        raise OpensetError("that leaves nothing to learn; choose another folder")
    # The good kinds are put first, so that they get the first number keys on the keyboard.
    labels = dict(sorted(labels.items(), key=lambda pair: pair[1] in faults))
    groups = {ids[file]: key for file, key in found.groups.items() if file in ids}
    return Teach(folder=folder, labels=labels, faults=sorted(faults), groups=groups, method=method)


def files_to_check(root: Root, folder: str, selector: FileSelector) -> list[str]:
    """List the samples at any depth in a folder.

    Masks of defects are left out with a warning, and so are subfolders that were sorted into.

    Parameters
    ----------
    root : Root
        The app's root folder.
    folder : str
        The folder's path from the root.
    selector : FileSelector
        Chooses the files that count as samples.

    Returns
    -------
    list of str
        The files' paths from the root, sorted.

    Raises
    ------
    OpensetError
        If there is no such folder.
    """
    path = str(root.folder(folder))
    found = scan(path, selector)
    tree = Tree.of(path, found)
    mask_folders = tree.drop_masks()
    if mask_folders:
        warn(f"left out the masks in {listed((masks.path for masks in mask_folders), _MOST_NAMED)}")
    records = (root.name_of(file) for file in found.skipped if file.endswith(RECORD))
    sorted_folders = {record.rpartition("/")[0] for record in records} - {folder}
    if sorted_folders:
        warn(f"left out what is sorted already, in {listed(sorted(sorted_folders), _MOST_NAMED)}")
    names = sorted(map(root.name_of, tree.paths()))
    return [name for name in names if not any(lies_in(name, other) for other in sorted_folders)]


def register_files(photos: Photos, files: Collection[str]) -> dict[str, str]:
    """Register files as photos of the project, and warn of those that cannot be opened.

    Parameters
    ----------
    photos : Photos
        The project's photos.
    files : collection of str
        The files' paths from the root.

    Returns
    -------
    dict of str to str
        The id of the photo in each file that could be opened, by the file's path.
    """
    ids = {file: photos.register(file) for file in progress.track(files, "Reading the folder")}
    unopened = [file for file, photo in ids.items() if not photo]
    if unopened:
        warn(
            f"left out {counted(len(unopened), 'file')} that cannot be opened, or that lead "
            f"outside {photos.root.path.name}: {listed(unopened, _MOST_NAMED)}"
        )
    return {file: photo for file, photo in ids.items() if photo}


def new_files(photos: Photos, state: State, files: Collection[str]) -> list[str]:
    """Keep the files whose photos are new to the project, and warn of how many are not.

    Parameters
    ----------
    photos : Photos
        Identifies the photo in each file.
    state : State
        The project's state. A photo that was taught from a folder, or is in a batch, is not new.
    files : collection of str
        The files' paths from the root.

    Returns
    -------
    list of str
        The remaining paths, in the same order.
    """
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
        warn(f"left out {counted(examples, 'file')} that the model already has as examples")
    if repeats:
        warn(f"left out {counted(repeats, 'file')} that an earlier batch already has")
    return new


def _files_inside(root: Root, paths: Collection[str]) -> list[str]:
    """Keep the paths of ordinary files that lie in the root, and warn if only some are."""
    kept = [path for path in paths if root.holds(path) and Path(path).is_file()]
    if kept and len(kept) < len(paths):
        warn(f"left out {counted(len(paths) - len(kept), 'link')} to outside {root.path.name}")
    return kept
