"""YOLO: a text file for each image, with a class's number and a box or an outline on each line."""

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
_NAMES = (*_YAML_NAMES, "classes.txt", "obj.names", "_darknet.labels")
_YAML = (".yaml", ".yml")
_LINE = re.compile(rb"\d+([ \t]+[01]?\.\d+(e-\d+)?|[ \t]+[01]){4,}")


def read_yolo(around: Surroundings) -> Annotations | None:
    if not (files := around.paired(".txt")):
        return None
    listing = _names_file(around)
    apart = any(map(around.lies_apart, files.values()))
    # A text beside an image is as likely its caption.
    if not (listing or apart or _hold_boxes(files.values())):
        return None
    found = Annotations([listing or f"{parent_of(next(iter(files.values())))}*.txt"])
    names = _names_in(listing) if listing else None
    for image, file in files.items():
        if apart and not around.lies_apart(file):
            continue
        with reading(file, _KIND) as content:
            lines = filter(None, map(str.split, content.decode("utf-8-sig").splitlines()))
            numbers = {int(words[0].removesuffix(".0")) for words in lines}
            if names and (strangers := numbers - names.keys()):
                raise ValueError(f"{listing} names no class {min(strangers)}")
        found.add(image, {names[number] if names else str(number) for number in numbers})
    return found


def _hold_boxes(files: Iterable[str]) -> bool:
    """Judge by the first line that is not empty."""
    for file in files:
        with reading(file, _KIND) as content:
            if lines := content.strip().splitlines():
                return bool(_LINE.fullmatch(lines[0].strip()))
    return False


def _names_file(around: Surroundings) -> str | None:
    """Find the list of class names. It lies above DATA where that is one part of a set."""
    trail = around.trail
    inner = [each for tree in trail for each in tree.folders.values() if each.named("labels")]
    trees = [*reversed(trail), *(tree for each in inner for tree in each.walk())]
    files = [file for tree in trees for file in tree.others]
    usual = [file for name in _NAMES for file in files if name_of(file).lower() == name]
    yamls = (file for file in files if suffix_of(file) in _YAML and _names_in(file))
    above = []
    if part_named(trail[0].name) and not is_remote(trail[0].path):
        above = [os.path.normpath(f"{trail[0].path}/../{name}") for name in _YAML_NAMES]
    return next(chain(usual, yamls, filter(is_file, above)), None)


def _names_in(file: str) -> dict[int, str]:
    with reading(file, "a list of YOLO's class names") as content:
        text = content.decode("utf-8-sig")
        names: Any = [line.strip() for line in text.strip().splitlines()]
        if suffix_of(file) in _YAML:
            import yaml

            whole = yaml.load(text, yaml.BaseLoader)  # every value stays text, even 'no' and '007'
            names = whole.get("names", []) if isinstance(whole, dict) else []
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("its 'names' are not a list of words")
        return {int(number): class_name(name) for number, name in pairs}
