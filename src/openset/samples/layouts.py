"""Finding the classes in a folder as people have it: wrapped, split, with masks, or annotated.

The way leads down from DATA, through wrappers and the wanted part of a split, to one folder. Its
annotations, or else its subfolders, give the classes. What was taken and left is then said.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from openset.base.errors import OpensetError, counted, listed
from openset.samples.annotations import Annotations, find_annotations
from openset.samples.packed import Part
from openset.samples.table import Label, name_key
from openset.samples.tree import ANNOTATIONS, IMAGES, NORMAL, Tree, part_named

_COVERS = 10  # a wrapper has at least this many samples in subfolders for each loose one


class Request(NamedTuple):
    """This holds the arguments of ``find_classes`` that bear on a layout."""

    part: Part
    only: Sequence[str]
    known: Sequence[Label]
    pooled: bool


@dataclass
class Layout:
    """This is each sample's class, and how it was found."""

    way: list[Tree]
    labels: dict[str, str]
    basis: str = ""  # what gave the classes, unless it was plain subfolders
    labelled: bool = True  # False where bare files were made one class
    groups: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_layout(root: Tree, request: Request, noun: str) -> Layout:
    masks = root.drop_masks(keep=set(map(name_key, request.only)))
    layout = _Reader(request, noun).read([root])
    way, start = layout.way, len(root.path.rstrip("/")) + 1
    left = [
        name[start:]
        for outer, inner in pairwise(way)
        for name in (*(each.path for each in outer.full() if each is not inner), *outer.files)
    ]
    left = [listed(left, 5)] if left else []
    if masks:
        left.append(f"the masks in {listed((each.path[start:] for each in masks), 2)}")
    if left or layout.basis or (len(way) > 1 and not request.pooled):
        classes = listed(sorted(set(map(name_key, layout.labels.values()))), 5)
        note = f"took {way[-1].path}{layout.basis}" + f" (classes: {classes})" * (
            not request.pooled
        )
        if left:
            note += f", and left out {' and '.join(left)}"
        elif not layout.basis:
            note += f"; if {way[1].name} is itself one class, give --classes {way[1].name}"
        layout.notes.insert(0, note)
    return layout


class _Reader:
    def __init__(self, request: Request, noun: str) -> None:
        self.part, self.pooled, self.noun = request.part, request.pooled, noun
        self.only = set(map(name_key, request.only))
        self.known = set(map(name_key, request.known))

    def read(self, way: list[Tree]) -> Layout:
        tree = way[-1]
        names = {name_key(each.name) for each in tree.full()} or {name_key(_own_name(way))}
        if self.only and self.only <= names:
            return self._by_folders(way)
        if tree.parts():
            return self._one_part(way)
        if inner := self._wrapped(way):
            return self.read([*way, inner])
        return self._annotated(way)

    def _wrapped(self, way: list[Tree]) -> Tree | None:
        """Find the subfolder that holds everything, unless it is itself a class."""
        tree, full = way[-1], way[-1].full()
        images = [each for each in full if each.named(*IMAGES)]
        if images and any(each.named(*ANNOTATIONS) for each in tree.folders.values()):
            return images[0]
        if len(full) != 1 or len(tree.files) > (0 if self.pooled else len(full[0].paths())):
            return None
        inner, below = full[0], full[0].full()
        if inner.parts() or (images and (below or len(way) > 1)):
            return inner
        if inner.named(*NORMAL) or name_key(inner.name) in self.known:
            return None
        if part_named(tree.name) and not part_named(inner.name) and len(way) > 1:
            return None  # what a part holds is its classes, even one
        if len(inner.files) * _COVERS > len(inner.paths()) or not below:
            return inner if find_annotations([*way, inner], sole=False) else None
        sorted_inside = len(below) > 1 or part_named(inner.name) or below[0].named(*NORMAL)
        return inner if sorted_inside or self._wrapped([*way, inner]) else None

    def _one_part(self, way: list[Tree]) -> Layout:
        tree, parts = way[-1], way[-1].parts()
        split = [each for some in parts.values() for each in some]
        others = [each.name for each in tree.full() if each not in split]
        bare = not any(each.full() for each in split) and not self._labelled([*way, split[0]])
        if (others and bare) or 2 * len(tree.files) > len(tree.paths()):
            raise OpensetError(
                f"{tree.path} holds {listed(each.name for each in split)} beside "
                f"{listed(others) or f'loose {self.noun}s'}, so its classes are unclear; "
                "give one of its folders, or name the class folders with --classes"
            )
        layouts = (self.read([*way, each]) for each in self._wanted(tree))
        if (first := next(layouts)).labelled or self.part == "train":
            return first
        if second := next((each for each in layouts if each.labelled), None):
            return second
        if "train" in parts and self._labelled([*way, parts["train"][0]]):
            raise OpensetError(
                f"the {self.noun}s in {first.way[-1].path} have no classes to measure against; "
                "put them in class folders, or use predict"
            )
        return first

    def _labelled(self, way: list[Tree]) -> bool:
        classed = any(not each.named(*IMAGES) for each in way[-1].full())
        return classed or bool(find_annotations(way, sole=False))

    def _wanted(self, tree: Tree) -> Iterator[Tree]:
        """Give the parts of a split folder that serve the request, the best first."""
        parts = tree.parts()
        if self.part == "train" and "train" not in parts:
            raise OpensetError(f"{tree.path} has no folder 'train'; give the folder to learn from")
        for some in filter(
            None, map(parts.get, ["train"] if self.part == "train" else ["test", "val"])
        ):
            if len(some) > 1:
                names = " and ".join(each.name for each in some)
                raise OpensetError(f"{tree.path} holds both {names}; give one of them")
            yield some[0]

    def _annotated(self, way: list[Tree]) -> Layout:
        """Prefer annotations to subfolders, but not boxes to class folders that lie beside them."""
        tree = way[-1]
        if len(tree.full()) < 2 or any(each.named(*IMAGES) for each in way[1:]):
            found = find_annotations(way, sole=len(tree.full()) < 2 and not self.pooled)
            return self._by_annotations(way, found) if found else self._by_folders(way)
        try:
            found = find_annotations(way, sole=False)
        except OpensetError as error:
            layout = self._by_folders(way)
            layout.notes.append(f"took the subfolders as classes, and {error}")
            return layout
        if not found or _agree(tree, found):
            return self._by_folders(way)
        if PurePath(found.source).stem.lower() == "metadata":
            return self._by_annotations(way, found)
        layout = self._by_folders(way)
        if not self.pooled:
            layout.notes.append(f"took the subfolders as classes, though {found.source} has others")
        return layout

    def _by_annotations(self, way: list[Tree], found: Annotations) -> Layout:
        paths = way[-1].paths()
        labels = {p: min(s) for p, s in found.shown.items() if len({*map(name_key, s)}) == 1}
        if self.pooled:
            return Layout(way, dict.fromkeys(paths, _own_name(way)) | labels, groups=found.groups)
        layout = Layout(way, labels, f", labelled by {found.source}", groups=found.groups)
        if unclear := [path for path in paths if path not in labels]:
            cause = f"{found.source} gives no class or several"
            if len(unclear) >= len(labels):
                whole = ",".join(each.name for each in way[-1].full()) or _own_name(way)
                raise OpensetError(
                    f"{cause} to {len(unclear):,} of {counted(len(paths), self.noun)}, such as "
                    f"{unclear[0]}; give a list of 'path' and 'label', crop the objects into "
                    f"class folders, or ignore the annotations with --classes {whole}"
                )
            count = counted(len(unclear), self.noun)
            layout.notes.append(f"left out {count} to which {cause}: {listed(unclear, 3)}")
        return layout

    def _by_folders(self, way: list[Tree]) -> Layout:
        tree, full = way[-1], way[-1].full()
        layout = Layout(way, {}, labelled=bool(full))
        for each in full:
            if not self.only or name_key(each.name) in self.only or not self._names_all(full):
                self._take_class(each, each.name, layout)
        if self.pooled or not full:
            layout.labels |= dict.fromkeys(tree.files, _own_name(way))
        elif 2 * len(tree.files) > len(tree.paths()):
            raise OpensetError(
                f"{tree.path} holds {counted(len(tree.files), f'loose {self.noun}')} beside class "
                f"folders ({listed(tree.folders)}), so its classes are unclear; "
                "move them into a class folder"
            )
        elif not self.only:
            if loose := tree.files:
                count = counted(len(loose), self.noun)
                layout.notes.append(f"left out {count} in no class folder: {listed(loose, 3)}")
            if empty := sorted(tree.folders.keys() - {each.name for each in full}):
                layout.notes.append(f"left out class folders with no {self.noun}s: {listed(empty)}")
        return layout

    def _names_all(self, folders: list[Tree]) -> bool:
        return self.only <= {name_key(each.name) for each in folders}

    def _take_class(self, tree: Tree, name: str, layout: Layout) -> None:
        """Take a class folder whole, or the wanted part where it is split, as MVTec AD's are."""
        if not (parts := tree.parts()):
            layout.labels |= dict.fromkeys(tree.files, name)
            for inner in tree.full():
                self._take_class(inner, name, layout)
            return
        taught = {each.name for train in parts.get("train", []) for each in train.full()}
        if len(taught) > 1 and not (self.pooled or self.only):
            raise OpensetError(
                f"{layout.way[-1].path} holds several sets, each with its own classes; "
                f"give one of them, such as {tree.path}, or make each a class with --classes"
            )
        part = next(self._wanted(tree))
        layout.basis = f" with only each folder's {part.name} part"
        layout.labels |= dict.fromkeys(part.files, name)
        for inner in part.full():
            alike = inner.name in taught or inner.named(*NORMAL, *IMAGES)
            layout.labels |= dict.fromkeys(inner.paths(), name if alike else f"{name}/{inner.name}")


def _own_name(way: list[Tree]) -> str:
    """Name a class of bare files after the set, so that its train and test parts agree."""
    names = (t.name for t in reversed(way[1:]) if not (part_named(t.name) or t.named(*IMAGES)))
    return next(names, way[0].name)


def _agree(tree: Tree, found: Annotations) -> bool:
    """Tell whether the subfolders and the annotations sort the samples alike."""
    pairs = {
        (name_key(each.name), name_key(label))
        for each in tree.full()
        for path in each.paths()
        for label in found.shown.get(path, ())
    }
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
