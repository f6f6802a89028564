"""Finding the classes in a folder, however people have laid it out.

The samples may lie inside wrapper folders, which only hold one other folder. They may be split into
parts such as 'train' and 'test', lie beside masks, or be labelled by annotation files.

The search starts at ``DATA``, the folder that the user gave. It goes down through any wrappers and
the wanted part of a split to one folder. The list of the folders from ``DATA`` to that one is
called the trail. The last folder's annotations, or else its subfolders, give the classes. Notes
then tell the user what was taken and what was left out.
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
from openset.samples.faults import classes_option, faulty_among, faulty_note
from openset.samples.packed import Part
from openset.samples.parts import PARTS_FOR, part_to_take
from openset.samples.paths import steps_to
from openset.samples.table import NO_LABEL, Label, name_key
from openset.samples.tree import (
    ANNOTATION_FOLDER_NAMES,
    FAULTLESS_NAMES,
    IMAGE_FOLDER_NAMES,
    RARER_PARTS,
    Tree,
    part_named,
)

# A folder is no wrapper around class folders if more than one in this many of its samples lies
# loose in it.
_SAMPLES_PER_LOOSE_FILE = 10


class Request(NamedTuple):
    """The arguments of ``find_classes`` that decide how a folder's layout is read.

    Attributes
    ----------
    part : {"train", "test"}
        Which part to take of a data set that comes split.
    only : sequence of str
        The classes that the user asked for. If it is empty, all are wanted.
    known : sequence of Label
        A model's classes. A folder with such a name is that class, and no wrapper.
    pooled : bool
        Whether the labels only record where each sample lay, so that none is left out for lacking a
        clear class.
    keep_faulty : bool, default=False
        Whether the training part keeps a class such as 'bad' beside 'good'.
    """

    part: Part
    only: Sequence[str]
    known: Sequence[Label]
    pooled: bool
    keep_faulty: bool = False


@dataclass
class Layout:
    """The class of each sample in a folder, and how it was found.

    Attributes
    ----------
    trail : list of Tree
        The folders from ``DATA`` down to the one whose samples were taken.
    labels : dict of str to str
        The class of each sample that was taken, by its path.
    basis : str
        A phrase for the user, such as ", labelled by labels.csv". It is empty if plain subfolders
        gave the classes.
    has_labels : bool
        False if there were only loose files, which were made one class.
    groups : dict of str to str
        The group that the annotations give a sample, by its path.
    faulty : set of str
        Classes that are faulty because of where they were found, such as 'bolt/bad' beside
        'bolt/good'.
    notes : list of str
        Warnings for the user about what was taken and what was left out.
    """

    trail: list[Tree]
    labels: dict[str, str]
    basis: str = ""
    has_labels: bool = True
    groups: dict[str, str] = field(default_factory=dict)
    faulty: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def read_layout(root: Tree, request: Request, noun: str) -> Layout:
    """Work out which samples of a folder to take, and the class of each.

    Parameters
    ----------
    root : Tree
        The scanned folder. Any folders of masks are removed from it in place.
    request : Request
        Which part and which classes are wanted.
    noun : str
        What one sample is called in messages, such as "image".

    Returns
    -------
    Layout
        The labels, and the notes that the caller should show as warnings.

    Raises
    ------
    OpensetError
        If the classes are unclear, the wanted part is missing, or the only labels cannot be read.
    """
    masks = root.drop_masks(keep=set(map(name_key, request.only)))
    layout = _LayoutReader(request, noun).read([root])
    if request.part == "train" and not request.keep_faulty:
        _leave_out_faulty(layout, request, noun)
    if note := _note_of_what_was_taken(layout, masks, pooled=request.pooled):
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
    count = len(layout.labels) - len(kept)
    if count:
        layout.labels = kept
        layout.notes.append(faulty_note(counted(count, f"faulty {noun}"), faulty, classes))


def _note_of_what_was_taken(layout: Layout, masks: list[Tree], *, pooled: bool) -> str | None:
    """Say which folder was taken and what was left out, or return None if that is obvious."""
    trail = layout.trail

    def below_data(path: str) -> str:
        return "/".join(steps_to(path, trail[0].path))

    passed_over = []
    for outer, inner in pairwise(trail):
        siblings = [folder.path for folder in outer.sample_folders() if folder is not inner]
        passed_over += [below_data(path) for path in (*siblings, *outer.files)]
    left_out = [listed(passed_over, 5)] if passed_over else []
    if masks:
        left_out.append(f"the masks in {listed((below_data(folder.path) for folder in masks), 2)}")
    if not (left_out or layout.basis or (len(trail) > 1 and not pooled)):
        return None
    note = f"took {trail[-1].path}{layout.basis}"
    if not pooled:
        classes = sorted(set(map(name_key, layout.labels.values())))
        note += f" (classes: {listed(classes, 5)})"
    if left_out:
        note += f", and left out {' and '.join(left_out)}"
    elif not layout.basis:
        note += f"; if {trail[1].name} is itself one class, give --classes {trail[1].name}"
    return note


class _LayoutReader:
    """The search for the classes. Its methods look at the last folder of the given trail."""

    def __init__(self, request: Request, noun: str) -> None:
        self.part = request.part
        self.pooled = request.pooled
        self.noun = noun
        self.only = set(map(name_key, request.only))
        self.known = set(map(name_key, request.known))
        self._annotations_by_folder: dict[str, Annotations | OpensetError | None] = {}

    def read(self, trail: list[Tree]) -> Layout:
        """Go further down if the folder is split or is a wrapper, or else label its samples."""
        tree = trail[-1]
        names = {name_key(folder.name) for folder in tree.sample_folders()} or {
            name_key(_single_class_name(trail))
        }
        # Folders that the user has named as classes are classes, whatever the layout.
        if self.only and self.only <= names:
            return self._by_folders(trail)
        if tree.parts():
            return self._read_wanted_part(trail)
        if inner := self._wrapped_folder(trail):
            return self.read([*trail, inner])
        if not self.pooled:
            _check_no_unrecognised_split(tree)
        return self._read_classes(trail)

    def _annotations(self, trail: list[Tree]) -> Annotations | OpensetError | None:
        """Read a folder's annotations once. An error is returned, since it may not matter."""
        folder = trail[-1].path
        if folder not in self._annotations_by_folder:
            try:
                self._annotations_by_folder[folder] = find_annotations(trail)
            except OpensetError as error:
                self._annotations_by_folder[folder] = error
        return self._annotations_by_folder[folder]

    def _wrapped_folder(self, trail: list[Tree]) -> Tree | None:
        """Find the subfolder that holds the whole data set, unless it is itself a class."""
        tree = trail[-1]
        subfolders = tree.sample_folders()
        images = [folder for folder in subfolders if folder.named(*IMAGE_FOLDER_NAMES)]
        neighbours = tree.folders.values()
        if images and any(folder.named(*ANNOTATION_FOLDER_NAMES) for folder in neighbours):
            return images[0]
        if len(subfolders) != 1:
            return None
        inner = subfolders[0]
        # Going down leaves out this folder's loose files, and a pooled search must keep them.
        most_loose = 0 if self.pooled else len(inner.paths())
        if len(tree.files) > most_loose:
            return None
        below = inner.sample_folders()
        # A split folder is no class. Nor is one such as 'images', unless it lies directly in
        # ``DATA`` and has no subfolders.
        if inner.parts() or (images and (below or len(trail) > 1)):
            return inner
        if inner.named(*FAULTLESS_NAMES) or name_key(inner.name) in self.known:
            return None
        if part_named(tree.name) and not part_named(inner.name) and len(trail) > 1:
            return None  # the folders in a part are its classes, even if there is only one
        if len(inner.files) * _SAMPLES_PER_LOOSE_FILE > len(inner.paths()) or not below:
            # It holds samples as a class does, so it is a wrapper only if they are annotated.
            return inner if self._annotations([*trail, inner]) else None
        holds_classes = len(below) > 1 or part_named(inner.name) or below[0].named(*FAULTLESS_NAMES)
        return inner if holds_classes or self._wrapped_folder([*trail, inner]) else None

    def _read_wanted_part(self, trail: list[Tree]) -> Layout:
        """Go on into one part of a split folder. For testing, prefer a part that has labels."""
        tree = trail[-1]
        parts = tree.parts()
        split = [folder for folders in parts.values() for folder in folders]
        others = [folder.name for folder in tree.sample_folders() if folder not in split]
        has_subfolders = any(folder.sample_folders() for folder in split)
        has_classes = has_subfolders or self._has_labels([*trail, split[0]])
        # Beside other folders, a 'train' and a 'test' with no classes in them may be classes.
        if (others and not has_classes) or _is_mostly_loose(tree):
            raise OpensetError(
                f"{tree.path} holds {listed(folder.name for folder in split)} beside "
                f"{listed(others) or f'loose {self.noun}s'}, so its classes are unclear; "
                "give one of its folders, or name the class folders with --classes"
            )
        layouts = (self.read([*trail, folder]) for folder in self._wanted_parts(tree))
        first = next(layouts)
        if first.has_labels or self.part == "train":
            return first
        for layout in layouts:
            if layout.has_labels:
                return layout
        if "train" in parts and self._has_labels([*trail, parts["train"][0]]):
            raise OpensetError(
                f"the {self.noun}s in {first.trail[-1].path} have no classes to measure against; "
                "put them in class folders, or use predict"
            )
        return first

    def _has_labels(self, trail: list[Tree]) -> bool:
        """Tell whether a folder has class folders or annotations, even unreadable ones."""
        has_class_folders = any(
            not folder.named(*IMAGE_FOLDER_NAMES) for folder in trail[-1].sample_folders()
        )
        return has_class_folders or bool(self._annotations(trail))

    def _wanted_parts(self, tree: Tree) -> Iterator[Tree]:
        """Yield the parts of a split folder that suit the request, the best first."""
        parts = tree.parts()
        if self.part == "train" and "train" not in parts:
            raise OpensetError(f"{tree.path} has no folder 'train'; give the folder to learn from")
        for part in PARTS_FOR[self.part]:
            folders = parts.get(part, [])
            rarer = [folder for folder in folders if folder.name.lower().startswith(RARER_PARTS)]
            usual = [folder for folder in folders if folder not in rarer]
            for candidates in (usual, rarer):
                if len(candidates) > 1:
                    names = " and ".join(folder.name for folder in candidates)
                    raise OpensetError(f"{tree.path} holds both {names}; give one of them")
                yield from candidates

    def _read_classes(self, trail: list[Tree]) -> Layout:
        """Choose between annotations and subfolders as the source of the classes.

        Annotations are used where there are no class folders. Class folders usually win otherwise,
        since the annotations beside them may only mark boxes in the pictures.
        """
        tree = trail[-1]
        folders = [folder.name for folder in tree.sample_folders()]
        if faulty_among(folders):  # annotations would only say which fault each one has
            return self._by_folders(trail)
        found = self._annotations(trail)
        # A single subfolder may be anything, so it counts as a class only with a name like 'good'.
        no_class_folders = len(folders) < 2 and not any(
            folder.named(*FAULTLESS_NAMES) for folder in tree.sample_folders()
        )
        # The subfolders of a folder such as 'images' may be mere batches, and no classes.
        in_image_folder = any(folder.named(*IMAGE_FOLDER_NAMES) for folder in trail[1:])
        if isinstance(found, Annotations):
            if no_class_folders or (in_image_folder and not _named_as_classes(folders, found)):
                return self._by_annotations(trail, found)
            return self._beside_class_folders(trail, found)
        # From here on, ``found`` is None or an error. Before all the samples become one class, make
        # sure that no labels are being ignored.
        if no_class_folders and not self.pooled and not self._is_known_class(trail):
            try:
                if found:
                    raise found
                check_nothing_unread(trail)
            except OpensetError as error:
                raise OpensetError(f"{error}; {_how_to_ignore(trail)}") from error
        layout = self._by_folders(trail)
        if found:
            layout.notes.append(f"used only the folders as classes, because {found}")
        return layout

    def _is_known_class(self, trail: list[Tree]) -> bool:
        """Tell whether the one class that a folder would give is already one of the model's."""
        names = [folder.name for folder in trail[-1].sample_folders()] or [
            _single_class_name(trail)
        ]
        return name_key(names[0]) in self.known

    def _beside_class_folders(self, trail: list[Tree], found: Annotations) -> Layout:
        """Use the class folders, unless a table named 'metadata' contradicts them."""
        if _folders_match_annotations(trail[-1], found):
            return self._by_folders(trail)
        if stem_of(found.sources[0]) == METADATA:
            return self._by_annotations(trail, found)
        layout = self._by_folders(trail)
        if not self.pooled:
            source = listed(found.sources, 3)
            layout.notes.append(
                f"took the subfolders as classes, though {source} gives different classes"
            )
        return layout

    def _by_annotations(self, trail: list[Tree], found: Annotations) -> Layout:
        """Label each image that shows one class, or nothing. Leave out the others."""
        layout = Layout(trail, {}, groups=found.groups)
        paths = self._paths_of_wanted_part(trail[-1].paths(), found, layout)
        for path in paths:
            if (
                path in found.classes_by_image
                and len(set(map(name_key, found.classes_by_image[path]))) < 2
            ):
                layout.labels[path] = min(found.classes_by_image[path], default=BACKGROUND)
        unmarked = [path for path in layout.labels if not found.classes_by_image[path]]
        if unmarked:  # beside these, a class of marks with a name such as 'defect' is faulty
            layout.faulty = faulty_among([*FAULTLESS_NAMES, *layout.labels.values()])
        if self.pooled:
            default_label = NO_LABEL if layout.labels else _single_class_name(trail)
            layout.labels = dict.fromkeys(paths, default_label) | layout.labels
            return layout
        source = listed(found.sources, 3)
        layout.basis = f", labelled by {source}"
        if unclear := [path for path in paths if path not in layout.labels]:
            cause = f"{source} gives no class or several"
            if len(unclear) >= len(layout.labels):
                raise OpensetError(
                    f"{cause} to {len(unclear):,} of {counted(len(paths), self.noun)}, such as "
                    f"{unclear[0]}; give a list of 'path' and 'label', or crop the objects into "
                    f"class folders; {_how_to_ignore(trail)}"
                )
            count = counted(len(unclear), self.noun)
            layout.notes.append(f"left out {count} to which {cause}: {listed(unclear, 3)}")
        if unmarked and not self.only:
            note = f"took {counted(len(unmarked), self.noun)} with nothing marked as '{BACKGROUND}'"
            if self.part == "train" and not layout.faulty:
                note += f"; if the marks are faults, learn only these with --classes {BACKGROUND}"
            layout.notes.append(note)
        return layout

    def _paths_of_wanted_part(
        self, paths: list[str], found: Annotations, layout: Layout
    ) -> list[str]:
        """Keep only the wanted part, if the annotations say which part each sample is in."""
        wanted = part_to_take(set(found.parts.values()), self.part)
        if wanted is None:
            return paths
        kept = [path for path in paths if found.parts.get(path, "train") == wanted]
        count = counted(len(paths) - len(kept), self.noun)
        layout.notes.append(f"took the part listed as {wanted}, and left out {count} of the others")
        return kept

    def _by_folders(self, trail: list[Tree]) -> Layout:
        """Make each subfolder a class. If there is none, the loose files are one class."""
        tree = trail[-1]
        subfolders = tree.sample_folders()
        layout = Layout(trail, {}, has_labels=bool(subfolders))
        # If a wanted class is no subfolder, it may lie inside one, as 'bolt/bad' does. All the
        # subfolders are then taken, and ``find_classes`` selects among their classes.
        for folder in subfolders:
            if (
                not self.only
                or name_key(folder.name) in self.only
                or not self._include_all_wanted(subfolders)
            ):
                self._take_class(folder, folder.name, layout)
        if self.pooled or not subfolders:
            layout.labels |= dict.fromkeys(tree.files, _single_class_name(trail))
        elif _is_mostly_loose(tree):
            raise OpensetError(
                f"{tree.path} holds {counted(len(tree.files), f'loose {self.noun}')} beside class "
                f"folders ({listed(tree.folders)}), so its classes are unclear; "
                "move them into a class folder"
            )
        elif not self.only:
            if loose := tree.files:
                count = counted(len(loose), self.noun)
                layout.notes.append(f"left out {count} in no class folder: {listed(loose, 3)}")
            if empty := sorted(tree.folders.keys() - {folder.name for folder in subfolders}):
                layout.notes.append(f"left out class folders with no {self.noun}s: {listed(empty)}")
        return layout

    def _include_all_wanted(self, folders: list[Tree]) -> bool:
        return self.only <= {name_key(folder.name) for folder in folders}

    def _take_class(self, tree: Tree, name: str, layout: Layout) -> None:
        """Label the samples of a class folder. A 'bad' beside a 'good' in it is a class apart."""
        if tree.parts():
            self._take_split_class(tree, name, layout)
            return
        layout.labels |= dict.fromkeys(tree.files, name)
        faulty = faulty_among(folder.name for folder in tree.sample_folders())
        for inner in tree.sample_folders():
            if inner.name in faulty:
                layout.faulty.add(f"{name}/{inner.name}")
                layout.labels |= dict.fromkeys(inner.paths(), f"{name}/{inner.name}")
            else:
                self._take_class(inner, name, layout)

    def _take_split_class(self, tree: Tree, name: str, layout: Layout) -> None:
        """Label the wanted part of a class folder that is itself split, as MVTec AD's are."""
        train_folders = tree.parts().get("train", [])
        trained = {folder.name for train in train_folders for folder in train.sample_folders()}
        faulty = faulty_among(trained)
        layout.faulty |= {f"{name}/{fault}" for fault in faulty}
        trained -= faulty
        if len(trained) > 1 and not (self.pooled or self.only):
            raise OpensetError(
                f"{layout.trail[-1].path} holds several sets, each with its own classes; "
                f"give one of them, such as {tree.path}, or make each a class with --classes"
            )
        part = next(self._wanted_parts(tree))
        layout.basis = f" with only each folder's {part.name} part"
        layout.labels |= dict.fromkeys(part.files, name)
        for inner in part.sample_folders():
            # Any other subfolder, such as 'crack' in the test part, is a class apart:
            # 'bottle/crack'.
            is_known = inner.name in trained or inner.named(*FAULTLESS_NAMES, *IMAGE_FOLDER_NAMES)
            label = name if is_known else f"{name}/{inner.name}"
            layout.labels |= dict.fromkeys(inner.paths(), label)


def _is_mostly_loose(tree: Tree) -> bool:
    """Tell whether more than half of a folder's samples lie in no subfolder."""
    return 2 * len(tree.files) > len(tree.paths())


def _single_class_name(trail: list[Tree]) -> str:
    """Name a class of loose files after the data set, so that its train and test parts agree."""
    for folder in reversed(trail[1:]):
        if not (part_named(folder.name) or folder.named(*IMAGE_FOLDER_NAMES)):
            return folder.name
    return trail[0].name


def _how_to_ignore(trail: list[Tree]) -> str:
    """Word the remedy for a user who does not want the annotations to be used."""
    names = [folder.name for folder in trail[-1].sample_folders()] or [_single_class_name(trail)]
    return f"to do without these labels, move them away or give --classes {classes_option(names)}"


def _check_no_unrecognised_split(tree: Tree) -> None:
    """Refuse a folder that may be split into 'train' and a test part with an unusual name.

    The sign of that is a subfolder name which 'train' shares with a folder beside it. A split with
    the usual names is recognised earlier, and never comes here.
    """
    subfolders = tree.sample_folders()
    names = [folder.name for folder in subfolders]
    for train in (folder for folder in subfolders if part_named(folder.name) == "train"):
        classes = {folder.name for folder in train.sample_folders()}
        for other in subfolders:
            if other is not train and classes & {folder.name for folder in other.sample_folders()}:
                raise OpensetError(
                    f"{train.path} and {other.name} hold folders of the same names, so the "
                    f"classes are unclear; give one of them, rename {other.name} to test, or "
                    f"make each a class with --classes {classes_option(names)}"
                )


def _named_as_classes(folders: list[str], found: Annotations) -> bool:
    """Tell whether most of the folders are named after classes in the annotations."""
    classes = {folded(name) for names in found.classes_by_image.values() for name in names}
    return 2 * sum(folded(name) in classes for name in folders) > len(folders)


def _folders_match_annotations(tree: Tree, found: Annotations) -> bool:
    """Tell whether the subfolders and the annotated classes correspond one to one."""
    pairs = {
        (name_key(folder.name), name_key(label))
        for folder in tree.sample_folders()
        for path in folder.paths()
        for label in found.classes_by_image.get(path, ())
    }
    folders = {folder for folder, _ in pairs}
    labels = {label for _, label in pairs}
    return len(pairs) == len(folders) == len(labels)
