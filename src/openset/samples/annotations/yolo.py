"""Reading YOLO's labels, which are a text file for each image.

Each line of such a file holds a class's number, and then a box or an outline.
"""

import os
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from openset.samples.annotations.found import Annotations, class_name
from openset.samples.annotations.reading import reading
from openset.samples.annotations.surroundings import Surroundings
from openset.samples.files import is_file, is_remote, suffix_of
from openset.samples.paths import name_of, parent_of
from openset.samples.tree import part_named

_KIND = "YOLO labels, a class's number first on each line"
_YAML_NAMES = ("data.yaml", "dataset.yaml")
# The usual files of class names, the preferred first.
_NAMES = (*_YAML_NAMES, "classes.txt", "obj.names", "_darknet.labels")
_YAML = (".yaml", ".yml")
# A class's number, and then at least four coordinates that are shares of the image's size.
_LINE = re.compile(rb"\d+([ \t]+[01]?\.\d+(e-\d+)?|[ \t]+[01]){4,}")


def read_yolo(surroundings: Surroundings) -> Annotations | None:
    """Read the classes of the objects in each image from YOLO's text files.

    Parameters
    ----------
    surroundings : Surroundings
        The images that need labels.

    Returns
    -------
    Annotations or None
        The classes by the images' paths, or None if there are no such files. Without a list of
        class names, the classes are named by their numbers.

    Raises
    ------
    OpensetError
        If a label file or the list of class names cannot be read, or that list lacks a class.
    """
    files = surroundings.files_by_image(".txt")
    if not files:
        return None
    names_file = _names_file(surroundings)
    has_label_folder = any(map(surroundings.is_in_annotation_folder, files.values()))
    # Without one of these signs, a text beside an image is just as likely to be its caption.
    if not (names_file or has_label_folder or _hold_boxes(files.values())):
        return None
    found = Annotations([names_file or f"{parent_of(next(iter(files.values())))}*.txt"])
    names = _names_in(names_file) if names_file else None
    for image, file in files.items():
        if has_label_folder and not surroundings.is_in_annotation_folder(file):
            continue  # a text beside the image is then no label, and may be a caption
        with reading(file, _KIND) as content:
            lines = filter(None, map(str.split, content.decode("utf-8-sig").splitlines()))
            numbers = {int(words[0].removesuffix(".0")) for words in lines}
            unnamed = numbers - names.keys() if names else set()
            if unnamed:
                raise ValueError(f"{names_file} names no class {min(unnamed)}")
        found.add(image, {names[number] if names else str(number) for number in numbers})
    return found


def _hold_boxes(files: Iterable[str]) -> bool:
    """Tell whether text files hold YOLO's boxes, by the first line that is not empty."""
    for file in files:
        with reading(file, _KIND) as content:
            if lines := content.strip().splitlines():
                return bool(_LINE.fullmatch(lines[0].strip()))
    return False


def _names_file(surroundings: Surroundings) -> str | None:
    """Find the list of class names, which may lie above DATA if that is one part of a set."""
    trail = surroundings.trail
    inner = [folder for tree in trail for folder in tree.folders.values() if folder.named("labels")]
    trees = [*reversed(trail), *(tree for folder in inner for tree in folder.walk())]
    files = [file for tree in trees for file in tree.others]
    usual = [file for name in _NAMES for file in files if name_of(file).lower() == name]
    yamls = (file for file in files if suffix_of(file) in _YAML and _names_in(file))
    above = []
    if part_named(trail[0].name) and not is_remote(trail[0].path):
        above = [os.path.normpath(f"{trail[0].path}/../{name}") for name in _YAML_NAMES]
    return next(chain(usual, yamls, filter(is_file, above)), None)


def _names_in(file: str) -> dict[int, str]:
    """Read the name of each class number, from a YAML file or from one name on each line."""
    with reading(file, "a list of YOLO's class names") as content:
        text = content.decode("utf-8-sig")
        names: Any = [line.strip() for line in text.strip().splitlines()]
        if suffix_of(file) in _YAML:
            import yaml

            # With this loader every value stays text, even 'no' and '007'.
            document = yaml.load(text, yaml.BaseLoader)
            names = document.get("names", []) if isinstance(document, dict) else []
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("its 'names' are not a list of words")
        return {int(number): class_name(name) for number, name in pairs}
