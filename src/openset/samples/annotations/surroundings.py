"""The images that need labels, and the other files around them that may hold the labels."""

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
    """A folder of images, with ways to find the files that may annotate them.

    Parameters
    ----------
    trail : sequence of Tree
        The folders from ``DATA``, which the user gave, down to the one that holds the images.

    Attributes
    ----------
    images : list of str
        The paths of the samples at any depth in that last folder.
    part : str or None
        "train", "val" or "test", if a folder of the trail is named as that part. The innermost such
        folder counts.
    """

    def __init__(self, trail: Sequence[Tree]) -> None:
        self.trail = trail
        self.images = trail[-1].paths()
        self.part = next(filter(None, (part_named(tree.name) for tree in reversed(trail))), None)

    def relative_path(self, path: str) -> str:
        """Spell a path relative to ``DATA``, in the same way on every system.

        Parameters
        ----------
        path : str
            The path of something inside ``DATA``.

        Returns
        -------
        str
            The steps below ``DATA``, joined by slashes, and with their accents composed.
        """
        return name_key("/".join(steps_to(path, self.trail[0].path)))

    def nearby_files(self, *suffixes: str) -> list[str]:
        """List the files that may each annotate many of the images.

        Parameters
        ----------
        *suffixes : str
            The suffixes to look for, in lower case and with their dots.

        Returns
        -------
        list of str
            The files directly in a folder of the trail, the innermost first, and then those in its
            annotation folders. Files that are named after one image or another part are left out.
        """
        inner = [folder for tree in self.trail for folder in tree.folders.values()]
        trees = [
            *reversed(self.trail),
            *(folder for folder in inner if folder.named(*ANNOTATION_FOLDER_NAMES)),
        ]
        files = (file for tree in trees for file in tree.others if suffix_of(file) in suffixes)
        return [
            file for file in files if not self.image_named_by(file) and self._is_of_this_part(file)
        ]

    def related_files(self) -> list[str]:
        """List all the files, other than samples, that may be about these images.

        Returns
        -------
        list of str
            The files below the images' folder, those directly in the folders above it, and those in
            neighbouring folders that hold no samples. Other parts' files are left out.
        """
        trees = list(self.trail[-1].walk())
        for tree in self.trail[:-1]:
            trees.append(tree)
            for inner in tree.folders.values():
                if not inner.paths():
                    trees += inner.walk()
        return [file for tree in trees for file in tree.others if self._is_of_this_part(file)]

    def image_named_by(self, file: str) -> str | None:
        """Find the image that a file is named after, as ``1.xml`` and ``1.jpg.json`` are.

        Parameters
        ----------
        file : str
            The file's path, of which only the last name counts.

        Returns
        -------
        str or None
            The image's path, or None if no image has such a name.
        """
        name = folded(name_of(file))
        while name := name.rpartition(".")[0]:
            if image := self.images_by_name.get(name):
                return image
        return None

    @cached_property
    def images_by_name(self) -> dict[str, str]:
        """The path of an image for each file name in lower case, with its suffix and without."""
        names = {folded(name_of(image)): image for image in self.images}
        return {posixpath.splitext(name)[0]: image for name, image in names.items()} | names

    def files_by_image(self, suffix: str) -> dict[str, str]:
        """Find each image's own annotation file, by its path.

        The two paths must agree, apart from the suffix and folders such as ``images`` and
        ``labels``. A file in an annotation folder is preferred to one beside the image.

        Parameters
        ----------
        suffix : str
            The suffix of the annotation files, such as '.txt'.

        Returns
        -------
        dict of str to str
            The file of each image that has one, by the image's path.
        """
        # The files in annotation folders sort last, and so replace the others in ``by_key``.
        files = sorted(self._files_with(suffix), key=self.is_in_annotation_folder)
        by_key = {self._pairing_key(file): file for file in files}
        if not by_key:
            return {}
        pairs = ((image, by_key.get(self._pairing_key(image))) for image in self.images)
        return {image: file for image, file in pairs if file}

    def files_by_image_name(self, suffix: str) -> dict[str, str]:
        """Find each image's own annotation file anywhere in the data set, by its name alone.

        Parameters
        ----------
        suffix : str
            The suffix of the annotation files, such as '.xml'.

        Returns
        -------
        dict of str to str
            The file of each image that has one, by the image's path. A name that several images or
            several files share is not matched.
        """
        files = _by_stem(filter(self._is_of_this_part, self._files_with(suffix)))
        if not files:
            return {}
        images = _by_stem(self.trail[0].paths())
        stems = {image: stem_of(image) for image in self.images}
        return {
            image: files[stem][0]
            for image, stem in stems.items()
            if len(images[stem]) == 1 and len(files.get(stem, ())) == 1
        }

    def is_in_annotation_folder(self, file: str) -> bool:
        """Tell whether a file lies in a folder that is meant for annotations.

        Parameters
        ----------
        file : str
            The path of a file inside ``DATA``.

        Returns
        -------
        bool
            True if a folder between ``DATA`` and the file is named 'labels' or 'annotations'.
        """
        return any(
            step in ANNOTATION_FOLDER_NAMES
            for step in self.relative_path(file).lower().split("/")[:-1]
        )

    def is_of_other_part(self, name: str) -> bool:
        """Tell whether a path in an annotation leads into another part of the data set.

        Parameters
        ----------
        name : str
            The path as the annotation gives it.

        Returns
        -------
        bool
            True for 'val/1.jpg' if these images are the training part. It is always False if they
            are in no part.
        """
        folders = re.split(r"[/\\]", name)[:-1]
        part = next(filter(None, map(part_named, reversed(folders))), None)
        return bool(self.part and part and part != self.part)

    def _files_with(self, suffix: str) -> list[str]:
        return [
            file
            for tree in self.trail[0].walk()
            for file in tree.others
            if suffix_of(file) == suffix
        ]

    def _pairing_key(self, path: str) -> tuple[str, ...]:
        """Reduce a path to the steps that an image and its annotation file have in common."""
        *folders, name = self.relative_path(path).split("/")
        meaningful = (folder for folder in folders if folder.lower() not in _CONTAINERS)
        return *meaningful, posixpath.splitext(name)[0]

    def _is_of_this_part(self, file: str) -> bool:
        """Tell this part's files from another part's, whose images may have the same names."""
        if not self.part:
            return True
        parts = {part_named(folder) for folder in self.relative_path(file).split("/")[:-1]}
        parts -= {part_named(tree.name) for tree in self.trail}
        if not self.image_named_by(file):
            parts |= parts_in_name(file)
        return parts <= {None, self.part}


def folded(name: str) -> str:
    """Normalise a name, so that capitals and the encoding of accents make no difference.

    Parameters
    ----------
    name : str
        A name or a path.

    Returns
    -------
    str
        The text in lower case, with its accents composed.
    """
    return name_key(name).casefold()


def stem_of(file: str) -> str:
    """Find a file's name without its suffix, in a form for comparing.

    Parameters
    ----------
    file : str
        The file's path.

    Returns
    -------
    str
        The bare name, normalised by ``folded``.
    """
    return folded(posixpath.splitext(name_of(file))[0])


def parts_in_name(file: str) -> set[str]:
    """Find the parts of a data set that a file's name mentions.

    Parameters
    ----------
    file : str
        The file's path.

    Returns
    -------
    set of str
        Any of "train", "val" and "test". ``instances_val2017.json`` gives only "val".
    """
    return set(filter(None, map(part_named, re.split(r"[^a-z]+", stem_of(file)))))


def is_named_as_labels(file: str) -> bool:
    """Tell whether a file's name says that it holds labels.

    Parameters
    ----------
    file : str
        The file's path, of which only the last name counts.

    Returns
    -------
    bool
        True if the name holds a word such as 'label', 'annotation', 'coco' or 'gt'.
    """
    return bool(_LABELS.search(stem_of(file)))


def is_own_output(file: str) -> bool:
    """Tell whether openset wrote a file, whose verdicts and regions must not pass for labels.

    Parameters
    ----------
    file : str
        The file's path.

    Returns
    -------
    bool
        True if it is recognised as one of openset's outputs.
    """
    return kind_of(Path(file)) not in (None, Kind.OTHER)


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[stem_of(path)].append(path)
    return found
