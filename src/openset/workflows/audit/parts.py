"""Finding the parts of a data set, such as train and test, in the places that the user named."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from openset.base.errors import OpensetError, OpensetWarning, listed, warn
from openset.modalities.registry import FileSelector
from openset.samples.features.finding import holds_features
from openset.samples.files import is_folder, is_remote
from openset.samples.folders import comes_split, find_classes
from openset.samples.packed import Part as Wanted
from openset.samples.paths import folder_name
from openset.samples.scanning import scan
from openset.samples.table import Samples
from openset.samples.tree import Tree, part_named

# The order of the parts by their roles. A sample is said to leak from an earlier into a later one.
_ORDER = ("train", None, "val", "test")


@dataclass(frozen=True)
class Part:
    """A part of a data set, such as its test set, which should share no sample with another.

    Attributes
    ----------
    name : str
        The name that is shown to the user, which is usually the part's path.
    samples : Samples
        Its samples, not yet encoded.
    role : {"train", "val", "test"} or None
        What the part is for, if that is known.
    """

    name: str
    samples: Samples
    role: str | None = None


def find_parts(places: Sequence[str], selector: FileSelector) -> list[Part]:
    """Find the samples in each place, as one part, or as several if the place is already split.

    Parameters
    ----------
    places : sequence of str
        The folders, lists or tables that the user named.
    selector : FileSelector
        Says which files are samples. After the first place, it takes only the same kind.

    Returns
    -------
    list of Part
        The parts in the order train, no known role, val, test.

    Raises
    ------
    OpensetError
        If one place includes another, only some are tables, or a place holds no samples.
    """
    _check_apart(places)
    parts: list[Part] = []
    for place in places:
        parts += _parts_in(place, selector.like(parts[0].samples) if parts else selector)
    # Only the rows of a table have outputs before they are encoded.
    if len({bool(part.samples.outputs) for part in parts}) > 1:
        raise OpensetError(f"only some of {listed(places)} are tables; audit those by themselves")
    return sorted(parts, key=lambda part: _ORDER.index(part.role))


def _check_apart(places: Sequence[str]) -> None:
    """Refuse to find a file twice, since it would be taken for a copy of itself."""
    for inner, outer in permutations(places, 2):
        is_inside = Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(outer))
        if is_inside and (is_folder(inner) or inner == outer):
            raise OpensetError(f"{outer} already includes {inner}; give only one of them")


def _parts_in(place: str, selector: FileSelector) -> list[Part]:
    """Find the one or more parts in a single place."""

    def find(where: str, *, test: bool = False) -> Samples:
        part: Wanted = "test" if test else "train"
        return find_classes(where, selector, pooled=True, keep_faulty=True, part=part)

    if folders := _split_folders(place, selector):
        return [Part(tree.path, find(tree.path), role) for role, tree in folders]
    name = Path(folder_name(place)).stem
    # A table is always one part. The selector has a schema if the first place was a table.
    if holds_features(place, selector) or selector.schema or not comes_split(place, selector):
        return [Part(place, find(place), part_named(name))]
    # What is left is a list of files, a packed set, or class folders that are each split.
    with warnings.catch_warnings():
        # A warning that only the training part was taken does not apply, since both are read.
        # The readers start with this word only where they say what they have taken.
        warnings.filterwarnings("ignore", "took ", OpensetWarning)
        train = find(place)
        warnings.simplefilter("ignore", OpensetWarning)  # any others have been given already
        test = find(place, test=True)
    if test.ids == train.ids:  # the place has no separate test part after all
        return [Part(place, train, part_named(name))]
    return [Part(f"{place} (train)", train, "train"), Part(f"{place} (test)", test, "test")]


def _split_folders(place: str, selector: FileSelector) -> list[tuple[str, Tree]]:
    """Find the folders for train, val and test, below any folders that only wrap them."""
    if not (is_remote(place) or is_folder(place)) or holds_features(place, selector):
        return []
    tree = Tree.of(place, scan(place, selector))
    tree.drop_masks()
    while not tree.parts() and not tree.files and len(tree.sample_folders()) == 1:
        tree = tree.sample_folders()[0]
    folders = [(role, folder) for role, subtrees in tree.parts().items() for folder in subtrees]
    taken = {folder.path for _, folder in folders}
    others = [
        folder.path for folder in tree.sample_folders() if folder.path not in taken
    ] + tree.files
    if folders and others:
        warn(
            f"left out what is in no train, val or test folder of {tree.path}: {listed(others, 3)}"
        )
    return folders
