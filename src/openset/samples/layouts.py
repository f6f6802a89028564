"""Finding the classes in a folder as people have it: wrapped, split, with masks, or annotated.

The way leads down from DATA, through wrappers and the wanted part of a split, to one folder. Its
annotations, or else its subfolders, give the classes. What was taken and left is then said.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from openset.base.errors import OpensetError, counted, listed
from openset.samples.annotations.finding import find_annotations
from openset.samples.annotations.found import BACKGROUND, Annotations
from openset.samples.annotations.surroundings import folded, stem_of
from openset.samples.annotations.tables import METADATA
from openset.samples.annotations.unread import check_nothing_unread
from openset.samples.faults import as_option, faulty_among, faulty_note
from openset.samples.packed import Part
from openset.samples.parts import SERVING, part_to_take
from openset.samples.paths import steps_to
from openset.samples.table import Label, name_key
from openset.samples.tree import ANNOTATIONS, IMAGES, NORMAL, RARER_PARTS, Tree, part_named

_COVERS = 10  # a wrapper has at least this many samples in subfolders for each loose one


class Request(NamedTuple):
    """This holds the arguments of ``find_classes`` that bear on a layout."""

    part: Part
    only: Sequence[str]
    known: Sequence[Label]
    pooled: bool
    keep_faulty: bool = False


@dataclass
class Layout:
    """This is each sample's class, and how it was found."""

    way: list[Tree]
    labels: dict[str, str]
    basis: str = ""  # what gave the classes, unless it was plain subfolders
    labelled: bool = True  # False where bare files were made one class
    groups: dict[str, str] = field(default_factory=dict)
    faulty: set[str] = field(default_factory=set)  # classes such as 'bad' beside 'good'
    notes: list[str] = field(default_factory=list)


def read_layout(root: Tree, request: Request, noun: str) -> Layout:
    masks = root.drop_masks(keep=set(map(name_key, request.only)))
    layout = _Reader(request, noun).read([root])
    if request.part == "train" and not request.keep_faulty:
        _leave_out_faulty(layout, request, noun)
    if note := _what_was_taken(layout, masks, request.pooled):
        layout.notes.insert(0, note)
    return layout


def _leave_out_faulty(layout: Layout, request: Request, noun: str) -> None:
    """Keep faulty samples from being learned, unless their class is asked for or known already."""
    classes = set(layout.labels.values())
    wanted = set(map(name_key, (*request.only, *request.known)))
    faulty = {
        name for name in layout.faulty | faulty_among(classes) if name_key(name) not in wanted
    }
    kept = {path: label for path, label in layout.labels.items() if label not in faulty}
    if count := len(layout.labels) - len(kept):
        layout.labels = kept
        layout.notes.append(faulty_note(counted(count, f"faulty {noun}"), faulty, classes))


def _what_was_taken(layout: Layout, masks: list[Tree], pooled: bool) -> str | None:
    way = layout.way

    def below_data(path: str) -> str:
        return "/".join(steps_to(path, way[0].path))

    passed = [
        below_data(path)
        for outer, inner in pairwise(way)
        for path in (*(each.path for each in outer.full() if each is not inner), *outer.files)
    ]
    left = [listed(passed, 5)] if passed else []
    if masks:
        left.append(f"the masks in {listed((below_data(each.path) for each in masks), 2)}")
    if not (left or layout.basis or (len(way) > 1 and not pooled)):
        return None
    note = f"took {way[-1].path}{layout.basis}"
    if not pooled:
        note += f" (classes: {listed(sorted(set(map(name_key, layout.labels.values()))), 5)})"
    if left:
        note += f", and left out {' and '.join(left)}"
    elif not layout.basis:
        note += f"; if {way[1].name} is itself one class, give --classes {way[1].name}"
    return note


class _Reader:
    def __init__(self, request: Request, noun: str) -> None:
        self.part = request.part
        self.pooled = request.pooled
        self.noun = noun
        self.only = set(map(name_key, request.only))
        self.known = set(map(name_key, request.known))
        self._read: dict[str, Annotations | OpensetError | None] = {}

    def read(self, way: list[Tree]) -> Layout:
        tree = way[-1]
        names = {name_key(each.name) for each in tree.full()} or {name_key(_own_name(way))}
        if self.only and self.only <= names:
            return self._by_folders(way)
        if tree.parts():
            return self._one_part(way)
        if inner := self._wrapped(way):
            return self.read([*way, inner])
        if not self.pooled:
            _check_no_unnamed_part(tree)
        return self._annotated(way)

    def _annotations(self, way: list[Tree]) -> Annotations | OpensetError | None:
        """Read a folder's annotations once. A refusal is kept until it is clear that it matters."""
        if (folder := way[-1].path) not in self._read:
            try:
                self._read[folder] = find_annotations(way)
            except OpensetError as error:
                self._read[folder] = error
        return self._read[folder]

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
            return inner if self._annotations([*way, inner]) else None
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
        return classed or bool(self._annotations(way))

    def _wanted(self, tree: Tree) -> Iterator[Tree]:
        """Give the parts of a split folder that serve the request, the best first."""
        parts = tree.parts()
        if self.part == "train" and "train" not in parts:
            raise OpensetError(f"{tree.path} has no folder 'train'; give the folder to learn from")
        for part in SERVING[self.part]:
            folders = parts.get(part, [])
            rarer = [each for each in folders if each.name.lower().startswith(RARER_PARTS)]
            usual = [each for each in folders if each not in rarer]
            for some in (usual, rarer):
                if len(some) > 1:
                    names = " and ".join(each.name for each in some)
                    raise OpensetError(f"{tree.path} holds both {names}; give one of them")
                yield from some

    def _annotated(self, way: list[Tree]) -> Layout:
        """Prefer annotations to subfolders, but not boxes to class folders that lie beside them."""
        tree = way[-1]
        folders = [each.name for each in tree.full()]
        if faulty_among(folders):  # annotations would only say which fault each one has
            return self._by_folders(way)
        found = self._annotations(way)
        # No class folders label the samples. A single folder may be anything, unless it is 'good'.
        sole = len(folders) < 2 and not any(each.named(*NORMAL) for each in tree.full())
        batches = any(each.named(*IMAGES) for each in way[1:])  # its subfolders may be no classes
        if isinstance(found, Annotations):
            if sole or (batches and not _named_as_classes(folders, found)):
                return self._by_annotations(way, found)
            return self._beside_class_folders(way, found)
        if sole and not self.pooled and not self._is_known_class(way):
            try:
                if found:
                    raise found
                check_nothing_unread(way)
            except OpensetError as error:
                raise OpensetError(f"{error}; {_how_to_ignore(way)}") from error
        layout = self._by_folders(way)
        if found:
            layout.notes.append(f"went by the folders alone, and {found}")
        return layout

    def _is_known_class(self, way: list[Tree]) -> bool:
        names = [each.name for each in way[-1].full()] or [_own_name(way)]
        return name_key(names[0]) in self.known

    def _beside_class_folders(self, way: list[Tree], found: Annotations) -> Layout:
        if _agree(way[-1], found):
            return self._by_folders(way)
        if stem_of(found.sources[0]) == METADATA:
            return self._by_annotations(way, found)
        layout = self._by_folders(way)
        if not self.pooled:
            source = listed(found.sources, 3)
            layout.notes.append(f"took the subfolders as classes, though {source} has others")
        return layout

    def _by_annotations(self, way: list[Tree], found: Annotations) -> Layout:
        layout = Layout(way, {}, groups=found.groups)
        paths = self._of_wanted_part(way[-1].paths(), found, layout)
        for path in paths:
            if path in found.shown and len(set(map(name_key, found.shown[path]))) < 2:
                layout.labels[path] = min(found.shown[path], default=BACKGROUND)
        unmarked = [path for path in layout.labels if not found.shown[path]]
        if unmarked:  # they are the sound ones, where the marks are called faults
            layout.faulty = faulty_among([*NORMAL, *layout.labels.values()])
        if self.pooled:
            layout.labels = dict.fromkeys(paths, _own_name(way)) | layout.labels
            return layout
        source = listed(found.sources, 3)
        layout.basis = f", labelled by {source}"
        if unclear := [path for path in paths if path not in layout.labels]:
            cause = f"{source} gives no class or several"
            if len(unclear) >= len(layout.labels):
                raise OpensetError(
                    f"{cause} to {len(unclear):,} of {counted(len(paths), self.noun)}, such as "
                    f"{unclear[0]}; give a list of 'path' and 'label', or crop the objects into "
                    f"class folders; {_how_to_ignore(way)}"
                )
            count = counted(len(unclear), self.noun)
            layout.notes.append(f"left out {count} to which {cause}: {listed(unclear, 3)}")
        if unmarked and not self.only:
            note = f"took {counted(len(unmarked), self.noun)} with nothing marked as '{BACKGROUND}'"
            if self.part == "train" and not layout.faulty:
                note += f"; if the marks are faults, learn only these with --classes {BACKGROUND}"
            layout.notes.append(note)
        return layout

    def _of_wanted_part(self, paths: list[str], found: Annotations, layout: Layout) -> list[str]:
        """Leave out the other parts, where the annotations split the samples of one folder."""
        if (wanted := part_to_take(set(found.parts.values()), self.part)) is None:
            return paths
        kept = [path for path in paths if found.parts.get(path, "train") == wanted]
        count = counted(len(paths) - len(kept), self.noun)
        layout.notes.append(f"took the part listed as {wanted}, and left out {count} of the others")
        return kept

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
            faulty = faulty_among(each.name for each in tree.full())
            for inner in tree.full():
                if inner.name in faulty:
                    layout.faulty.add(f"{name}/{inner.name}")
                    layout.labels |= dict.fromkeys(inner.paths(), f"{name}/{inner.name}")
                else:
                    self._take_class(inner, name, layout)
            return
        taught = {each.name for train in parts.get("train", []) for each in train.full()}
        faulty = faulty_among(taught)
        layout.faulty |= {f"{name}/{each}" for each in faulty}
        taught -= faulty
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


def _how_to_ignore(way: list[Tree]) -> str:
    names = [each.name for each in way[-1].full()] or [_own_name(way)]
    return f"to do without these labels, move them away or give --classes {as_option(names)}"


def _check_no_unnamed_part(tree: Tree) -> None:
    """Refuse a 'train' beside a folder with the same classes, which may be a part by any name."""
    full = tree.full()
    for train in (each for each in full if part_named(each.name) == "train"):
        classes = {each.name for each in train.full()}
        for other in full:
            if other is not train and classes & {each.name for each in other.full()}:
                raise OpensetError(
                    f"{train.path} and {other.name} hold folders of the same names, so the "
                    f"classes are unclear; give one of them, rename {other.name} to test, or "
                    f"make each a class with --classes {as_option([e.name for e in full])}"
                )


def _named_as_classes(folders: list[str], found: Annotations) -> bool:
    classes = {folded(name) for names in found.shown.values() for name in names}
    return 2 * sum(folded(name) in classes for name in folders) > len(folders)


def _agree(tree: Tree, found: Annotations) -> bool:
    """Tell whether the subfolders and the annotations sort the samples alike."""
    pairs = {
        (name_key(each.name), name_key(label))
        for each in tree.full()
        for path in each.paths()
        for label in found.shown.get(path, ())
    }
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
