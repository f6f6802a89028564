"""Finding the header of a list of files, and the columns in it that have a meaning."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from openset.samples.tabular.lines import HEADER_WITHIN
from openset.samples.tabular.schema import ColumnChoices, column_key

_PATH_NAMES = ("path", "file", "filename", "filepath")
_PICTURES = ("image", "img", "photo", "picture", "graph")
# These are also ordinary words, so they count only above a cell that looks like a file's name.
_POSSIBLE_PATH_NAMES = (
    *(kind + end for end in ("path", "filename", "file", "name", "") for kind in _PICTURES),
    *("paths", "files", "filenames", "filepaths", "fullpath", "relativepath", "images", "fname"),
    *("imageid", "name", "id"),
)
# The usual names of a column of classes, the likeliest first. Those in one tuple are as likely.
LABEL_RANKS = (
    ("label",),
    ("class",),
    ("labelname", "classname", "categoryname", "classlabel"),
    ("labels", "classes", "category", "target"),
    ("labelid", "classid", "categoryid", "labelidx", "classidx", "classindex"),
)
# This matches text that ends in a file's suffix, other than that of CSV or Excel.
_FILE_NAME = re.compile(r"[^.]\.(?!(csv|xlsx?)$)[a-z][a-z0-9]{1,7}$", re.IGNORECASE)

Row = Sequence[str]


class HeaderPlace(NamedTuple):
    """Where the header of a list of files was found.

    Attributes
    ----------
    reading : int
        The index of the way of splitting the lines that shows the header.
    row : int
        The header's index among the lines.
    """

    reading: int
    row: int


def is_label_name(name: str) -> bool:
    """Tell whether a column has one of the usual names for a column of classes.

    Parameters
    ----------
    name : str
        The column's name, in any capitals and with any spaces or underscores.

    Returns
    -------
    bool
        True for names such as 'Label' and 'class_id'.
    """
    return any(column_key(name) in rank for rank in LABEL_RANKS)


def header_in(readings: Sequence[Sequence[Row]], choices: ColumnChoices) -> HeaderPlace | None:
    """Find the header among a table's first rows.

    A title may hold a word such as 'File', and so look like a header. A later row that has as many
    meaningful columns therefore replaces it, until a row lists a file.

    Parameters
    ----------
    readings : sequence of sequence of Row
        The first rows, once for each way in which the lines may be split into cells.
    choices : ColumnChoices
        The user's options for the columns.

    Returns
    -------
    HeaderPlace or None
        Where the header is, or None if no row names a column of paths.
    """
    best: HeaderPlace | None = None
    most_places = 0
    path_column = 0
    for line in range(HEADER_WITHIN):
        if best:
            rows = readings[best.reading]
            if line < len(rows) and _names_file(rows[line], path_column):
                break
        for reading, rows in enumerate(readings):
            places = places_in(rows[line], rows[line + 1 :], choices) if line < len(rows) else {}
            if "path" in places and len(places) >= most_places:
                best = HeaderPlace(reading, line)
                most_places = len(places)
                path_column = places["path"]
                break
    return best


def places_in(header: Row, below: Sequence[Row], choices: ColumnChoices) -> dict[str, int]:
    """Find the columns that hold the path, the label, the group and the split.

    Parameters
    ----------
    header : Row
        The columns' names.
    below : sequence of Row
        Some rows below the header. They show whether a column such as 'name' holds paths.
    choices : ColumnChoices
        The user's options. A column that is named as the label is preferred, and dropped columns
        are ignored.

    Returns
    -------
    dict of str to int
        The index of each of "path", "label", "group" and "split" that is found. If two columns are
        equally likely to be the label, neither is.
    """
    dropped = set(map(column_key, choices.drop))
    words = ["" if key in dropped else key for key in map(column_key, header)]
    places = {}
    paths = [words.index(name) for name in _PATH_NAMES if name in words]
    possible_paths = (words.index(name) for name in _POSSIBLE_PATH_NAMES if name in words)
    if not paths:
        paths = [
            column for column in possible_paths if any(_names_file(row, column) for row in below)
        ]
    if paths:
        places["path"] = paths[0]
    chosen = (column_key(choices.label),) if choices.label else ()
    ranks = ([word for word in rank if word in words] for rank in (chosen, *LABEL_RANKS))
    labels = next(filter(None, ranks), [])
    if len(labels) == 1:
        places["label"] = words.index(labels[0])
    return places | {name: words.index(name) for name in ("group", "split") if name in words}


def check_unique(header: Row, places: dict[str, int]) -> None:
    """Check that no meaningful column shares its name with another column.

    Parameters
    ----------
    header : Row
        The columns' names, which are compared in lower case.
    places : dict of str to int
        The meaningful columns, as ``places_in`` finds them.

    Raises
    ------
    ValueError
        If one of their names occurs twice.
    """
    names = [name.lower() for name in header]
    if twice := [names[column] for column in places.values() if names.count(names[column]) > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")


def _names_file(row: Row, column: int) -> bool:
    """Tell whether a row's cell in this column looks like a file's name."""
    return column < len(row) and bool(_FILE_NAME.search(row[column]))
