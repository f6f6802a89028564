"""What a file of no known format says about the images, as a list of values for each field.

Nothing here gives a class. It only serves to tell labels from captions and camera settings.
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

Fields = dict[str, list[str]]
NamesImage = Callable[[str], bool]

_SEPARATORS = "\t;,|"
_FIRST_LINES = 20  # which show the separator
_WORKBOOK_TEXT = re.compile(r"<t(?: [^>]*)?>([^<]*)</t>")


def text_of(content: bytes) -> str:
    """Keep enough of a text in any encoding to see the names of files in it."""
    return content.replace(b"\0", b"").decode("utf-8-sig", "ignore")


def document_in(content: bytes, suffix: str) -> Any:
    """Parse JSON, XML or YAML into dictionaries and lists."""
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
    """Give each plain value below this one, with the keys that lead to it joined by dots."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{field}.{key}" if field else str(key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, field)
    elif value is not None:
        yield field, str(value)


def fields_of_document(document: Any, names_image: NamesImage) -> Fields:
    fields = defaultdict(list)
    for field, value in _about_images(document, "", names_image):
        fields[field].append(value)
    return fields


def fields_of_text(text: str, names_image: NamesImage) -> Fields:
    """Take the rows that name an image. The last row above them is their header."""
    lines = text.splitlines()
    separator = max(
        _SEPARATORS, key=lambda mark: sum(mark in line for line in lines[:_FIRST_LINES])
    )
    header: list[str] = []
    fields: Fields = defaultdict(list)
    for line in filter(str.strip, lines):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        if not any(map(names_image, cells)) and any(map(names_image, line.split(None, 1))):
            cells = line.split(None, 1)
        if any(map(names_image, cells)):
            for at, (name, cell) in enumerate(zip_longest(header, cells, fillvalue=""), 1):
                fields[name or f"column {at}"].append(cell)
        elif not fields and not any(map(_is_file_name, cells)):
            header = cells
    return fields


def fields_of_table(file: str, names_image: NamesImage) -> Fields:
    fields = defaultdict(list)
    with suppress(OpensetError):
        for entry in sheets.read_sheet(file):
            if names_image(entry.path):
                for name, cell in {"label": entry.label, **entry.others}.items():
                    fields[name].append(cell)
    return fields


def texts_in_workbook(content: bytes) -> list[str]:
    """List the texts of a workbook in which no header was found."""
    with zipfile.ZipFile(BytesIO(content)) as book:
        members = [each for each in book.infolist() if each.filename.endswith(".xml")]
        if sum(each.file_size for each in members) > MAX_BYTES:
            return []
        return [text for m in members for text in _WORKBOOK_TEXT.findall(text_of(book.read(m)))]


def _about_images(value: Any, key: str, names_image: NamesImage) -> Iterator[tuple[str, str]]:
    """Find records that name an image, values under an image's name, and lists of images."""
    if isinstance(value, dict):
        if any(isinstance(each, str) and names_image(each) for each in value.values()):
            yield from leaves(value)
            return
        for name, inner in value.items():
            if names_image(str(name)):
                yield from leaves(inner)
            else:
                yield from _about_images(inner, str(name), names_image)
    elif isinstance(value, list):
        named = [each for each in value if isinstance(each, str) and names_image(each)]
        if len(named) == 1 < len(value):  # a row, such as ["1.jpg", "cat"]
            for at, cell in enumerate(value, 1):
                yield from leaves(cell, f"column {at}")
            return
        yield from (("", key) for _ in named)
        for inner in value:
            yield from _about_images(inner, key, names_image)


def _as_dictionary(element: Element) -> Any:
    if not (len(element) or element.attrib):
        return (element.text or "").strip()
    children = defaultdict(list)
    for child in element:
        children[child.tag].append(_as_dictionary(child))
    single = {tag: some[0] if len(some) == 1 else some for tag, some in children.items()}
    return {**element.attrib, **single, "": (element.text or "").strip() or None}


def _is_file_name(cell: str) -> bool:
    return bool(re.search(r"\w\.[A-Za-z]{3,4}\b", cell))
