"""The classes that files beside the images give them: a table, COCO's JSON or YOLO's text files."""

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from openset.base.errors import OpensetError, cause_of, warn
from openset.samples import sheets
from openset.samples.files import is_file, open_file, suffix_of
from openset.samples.lists import check_unlabelled
from openset.samples.table import name_key
from openset.samples.tree import ANNOTATIONS, IMAGES, Tree, part_named

MAX_BYTES = 2**30

_TABLE = re.compile(r"metadata|_classes|_?annotations|(train|val|valid|test)(_?labels)?|labels")
_COCO = re.compile(
    r"(?!captions|person_keypoints).*(annotation|coco|instances|result|train|val|test).*"
)
_COCO_KEYS = ("images", "annotations", "categories")
_COCO_FIELDS = {*_COCO_KEYS, "id", "name", "file_name", "image_id", "category_id"}
_YOLO_NAMES = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")


@dataclass
class Annotations:
    """These are the classes that each image shows, and the file or folder that says so."""

    source: str
    shown: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    groups: dict[str, str] = field(default_factory=dict)


def find_annotations(way: Sequence[Tree], *, sole: bool) -> Annotations | None:
    """Read what labels the images in the last folder of ``way``, which leads from DATA to them.

    ``sole`` says that no class folders label them, so that a table without labels is a loss.
    """
    part = next(filter(None, (part_named(tree.name) for tree in reversed(way))), None)
    near = [inner for tree in way for inner in tree.folders.values() if inner.named(*ANNOTATIONS)]
    files = [file for tree in (*reversed(way), *near) for file in tree.others]
    files.sort(key=lambda file: _stem(file) != "metadata")
    for file in files:
        stem, suffix, found = _stem(file), suffix_of(file), None
        if part and {*map(part_named, re.split(r"[^a-z]+", stem))} - {None, part}:
            continue  # it is another part's, whose images may have the same names
        if suffix in sheets.SUFFIXES and _TABLE.fullmatch(stem):
            found = _from_table(file, _finder(file, way), sole)
        elif suffix == ".json" and _COCO.fullmatch(stem):
            found = _from_coco(file, _finder(file, way))
        if found and found.shown:
            return found
    return _from_yolo(way)


def _from_table(file: str, find: Callable[[str], str | None], sole: bool) -> Annotations:
    found = Annotations(file)
    entries = sheets.read_sheet(file) if sheets.is_list(file) else ()
    rows = [(path, entry) for entry in entries if (path := find(entry.path))]
    if sole and not rows and suffix_of(file) != ".txt":
        warn(f"ignored {file}; to give classes, it must list these files under 'path', in UTF-8")
    for path, entry in rows:
        one_hot = entry.others.items() if _stem(file) == "_classes" else ()  # Roboflow's
        if labels := {entry.label, *(name for name, cell in one_hot if cell == "1")} - {""}:
            found.shown[path] |= labels
        found.groups[path] = entry.group
    if sole and not found.shown:
        check_unlabelled(file, [entry for _, entry in rows])
    return found


def _from_coco(file: str, find: Callable[[str], str | None]) -> Annotations:
    def slim(fields: dict[str, Any]) -> dict[str, Any]:  # outlines would fill the memory
        return {name: fields[name] for name in _COCO_FIELDS & fields.keys()}

    found = Annotations(file)
    with _reading(file, "COCO annotations") as text:
        whole = json.loads(text, object_hook=slim)
        if isinstance(whole, dict) and all(key in whole for key in _COCO_KEYS):
            names = {each["id"]: _class_name(each["name"]) for each in whole["categories"]}
            paths = {each["id"]: find(each["file_name"]) for each in whole["images"]}
            for each in whole["annotations"]:
                if path := paths.get(each["image_id"]):
                    found.shown[path].add(names[each["category_id"]])
    return found


def _from_yolo(way: Sequence[Tree]) -> Annotations | None:
    """Read each image's text file, which lies under ``labels`` in place of ``images``."""
    texts = {_key(f): f for tree in way[0].walk() for f in tree.others if suffix_of(f) == ".txt"}
    if not texts:
        return None
    files, listing = {}, _names_file(way)
    for path in way[-1].paths():
        beside = _key(posixpath.splitext(path)[0] + ".txt")
        apart = re.sub(rf"(?i)^(.*/|)({'|'.join(IMAGES)})/", r"\1labels/", beside)
        # Without a list of names, a text beside an image is as likely its caption.
        if file := (apart != beside and texts.get(apart)) or (listing and texts.get(beside)):
            files[path] = file
    if not files:
        return None
    found = Annotations(listing or posixpath.dirname(next(iter(files.values()))))
    names = _names_in(listing) if listing else None
    for path, file in files.items():
        with _reading(file, "YOLO labels, a class's number first on each line") as text:
            for first in {line.split()[0] for line in text.splitlines() if line.strip()}:
                number = int(first.removesuffix(".0"))
                if names and number not in names:
                    raise ValueError(f"{listing} names no class {number}")
                found.shown[path].add(names[number] if names else str(number))
    return found


def _names_file(way: Sequence[Tree]) -> str | None:
    """Find YOLO's list of class names. It lies above DATA where that is one part of a set."""
    inner = [each for tree in way for each in tree.folders.values() if each.named("labels")]
    files = [file for tree in (*reversed(way), *inner) for file in tree.others]
    usual = [file for name in _YOLO_NAMES for file in files if posixpath.basename(file) == name]
    yamls = (f for f in files if suffix_of(f) in (".yaml", ".yml") and _names_in(f))
    above = [f"{way[0].path}/../{name}" for name in _YOLO_NAMES[:2] if part_named(way[0].name)]
    return next(chain(usual, yamls, filter(is_file, map(os.path.normpath, above))), None)


def _names_in(file: str) -> dict[int, str]:
    with _reading(file, "a list of YOLO's class names") as text:
        names: Any = [line.strip() for line in text.strip().splitlines()]
        if suffix_of(file) in (".yaml", ".yml"):
            import yaml

            whole = yaml.load(text, yaml.BaseLoader)  # every value stays text, even 'no' and '007'
            names = whole.get("names", []) if isinstance(whole, dict) else []
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("its 'names' are not a list of words")
        return {int(number): _class_name(name) for number, name in pairs}


def _class_name(value: object) -> str:
    if value is None or not (name := str(value).strip()):
        raise ValueError("a class has no name")
    return name


def _finder(file: str, way: Sequence[Tree]) -> Callable[[str], str | None]:
    """Make the function that finds an image by the name that ``file`` gives it."""
    paths = way[-1].paths()
    known = {_key(posixpath.splitext(path)[0]): path for path in paths}
    known |= {_key(path): path for path in paths}
    inner = [each for each in way[-1].folders.values() if each.named(*IMAGES, "data")]
    starts = [posixpath.dirname(file), *(tree.path for tree in (*reversed(way), *inner))]

    def find(name: str) -> str | None:
        keys = (_key(posixpath.join(start, name)) for start in starts)
        return next((known[key] for key in keys if key in known), None)

    return find


@contextmanager
def _reading(file: str, kind: str) -> Iterator[str]:
    try:
        with open_file(file) as stream:
            if stream.seek(0, os.SEEK_END) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES // 2**30} GiB")
            stream.seek(0)
            text = stream.read().decode("utf-8-sig")
        yield text
    except Exception as error:  # any shape of JSON or YAML may stand where a list is expected
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise OpensetError(
            f"cannot read {file} as {kind}: {cause}; export it again, or move it away"
        ) from error


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(file))[0].lower()


def _key(path: str) -> str:
    return name_key(posixpath.normpath(path.replace("\\", "/")))
