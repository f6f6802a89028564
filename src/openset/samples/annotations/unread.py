"""Noticing labels in a format that openset cannot read, so that they are not silently ignored.

Otherwise, images of several classes would be learned as one. A file is taken to hold labels if it
names these images, and one of its fields is named like a label or sorts them into a few kinds.
Captions, dates, sizes and a camera's settings do neither.
"""

import posixpath
import re
from collections.abc import Sequence

from openset.base.errors import OpensetError
from openset.samples.annotations import fields
from openset.samples.annotations.fields import Fields
from openset.samples.annotations.matching import spellings
from openset.samples.annotations.reading import reading
from openset.samples.annotations.surroundings import (
    Surroundings,
    folded,
    is_named_as_labels,
    is_own_output,
    stem_of,
)
from openset.samples.annotations.tables import is_label_table
from openset.samples.files import suffix_of
from openset.samples.paths import name_of
from openset.samples.tree import Tree, part_named

_MOST_FILES = 300  # about this many files of each kind are looked into, so that it stays quick
_MOST_WORDS = 3  # in a class's name; more make a caption
_BOX_NUMBERS = 4  # a line with fewer numbers describes no box

_READABLE = (*fields.TEXTS, *fields.DOCUMENTS, *fields.BINARY_TABLES)
_OPAQUE = (".mat", ".xls", ".ods", ".npy", ".pkl", ".pickle", ".h5")  # judged by their names
_HARMLESS_FILE = re.compile(r"readme|licen[cs]e|caption|submission|^splits?$|^groups?$")
_LABEL_FIELD = re.compile(
    r"\b(labels?|class(es|ification)?|category|choices?|defects?|anomaly|species|b(nd)?box)\b"
)
_DESCRIPTIVE_FIELD = re.compile(
    r"\b(captions?|text|prompt|description|title|comments?|notes?|url|source|licen[cs]e|author"
    r"|photographer|split|fold|group|width|height|size|bytes|format|mime|folder|directory"
    r"|date|time|timestamp|year|camera|make|model|lens|iso|exposure|orientation)\b"
)
# A camera's settings vary as classes do, and ExifTool's fields even include 'Label' and 'Category'.
_CAMERA_FIELD = re.compile(r"\b(exif|date time original|f ?number|focal length|photo taken time)\b")
_PHOTO_TOOL = re.compile(rb"SourceFile|ExifTool|<rdf:RDF|<x:xmpmeta")
_LABEL_KEY = re.compile(r'["<](labels?|categories|category_id|annotations|object)[">]')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_FRACTION_OR_DATE = re.compile(r"[-+]?\d*\.\d*[1-9]\d*|\d{2,4}[-:/]\d\d[-:/]\d\d.*")


def check_nothing_unread(trail: Sequence[Tree]) -> None:
    """Check that no file seems to label the images, when no known format does.

    Parameters
    ----------
    trail : sequence of Tree
        The folders from ``DATA``, which the user gave, down to the one that holds the images.

    Raises
    ------
    OpensetError
        If a file seems to hold labels, or looks like a file of labels and is damaged.
    """
    surroundings = Surroundings(trail)
    per_image_files: list[str] = []
    others: list[str] = []
    for file in surroundings.related_files():
        if suffix_of(file) in _READABLE and surroundings.image_named_by(file):
            per_image_files.append(file)
        elif suffix_of(file) in (*_READABLE, *_OPAQUE) and not _HARMLESS_FILE.search(stem_of(file)):
            others.append(file)
    named = [file for file in others if is_label_table(file)]
    for file in dict.fromkeys(_evenly_spaced(named) + _evenly_spaced(others)):
        if is_own_output(file):
            continue
        if sign := _sign_of_labels(file, surroundings):
            raise _refusal(file, sign)
    _check_per_image_files(_evenly_spaced(per_image_files))


def _refusal(file: str, sign: str) -> OpensetError:
    return OpensetError(
        f"{file} seems to hold labels ({sign}) in a form that openset cannot read; export them as "
        "COCO, or list them in a labels.csv with the columns 'path' and 'label'"
    )


def _evenly_spaced(files: list[str]) -> list[str]:
    """Thin out a list to at most ``_MOST_FILES`` files."""
    return files[:: len(files) // _MOST_FILES + 1]


def _check_per_image_files(files: list[str]) -> None:
    """Look for labels in files that each belong to one image.

    Cameras and photo services write such files too, so their mere presence shows nothing.
    """
    texts: dict[str, str] = {}
    for file in files:
        suffix = suffix_of(file)
        try:
            with reading(file, "annotations") as content:
                if suffix in fields.TEXTS:
                    texts[file] = fields.text_of(content).strip()
                if suffix not in fields.DOCUMENTS or _PHOTO_TOOL.search(content):
                    continue
                sign = _label_key_in(fields.document_in(content, suffix))
        except OpensetError:
            continue
        if sign:
            raise _refusal(file, sign)
    for file, text in texts.items():
        if any(map(_is_box, text.splitlines())):
            raise _refusal(file, "rows of numbers, like boxes")
    if _look_like_classes(list(texts.values()), must_repeat=True):
        raise _refusal(next(iter(texts)), "a word for each image")


def _sign_of_labels(file: str, surroundings: Surroundings) -> str | None:
    """Say what shows that a file labels the images, or return None if nothing does."""
    if suffix_of(file) in _OPAQUE:
        return "by its name" if is_named_as_labels(file) else None
    content = b""
    try:
        with reading(file, "annotations") as content:
            if _PHOTO_TOOL.search(content):
                return None
            return _sign_in(content, file, surroundings)
    except OpensetError:
        # A damaged file matters only if it seems to have been meant as labels.
        if is_named_as_labels(file) or _LABEL_KEY.search(fields.text_of(content)):
            raise
        return None


def _sign_in(content: bytes, file: str, surroundings: Surroundings) -> str | None:
    """Look for a sign of labels in a file's content, in the way that its suffix calls for."""
    suffix = suffix_of(file)
    expected = is_label_table(file)

    def names_image(text: str) -> bool:
        # A bare number may be anything, unless the file's name says that it holds labels.
        if not (expected or re.search(r"[^\W\d]", text)):
            return False
        named = any(steps[-1] in surroundings.images_by_name for steps in spellings(text))
        return named and not surroundings.is_of_other_part(text)

    if suffix in fields.DOCUMENTS:
        document = fields.document_in(content, suffix)
        if found := fields.fields_of_document(document, names_image):
            # As in COCO, the labels may lie apart from the list of images.
            return _field_of_classes(found, expected) or _label_key_in(document)
    elif suffix in fields.TEXTS:
        found = fields.fields_of_text(fields.text_of(content), names_image)
    else:
        found = fields.fields_of_table(file, names_image)
    if found:
        return _field_of_classes(found, expected)
    if suffix == ".xlsx" and any(map(names_image, fields.texts_in_workbook(content))):
        return "it names these files"
    return "by its name" if _lists_labels_alone(file, content, surroundings) else None


def _lists_labels_alone(file: str, content: bytes, surroundings: Surroundings) -> bool:
    """Tell whether a file that names none of the images is still meant to label them."""
    if not (is_named_as_labels(file) and content.strip(b"{}[] \r\n")):
        return False
    text = fields.text_of(content)
    if suffix_of(file) in fields.BINARY_TABLES:
        return not surroundings.part  # in a split set, it may label another part
    if suffix_of(file) == ".txt":
        # It must have a line for each image. Otherwise it only lists the classes' names.
        return len(text.strip().splitlines()) == len(surroundings.images) > 1
    # A file that names images elsewhere in the data set is about those.
    elsewhere = set(surroundings.trail[0].paths()) - set(surroundings.images)
    stems = {posixpath.splitext(folded(name_of(image)))[0] for image in elsewhere}
    return stems.isdisjoint(re.findall(r"[\w-]+", folded(text)))


def _label_key_in(document: object) -> str | None:
    """Say which key of a document is named like a label and has a value, if any is."""
    labels = (name for name, value in fields.leaves(document) if value and _is_label_field(name))
    return next((f"under {name!r}" for name in labels), None)


def _field_of_classes(found: Fields, expected: bool) -> str | None:
    """Say which field seems to hold classes, in words for the message, or return None.

    ``expected`` is whether the file is named as a table of labels. Its words then need not
    repeat.
    """
    names = [name for name, values in found.items() if _is_label_field(name) and any(values)]
    if not any(_CAMERA_FIELD.search(_words(name)) for name in found):
        names += [
            name
            for name, values in found.items()
            if not _DESCRIPTIVE_FIELD.search(_words(name))
            and (_look_like_classes(values, must_repeat=not expected) or all(map(_is_box, values)))
        ]
    if not names:
        return None
    return f"under {names[0]!r}" if names[0] else "a word for each image"


def _look_like_classes(values: list[str], *, must_repeat: bool) -> bool:
    """Tell whether these values, one for each image, could be the names of classes."""
    kinds = set(values)
    if len(kinds) < 2 or all(part_named(kind) for kind in kinds):
        return False
    for kind in kinds:
        is_path = bool(re.search(r"\w\.[A-Za-z]{3,4}$", kind))
        if is_path or len(kind.split()) > _MOST_WORDS or _FRACTION_OR_DATE.fullmatch(kind):
            return False
    if must_repeat or any(map(_NUMBER.fullmatch, kinds)):
        return 2 * len(kinds) <= len(values)
    return True


def _is_box(line: str) -> bool:
    """Tell whether a line is mostly numbers, and has enough of them to describe a box."""
    words = re.split(r"[\s,;]+", line.strip())
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return numbers >= _BOX_NUMBERS and 2 * numbers > len(words)


def _is_label_field(name: str) -> bool:
    return bool(_LABEL_FIELD.search(_words(name)))


def _words(name: str) -> str:
    """Spell 'classTitle', 'class_title' and 'Class Title' alike."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
