"""The images that want labels, and the other files around them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from openset.base.file_kinds import Kind, kind_of
from openset.samples.files import suffix_of
from openset.samples.paths import name_of, steps_to
from openset.samples.table import name_key
from openset.samples.tree import ANNOTATION_FOLDER_NAMES, IMAGE_FOLDER_NAMES, Tree, part_named

IMAGE_FOLDERS = (*IMAGE_FOLDER_NAMES, "data")

# Folders that only keep the images apart from their annotations.
_CONTAINERS = (*IMAGE_FOLDERS, *ANNOTATION_FOLDER_NAMES, "xml", "xmls")
_LABELS = re.compile(r"label|(?<![a-z])(anno|coco|instances|gt(?![a-z]))|annotation|ground.?truth")


class Surroundings:
    """``way`` leads from ``DATA`` to the folder that holds the images."""

    def __init__(self, trail: Sequence[Tree]) -> None:
        self.trail = trail
        self.images = trail[-1].paths()
        self.part = next(filter(None, (part_named(tree.name) for tree in reversed(trail))), None)

    def place_of(self, path: str) -> str:
        """Spell a path from ``DATA`` on, with slashes, the same on every system."""
        return name_key("/".join(steps_to(path, self.trail[0].path)))

    def nearby(self, *suffixes: str) -> list[str]:
        """List the files on the way and in its annotation folders that may speak of many images."""
        inner = [each for tree in self.trail for each in tree.folders.values()]
        trees = [*reversed(self.trail), *(each for each in inner if each.named(*ANNOTATION_FOLDER_NAMES))]
        files = (file for tree in trees for file in tree.others if suffix_of(file) in suffixes)
        return [file for file in files if not self.owner_of(file) and self._of_this_part(file)]

    def everything(self) -> list[str]:
        """List the files at any depth that may be about these images, and not about others."""
        trees = list(self.trail[-1].walk())
        for tree in self.trail[:-1]:
            trees.append(tree)
            for inner in tree.folders.values():
                if not inner.paths():
                    trees += inner.walk()
        return [file for tree in trees for file in tree.others if self._of_this_part(file)]

    def owner_of(self, file: str) -> str | None:
        """Find the image that a file is named after, as ``1.xml`` and ``1.jpg.json`` are."""
        name = folded(name_of(file))
        while name := name.rpartition(".")[0]:
            if image := self.by_name.get(name):
                return image
        return None

    @cached_property
    def by_name(self) -> dict[str, str]:
        """It holds an image for each file name in small letters, with its suffix and without."""
        names = {folded(name_of(image)): image for image in self.images}
        return {posixpath.splitext(name)[0]: image for name, image in names.items()} | names

    def paired(self, suffix: str) -> dict[str, str]:
        """Find each image's own file: in a folder such as ``labels``, or else beside it."""
        files = sorted(self._files(suffix), key=self.lies_apart)
        by_place = {self._bare_place(file): file for file in files}
        if not by_place:
            return {}
        pairs = ((image, by_place.get(self._bare_place(image))) for image in self.images)
        return {image: file for image, file in pairs if file}

    def paired_by_name(self, suffix: str) -> dict[str, str]:
        """Find each image's own file anywhere in the set, where no other has the same name."""
        if not (files := _by_stem(filter(self._of_this_part, self._files(suffix)))):
            return {}
        images = _by_stem(self.trail[0].paths())
        stems = {image: stem_of(image) for image in self.images}
        return {
            image: files[stem][0]
            for image, stem in stems.items()
            if len(images[stem]) == 1 and len(files.get(stem, ())) == 1
        }

    def lies_apart(self, file: str) -> bool:
        """Tell whether a file lies in a folder that is meant for annotations."""
        return any(step in ANNOTATION_FOLDER_NAMES for step in self.place_of(file).lower().split("/")[:-1])

    def is_of_other_part(self, name: str) -> bool:
        """Tell whether a path that an annotation gives leads through another part's folder."""
        folders = re.split(r"[/\\]", name)[:-1]
        part = next(filter(None, map(part_named, reversed(folders))), None)
        return bool(self.part and part and part != self.part)

    def _files(self, suffix: str) -> list[str]:
        return [f for tree in self.trail[0].walk() for f in tree.others if suffix_of(f) == suffix]

    def _bare_place(self, path: str) -> tuple[str, ...]:
        *folders, name = self.place_of(path).split("/")
        telling = (folder for folder in folders if folder.lower() not in _CONTAINERS)
        return *telling, posixpath.splitext(name)[0]

    def _of_this_part(self, file: str) -> bool:
        """Tell this part's files from another part's, whose images may have the same names."""
        if not self.part:
            return True
        parts = {part_named(folder) for folder in self.place_of(file).split("/")[:-1]}
        parts -= {part_named(tree.name) for tree in self.trail}
        if not self.owner_of(file):
            parts |= parts_in_name(file)
        return parts <= {None, self.part}


def folded(name: str) -> str:
    """Make the names alike that Windows and macOS take for one."""
    return name_key(name).casefold()


def stem_of(file: str) -> str:
    return folded(posixpath.splitext(name_of(file))[0])


def parts_in_name(file: str) -> set[str]:
    """Find the parts that a name such as ``instances_val2017.json`` speaks of."""
    return set(filter(None, map(part_named, re.split(r"[^a-z]+", stem_of(file)))))


def is_named_as_labels(file: str) -> bool:
    return bool(_LABELS.search(stem_of(file)))


def is_own_output(file: str) -> bool:
    """Tell whether openset wrote the file. Its verdicts and regions are nobody's labels."""
    return kind_of(Path(file)) not in (None, Kind.OTHER)


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[stem_of(path)].append(path)
    return found
