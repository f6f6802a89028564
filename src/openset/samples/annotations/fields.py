"""Collecting what a file of no known format says about the images, field by field.

Nothing here gives an image a class. It only serves ``unread``, which must tell labels from captions
and camera settings.
"""

import csv
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import zip_longest
from typing import Any
from xml.etree.ElementTree import Element

from openset.base.errors import OpensetError
from openset.samples import sheets
from openset.samples.annotations.reading import MAX_BYTES, parse_json, parse_xml

TEXTS = (".csv", ".tsv", ".txt", ".cls", ".lst")
DOCUMENTS = (".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
BINARY_TABLES = (".xlsx", ".parquet")

# The values that a file gives the images, by the name of the field or column that holds them.
Fields = dict[str, list[str]]
# A function that tells whether a text is the name of one of the images.
NamesImage = Callable[[str], bool]

_SEPARATORS = "\t;,|"
_FIRST_LINES = 20  # the separator is guessed from this many lines
_WORKBOOK_TEXT = re.compile(r"<t(?: [^>]*)?>([^<]*)</t>")


def text_of(content: bytes) -> str:
    """Decode a text in any encoding, well enough to see the names of files in it.

    Parameters
    ----------
    content : bytes
        The file's content.

    Returns
    -------
    str
        The text without NUL bytes, which UTF-16 has, and without bytes that are not UTF-8.
    """
    return content.replace(b"\0", b"").decode("utf-8-sig", "ignore")


def document_in(content: bytes, suffix: str) -> Any:
    """Parse JSON, JSON Lines, XML or YAML into dictionaries and lists.

    Parameters
    ----------
    content : bytes
        The file's content.
    suffix : str
        Its suffix, which is one of ``DOCUMENTS``.

    Returns
    -------
    object
        The document, or None for YAML that uses aliases.
    """
    if suffix == ".json":
        return parse_json(content)
    if suffix == ".xml":
        root = parse_xml(content)
        return {root.tag: _as_dictionary(root)}
    if suffix in (".yaml", ".yml"):
        import yaml

        # Aliases could repeat a list without bound, and no labelling tool writes them.
        events = yaml.parse(content, yaml.BaseLoader)
        if any(isinstance(event, yaml.AliasEvent) for event in events):
            return None
        return yaml.load(content, yaml.BaseLoader)
    return [parse_json(line) for line in content.splitlines() if line.strip()]


def leaves(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Go through the plain values at any depth of a parsed document.

    Parameters
    ----------
    value : object
        The document, or a piece of it.
    field : str, optional
        The keys that lead to ``value``, joined by dots.

    Yields
    ------
    field : str
        The keys that lead to one plain value, joined by dots. Lists add no key.
    text : str
        That value as text. Null values are passed over.
    """
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{field}.{key}" if field else str(key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, field)
    elif value is not None:
        yield field, str(value)


def fields_of_document(document: Any, names_image: NamesImage) -> Fields:
    """Collect the values that a parsed document attaches to the images.

    Parameters
    ----------
    document : object
        What ``document_in`` returned.
    names_image : callable
        Tells whether a text is the name of one of the images.

    Returns
    -------
    dict of str to list of str
        The values of each field. It is empty if the document names no image.
    """
    fields = defaultdict(list)
    for field, value in _about_images(document, "", names_image):
        fields[field].append(value)
    return fields


def fields_of_text(text: str, names_image: NamesImage) -> Fields:
    """Collect the cells of the lines that name an image, in a delimited text.

    Parameters
    ----------
    text : str
        The file's text, whose separator is guessed.
    names_image : callable
        Tells whether a text is the name of one of the images.

    Returns
    -------
    dict of str to list of str
        The cells of each column. The last line above them that names no file is the header. Without
        one, the columns are called 'column 1' and so on.
    """
    lines = text.splitlines()
    separator = max(
        _SEPARATORS, key=lambda mark: sum(mark in line for line in lines[:_FIRST_LINES])
    )
    header: list[str] = []
    fields: Fields = defaultdict(list)
    for line in filter(str.strip, lines):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        # A line such as '1.jpg cat' has only a space between the name and the rest.
        if not any(map(names_image, cells)) and any(map(names_image, line.split(None, 1))):
            cells = line.split(None, 1)
        if any(map(names_image, cells)):
            for column, (name, cell) in enumerate(zip_longest(header, cells, fillvalue=""), 1):
                fields[name or f"column {column}"].append(cell)
        elif not fields and not any(map(_is_file_name, cells)):
            header = cells
    return fields


def fields_of_table(file: str, names_image: NamesImage) -> Fields:
    """Collect the cells of the rows that name an image, in a workbook or a Parquet file.

    Parameters
    ----------
    file : str
        The table's path or remote location.
    names_image : callable
        Tells whether a text is the name of one of the images.

    Returns
    -------
    dict of str to list of str
        The labels, and the other columns if there are none. It is empty if the table is no list of
        files.
    """
    fields = defaultdict(list)
    with suppress(OpensetError):
        for entry in sheets.read_sheet(file):
            if names_image(entry.path):
                for name, cell in {"label": entry.label, **entry.others}.items():
                    fields[name].append(cell)
    return fields


def texts_in_workbook(content: bytes) -> list[str]:
    """List the texts of an Excel workbook, without regard to its rows and columns.

    Parameters
    ----------
    content : bytes
        The .xlsx file's content.

    Returns
    -------
    list of str
        All the texts, or none if the workbook unpacks to more than ``MAX_BYTES``.
    """
    with zipfile.ZipFile(BytesIO(content)) as book:
        members = [member for member in book.infolist() if member.filename.endswith(".xml")]
        if sum(member.file_size for member in members) > MAX_BYTES:
            return []
        contents = (text_of(book.read(member)) for member in members)
        return [text for content in contents for text in _WORKBOOK_TEXT.findall(content)]


def _about_images(value: Any, key: str, names_image: NamesImage) -> Iterator[tuple[str, str]]:
    """Yield each field and value that a piece of a document attaches to an image.

    It looks for records that name an image, values under an image's name, and lists of images.
    ``key`` is the key that ``value`` stands under.
    """
    if isinstance(value, dict):
        if any(isinstance(item, str) and names_image(item) for item in value.values()):
            yield from leaves(value)
            return
        for name, inner in value.items():
            if names_image(str(name)):
                yield from leaves(inner)
            else:
                yield from _about_images(inner, str(name), names_image)
    elif isinstance(value, list):
        named = [item for item in value if isinstance(item, str) and names_image(item)]
        if len(named) == 1 and len(value) > 1:  # a row, such as ["1.jpg", "cat"]
            for column, cell in enumerate(value, 1):
                yield from leaves(cell, f"column {column}")
            return
        # In {"cat": ["1.jpg", "2.jpg"]}, the key is each image's value, and the field has no name.
        yield from (("", key) for _ in named)
        for inner in value:
            yield from _about_images(inner, key, names_image)


def _as_dictionary(element: Element) -> Any:
    """Convert XML to the shapes of JSON. An element with no children or attributes is its text.

    Otherwise its text goes under the key "", and children that share a tag make a list.
    """
    if not (len(element) or element.attrib):
        return (element.text or "").strip()
    children = defaultdict(list)
    for child in element:
        children[child.tag].append(_as_dictionary(child))
    single = {tag: values[0] if len(values) == 1 else values for tag, values in children.items()}
    return {**element.attrib, **single, "": (element.text or "").strip() or None}


def _is_file_name(cell: str) -> bool:
    return bool(re.search(r"\w\.[A-Za-z]{3,4}\b", cell))
