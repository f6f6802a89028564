"""Finding the annotations of a folder of images, whichever format they are in."""

from collections.abc import Callable, Iterable, Sequence

from openset.base.errors import OpensetError
from openset.samples.annotations import coco, fiftyone, label_studio
from openset.samples.annotations.found import Annotations
from openset.samples.annotations.matching import match_names
from openset.samples.annotations.reading import parse_json, reading, unreadable_error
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
    """Try each format in turn, and read the first that labels some of the images.

    The order is a table named 'metadata', other tables, JSON, Pascal VOC, and YOLO.

    Parameters
    ----------
    trail : sequence of Tree
        The folders from ``DATA``, which the user gave, down to the one that holds the images.

    Returns
    -------
    Annotations or None
        The classes by the images' paths, or None if nothing labels them in a known format.

    Raises
    ------
    OpensetError
        If an annotation file cannot be read, or the only ones name none of the samples.
    """
    surroundings = Surroundings(trail)
    tables = list(filter(is_label_table, surroundings.nearby_files(*reader.SUFFIXES)))
    metadata = [file for file in tables if stem_of(file) == METADATA]
    other_tables = [file for file in tables if file not in metadata]
    unmatched: list[Annotations] = []
    readers: list[Callable[[], Annotations | None]] = [
        lambda: _merge(map(read_table, metadata), surroundings, unmatched),
        lambda: _merge(map(read_table, other_tables), surroundings, unmatched),
        lambda: _merge(
            map(_read_json, surroundings.nearby_files(".json")), surroundings, unmatched
        ),
        lambda: read_voc(surroundings),
        lambda: read_yolo(surroundings),
    ]
    for read in readers:
        found = read()
        if not (found and found.classes_by_image):
            continue
        # One part of a set may have nothing marked at all. A whole set would then have no labels.
        if surroundings.part or any(found.classes_by_image.values()):
            return found
    if unmatched:
        example = next(iter(unmatched[0].classes_by_image))
        raise OpensetError(
            f"{unmatched[0].sources[0]} labels files such as {example}, which cannot be matched "
            f"with the files in {trail[-1].path}; write their paths as they are there"
        )
    return None


def _read_json(file: str) -> Annotations:
    """Read a JSON file in any known format. A file of another kind gives empty annotations.

    A broken file is refused if it is named as labels are, or if its format is recognised.
    """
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
    json_format = next((module for module in _JSON_FORMATS if module.recognises(document)), None)
    if json_format:
        try:
            json_format.read(document, found)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise unreadable_error(file, json_format.NAME, error) from error
    return found


def _merge(
    files: Iterable[Annotations], surroundings: Surroundings, unmatched: list[Annotations]
) -> Annotations:
    """Combine what several files say of the images, with the samples' paths as keys.

    A file that names no sample at all is appended to ``unmatched``.
    """
    merged = Annotations([])
    images = set(surroundings.images)
    for annotations in files:
        if not annotations.classes_by_image:
            continue
        (file,) = annotations.sources
        matches = match_names(annotations.classes_by_image, file, surroundings)
        if not matches:
            unmatched.append(annotations)
        # A name may also match a sample outside these images, as in another part of the set.
        wanted = {name: image for name, image in matches.items() if image in images}
        if wanted:
            merged.sources.append(file)
        parts = parts_in_name(file)
        part_of_file = min(parts) if len(parts) == 1 else None
        for name, image in wanted.items():
            merged.add(image, annotations.classes_by_image[name])
            if group := annotations.groups.get(name):
                merged.groups[image] = group
            part = annotations.parts.get(name) or part_of_file
            # An image that is listed for training is never tested on.
            if part and merged.parts.get(image) != "train":
                merged.parts[image] = part
    return merged
