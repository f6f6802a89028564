"""A table of paths and labels, such as Hugging Face's metadata.csv or Roboflow's _classes.csv."""

import re

from openset.samples import sheets
from openset.samples.annotations.found import Annotations
from openset.samples.annotations.surroundings import is_named_as_labels, stem_of
from openset.samples.tree import part_named

METADATA = "metadata"

_ONE_HOT = "_classes"  # Roboflow's table, with a column of 0 and 1 for each class
_USUAL_NAMES = re.compile(rf"{METADATA}|{_ONE_HOT}|train|val|valid|dev|test|eval")


def is_label_table(file: str) -> bool:
    """Go by the name, since a table of some program's predictions has the same columns."""
    return bool(_USUAL_NAMES.fullmatch(stem_of(file))) or is_named_as_labels(file)


def read_table(file: str) -> Annotations:
    found = Annotations([file])
    one_hot = stem_of(file) == _ONE_HOT
    for entry in sheets.read_sheet(file) if sheets.is_list(file) else ():
        labels = {entry.label} if entry.label else set()
        if one_hot:
            labels |= {name for name, cell in entry.others.items() if cell == "1"}
        if labels:
            found.add(entry.path, labels)
            found.groups[entry.path] = entry.group
            if part := part_named(entry.split):
                found.parts[entry.path] = part
    return found
