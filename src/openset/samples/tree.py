"""A scanned folder as a tree, and what the usual names of subfolders stand for."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from openset.samples import archives
from openset.samples.paths import folder_name, parent_of, steps_to, with_slash
from openset.samples.scanning import Scan, is_hidden
from openset.samples.table import name_key

IMAGE_FOLDER_NAMES = ("images", "image", "imgs", "img", "jpegimages")
ANNOTATION_FOLDER_NAMES = ("labels", "annotations")
FAULTLESS_NAMES = ("good", "normal", "ok")
# The starts of the rarer names for a part. A folder named 'val' or 'test' is preferred to these.
RARER_PARTS = ("dev", "eval", "hold")

# The name of a part of a split. The group 'start' is a prefix, as in 'seg_train' and 'seg_test'.
_PART = re.compile(
    r"(?P<start>[a-z]+[-_ ])?"
    r"(?:(?P<train>train(ing)?)"
    r"|(?P<val>val(id|idation)?|dev(el|elopment)?)"
    r"|(?P<test>test(ing)?|eval(uation)?|hold[-_ ]?out))"
    r"(?:[-_ ]?(?:set|data|images|imgs|public|\d+))?"
)
_GROUND_TRUTH_NAMES = ("ground_truth", "groundtruth", "ground truth", "ground-truth")
_MASK_FOLDER_NAMES = (
    "masks",
    "mask",
    "gt",
    "segmentationclass",
    "segmentationobject",
    *ANNOTATION_FOLDER_NAMES,
)


@dataclass
class Tree:
    """One folder of a scan, with its files and its subfolders.

    Attributes
    ----------
    path : str
        The folder's path, which starts as the user wrote it.
    name : str
        Its own name. An archive is named without its suffix.
    files : list of str
        The paths of the samples directly inside it.
    others : list of str
        The paths of the other visible files directly inside it, such as annotations.
    folders : dict of str to Tree
        Its subfolders, by name.

    Examples
    --------
    >>> found = Scan(["pets/cat/1.jpg", "pets/dog/2.jpg"], [], ["cat", "dog", "empty"])
    >>> tree = Tree.of("pets", found)
    >>> [folder.name for folder in tree.sample_folders()]
    ['cat', 'dog']
    """

    path: str
    name: str
    files: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: str, found: Scan) -> "Tree":
        """Arrange the result of a scan as a tree.

        Parameters
        ----------
        folder : str
            The folder that was scanned, spelled as it was for the scan.
        found : Scan
            The paths that were found in it.

        Returns
        -------
        Tree
            That folder, with everything in it that is not hidden.
        """
        name_on_disk = folder_name(folder)
        is_directory = os.path.isdir(folder)  # noqa: PTH112
        root = cls(folder, name_on_disk if is_directory else archives.stem_of(name_on_disk))
        parents: dict[str, Tree] = {}

        def folder_holding(path: str) -> Tree:
            parent = parent_of(path)
            if parent not in parents:
                parents[parent] = root._subfolder_at(steps_to(path, folder)[:-1])
            return parents[parent]

        for name in found.subfolders:
            root._subfolder_at([name])
        for path in found.paths:
            folder_holding(path).files.append(path)
        for path in found.skipped:
            if not is_hidden(path, folder):
                folder_holding(path).others.append(path)
        return root

    def _subfolder_at(self, steps: list[str]) -> "Tree":
        """Follow these names down from this folder, and add any subfolder that is missing."""
        tree = self
        for step in steps:
            tree = tree.folders.setdefault(step, Tree(with_slash(tree.path, step), step))
        return tree

    def walk(self) -> Iterator["Tree"]:
        """Go through this folder and all the folders below it.

        Yields
        ------
        Tree
            Each folder, before its subfolders.
        """
        yield self
        for inner in self.folders.values():
            yield from inner.walk()

    def paths(self) -> list[str]:
        """List the samples at any depth below this folder.

        Returns
        -------
        list of str
            Their paths, folder by folder.
        """
        return [path for tree in self.walk() for path in tree.files]

    def sample_folders(self) -> list["Tree"]:
        """List the direct subfolders that hold samples.

        Returns
        -------
        list of Tree
            Each subfolder that has a sample at any depth.
        """
        return [
            folder for folder in self.folders.values() if any(tree.files for tree in folder.walk())
        ]

    def named(self, *names: str) -> bool:
        """Tell whether the folder has one of some names, in any capitals.

        Parameters
        ----------
        *names : str
            The names, in lower case.

        Returns
        -------
        bool
            True if one of them is the folder's whole name.
        """
        return self.name.lower() in names

    def parts(self) -> dict[str, list["Tree"]]:
        """Find the subfolders that split a data set into training, validation and test parts.

        Returns
        -------
        dict of str to list of Tree
            The folders for each of "train", "val" and "test" that is there. It is empty unless at
            least two are, since a lone 'train' may be a class.
        """
        # Parts belong together only if they have the same prefix, as 'seg_train' and 'seg_test' do.
        # The pattern's last matching group is named after the part.
        by_prefix: dict[str | None, dict[str, list[Tree]]] = {}
        for folder in self.sample_folders():
            if match := _PART.fullmatch(folder.name.lower()):
                parts = by_prefix.setdefault(match["start"], {})
                parts.setdefault(str(match.lastgroup), []).append(folder)
        return next((parts for parts in by_prefix.values() if len(parts) > 1), {})

    def drop_masks(self, keep: Collection[str] = ()) -> list["Tree"]:
        """Remove the folders of segmentation masks from the tree, at any depth.

        They are recognised by their names and by their neighbours, as 'masks' is beside 'images'. A
        folder such as 'labels' keeps its files that are no samples.

        Parameters
        ----------
        keep : collection of str, optional
            The names of direct subfolders that are wanted as classes, and so must stay.

        Returns
        -------
        list of Tree
            The folders that were removed.
        """
        dropped = []
        subfolders = self.sample_folders()
        beside_images = any(folder.named(*IMAGE_FOLDER_NAMES) for folder in subfolders) or bool(
            self.parts()
        )
        beside_classes = any(
            part_named(folder.name) or folder.named(*FAULTLESS_NAMES) for folder in subfolders
        )
        for folder in subfolders:
            is_truth = folder.named(*_GROUND_TRUTH_NAMES) and (beside_images or beside_classes)
            holds_masks = is_truth or (folder.named(*_MASK_FOLDER_NAMES) and beside_images)
            if holds_masks and name_key(folder.name) not in keep:
                dropped.append(folder)
                del self.folders[folder.name]
                if folder.named(*ANNOTATION_FOLDER_NAMES) and any(
                    tree.others for tree in folder.walk()
                ):
                    self.folders[folder.name] = folder._without_samples()
            else:
                dropped += folder.drop_masks()
        return dropped

    def _without_samples(self) -> "Tree":
        folders = {name: folder._without_samples() for name, folder in self.folders.items()}
        return Tree(self.path, self.name, [], self.others, folders)


def part_named(name: str) -> str | None:
    """Tell which part of a split data set a name stands for.

    Parameters
    ----------
    name : str
        The name of a folder or a file, or a cell of a column 'split'.

    Returns
    -------
    {"train", "val", "test"} or None
        The part, or None if the name is no usual one for a part.

    Examples
    --------
    >>> [part_named(name) for name in ("train2017", "Valid", "holdout", "cats")]
    ['train', 'val', 'test', None]
    """
    match = _PART.fullmatch(name.lower())
    return match.lastgroup if match and not match["start"] else None
