"""Reading labels from a table, such as Hugging Face's metadata.csv or Roboflow's _classes.csv."""

import re

from openset.samples import sheets
from openset.samples.annotations.found import Annotations
from openset.samples.annotations.surroundings import is_named_as_labels, stem_of
from openset.samples.tree import part_named

METADATA = "metadata"

_ONE_HOT = "_classes"  # Roboflow's table, with a column of 0 and 1 for each class
_USUAL_NAMES = re.compile(rf"{METADATA}|{_ONE_HOT}|train|val|valid|dev|test|eval")


def is_label_table(file: str) -> bool:
    """Tell whether a table is named as one of labels.

    Only the name can tell, since a table of some program's predictions has the same columns.

    Parameters
    ----------
    file : str
        The table's path.

    Returns
    -------
    bool
        True for names such as 'metadata.csv', 'train.csv' and 'labels.csv'.
    """
    return bool(_USUAL_NAMES.fullmatch(stem_of(file))) or is_named_as_labels(file)


def read_table(file: str) -> Annotations:
    """Read the labels, the groups and the parts from a table of paths.

    Parameters
    ----------
    file : str
        The table's path or remote location.

    Returns
    -------
    Annotations
        The rows that have a label, by their paths as the table writes them. It is empty if the
        table has no column of paths.

    Raises
    ------
    OpensetError
        If the table is damaged, or has a malformed row.
    """
    found = Annotations([file])
    one_hot = stem_of(file) == _ONE_HOT
    if not sheets.is_list(file):
        return found
    for entry in sheets.read_sheet(file):
        labels = {entry.label} if entry.label else set()
        if one_hot:
            labels |= {name for name, cell in entry.others.items() if cell == "1"}
        if labels:
            found.add(entry.path, labels)
            found.groups[entry.path] = entry.group
            if part := part_named(entry.split):
                found.parts[entry.path] = part
    return found
