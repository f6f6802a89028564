"""A scanned folder as a tree, and what the usual names of its subfolders stand for."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from openset.samples import archives
from openset.samples.paths import folder_name, parent_of, steps_to, with_slash
from openset.samples.scanning import Scan, is_hidden
from openset.samples.table import name_key

IMAGES = ("images", "image", "imgs", "img", "jpegimages")
ANNOTATIONS = ("labels", "annotations")
NORMAL = ("good", "normal", "ok")
# These words name a part too, but a folder with one of the usual names goes before them.
RARER_PARTS = ("dev", "eval", "hold")

_PART = re.compile(
    r"(?P<start>[a-z]+[-_ ])?"
    r"(?:(?P<train>train(ing)?)"
    r"|(?P<val>val(id|idation)?|dev(el|elopment)?)"
    r"|(?P<test>test(ing)?|eval(uation)?|hold[-_ ]?out))"
    r"(?:[-_ ]?(?:set|data|images|imgs|public|\d+))?"
)
_TRUTH = ("ground_truth", "groundtruth", "ground truth", "ground-truth")
_MASKS = ("masks", "mask", "gt", "segmentationclass", "segmentationobject", *ANNOTATIONS)


@dataclass
class Tree:
    """This is a folder with its own samples, its other visible files, and its subfolders."""

    path: str
    name: str
    files: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: str, found: Scan) -> "Tree":
        own = folder_name(folder)
        root = cls(folder, own if os.path.isdir(folder) else archives.stem_of(own))  # noqa: PTH112
        parents: dict[str, Tree] = {}

        def holder_of(path: str) -> Tree:
            if (parent := parent_of(path)) not in parents:
                parents[parent] = root._at(steps_to(path, folder)[:-1])
            return parents[parent]

        for name in found.subfolders:
            root._at([name])
        for path in found.paths:
            holder_of(path).files.append(path)
        for path in found.skipped:
            if not is_hidden(path, folder):
                holder_of(path).others.append(path)
        return root

    def _at(self, steps: list[str]) -> "Tree":
        tree = self
        for step in steps:
            tree = tree.folders.setdefault(step, Tree(with_slash(tree.path, step), step))
        return tree

    def walk(self) -> Iterator["Tree"]:
        yield self
        for inner in self.folders.values():
            yield from inner.walk()

    def paths(self) -> list[str]:
        return [path for tree in self.walk() for path in tree.files]

    def full(self) -> list["Tree"]:
        """List the subfolders that hold a sample at some depth."""
        return [each for each in self.folders.values() if any(t.files for t in each.walk())]

    def named(self, *names: str) -> bool:
        return self.name.lower() in names

    def parts(self) -> dict[str, list["Tree"]]:
        """Find the subfolders for train, val and test. A 'train' alone may be a class."""
        alike: dict[str | None, dict[str, list[Tree]]] = {}
        for each in self.full():
            if match := _PART.fullmatch(each.name.lower()):
                alike.setdefault(match["start"], {}).setdefault(str(match.lastgroup), []).append(
                    each
                )
        return next((parts for parts in alike.values() if len(parts) > 1), {})

    def drop_masks(self, keep: Collection[str] = ()) -> list["Tree"]:
        """Cut off the folders of masks, which are told by their names and their neighbours'."""
        dropped, full = [], self.full()
        beside_images = any(each.named(*IMAGES) for each in full) or bool(self.parts())
        beside_sorted = any(part_named(each.name) or each.named(*NORMAL) for each in full)
        for each in full:
            truth = each.named(*_TRUTH) and (beside_images or beside_sorted)
            masks = truth or (each.named(*_MASKS) and beside_images)
            if masks and name_key(each.name) not in keep:
                dropped.append(each)
                del self.folders[each.name]
                if each.named(*ANNOTATIONS) and any(tree.others for tree in each.walk()):
                    self.folders[each.name] = each._without_samples()
            else:
                dropped += each.drop_masks()
        return dropped

    def _without_samples(self) -> "Tree":
        folders = {name: each._without_samples() for name, each in self.folders.items()}
        return Tree(self.path, self.name, [], self.others, folders)


def part_named(name: str) -> str | None:
    """Tell which of train, val and test a name such as ``valid`` or ``train2017`` stands for."""
    match = _PART.fullmatch(name.lower())
    return match.lastgroup if match and not match["start"] else None
