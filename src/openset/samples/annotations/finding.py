"""Trying each format in turn. The first that labels some of the images gives their classes."""

from collections.abc import Callable, Iterable, Sequence

from openset.base.errors import OpensetError
from openset.samples.annotations import coco, fiftyone, label_studio
from openset.samples.annotations.found import Annotations
from openset.samples.annotations.matching import match_names
from openset.samples.annotations.reading import parse_json, reading, unreadable
from openset.samples.annotations.surroundings import (
    Surroundings,
    is_named_as_labels,
    is_own_output,
    parts_in_name,
    stem_of,
)
from openset.samples.annotations.tables import METADATA, is_label_table, read_table
from openset.samples.annotations.voc import read_voc
from openset.samples.annotations.yolo import read_yolo
from openset.samples.tabular import reader
from openset.samples.tree import Tree

_JSON_FORMATS = (coco, fiftyone, label_studio)


def find_annotations(trail: Sequence[Tree]) -> Annotations | None:
    """Read what labels the images in the last folder of ``way``, which leads from DATA to them."""
    around = Surroundings(trail)
    tables = list(filter(is_label_table, around.nearby(*reader.SUFFIXES)))
    metadata = [file for file in tables if stem_of(file) == METADATA]
    strays: list[Annotations] = []
    readers: list[Callable[[], Annotations | None]] = [
        lambda: _joined(map(read_table, metadata), around, strays),
        lambda: _joined((read_table(f) for f in tables if f not in metadata), around, strays),
        lambda: _joined(map(_read_json, around.nearby(".json")), around, strays),
        lambda: read_voc(around),
        lambda: read_yolo(around),
    ]
    for read in readers:
        # One part of a set may have nothing marked at all. A whole set would then have no labels.
        if (found := read()) and found.shown and (around.part or any(found.shown.values())):
            return found
    if strays:
        raise OpensetError(
            f"{strays[0].sources[0]} labels files such as {next(iter(strays[0].shown))}, which "
            f"cannot be told among those in {trail[-1].path}; write their paths as they are there"
        )
    return None


def _read_json(file: str) -> Annotations:
    found = Annotations([file])
    if stem_of(file).startswith(coco.OTHER_TASKS) or is_own_output(file):
        return found
    try:
        with reading(file, "JSON") as content:
            document = parse_json(content)
    except OpensetError:
        if is_named_as_labels(file):
            raise
        return found
    if form := next((each for each in _JSON_FORMATS if each.recognises(document)), None):
        try:
            form.read(document, found)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise unreadable(file, form.NAME, error) from error
    return found


def _joined(
    files: Iterable[Annotations], around: Surroundings, strays: list[Annotations]
) -> Annotations:
    """Put together what several files say of the images. Those that name none go to ``strays``."""
    whole = Annotations([])
    images = set(around.images)
    for each in files:
        if not each.shown:
            continue
        (file,) = each.sources
        if not (matches := match_names(each.shown, file, around)):
            strays.append(each)
        own = {name: image for name, image in matches.items() if image in images}
        if own:
            whole.sources.append(file)
        parts = parts_in_name(file)
        for name, image in own.items():
            whole.add(image, each.shown[name])
            if group := each.groups.get(name):
                whole.groups[image] = group
            part = each.parts.get(name) or (min(parts) if len(parts) == 1 else None)
            # An image that is listed for training is never tested on.
            if part and whole.parts.get(image) != "train":
                whole.parts[image] = part
    return whole
