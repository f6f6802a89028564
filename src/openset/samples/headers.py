"""Which line of a list of files is its header, and which of its columns mean something."""

import re
from collections.abc import Sequence

from openset.samples.tabular.lines import HEADER_WITHIN
from openset.samples.tabular.schema import ColumnChoices, column_key

_PATHS = ("path", "file", "filename", "filepath")
_PICTURES = ("image", "img", "photo", "picture", "graph")
# These are also ordinary words, so they count only above a cell that looks like a file's name.
_PATH_KIN = (
    *(kind + end for end in ("path", "filename", "file", "name", "") for kind in _PICTURES),
    *("paths", "files", "filenames", "filepaths", "fullpath", "relativepath", "images", "fname"),
    *("imageid", "name", "id"),
)
# The usual names of a column of classes, the likeliest first.
LABEL_RANKS = (
    ("label",),
    ("class",),
    ("labelname", "classname", "categoryname", "classlabel"),
    ("labels", "classes", "category", "target"),
    ("labelid", "classid", "categoryid", "labelidx", "classidx", "classindex"),
)
_FILE = re.compile(r"[^.]\.(?!(csv|xlsx?)$)[a-z][a-z0-9]{1,7}$", re.IGNORECASE)

Row = Sequence[str]


def is_label_name(name: str) -> bool:
    return any(column_key(name) in rank for rank in LABEL_RANKS)


def header_in(readings: Sequence[Sequence[Row]], choices: ColumnChoices) -> tuple[int, int] | None:
    """Find the header among a table's first rows, which may have been split in several ways.

    The answer is the way and the row. A title may hold a word such as 'File', so a header gives way
    to a later one that is as good, until a file has been listed.
    """
    best = None
    most_places = 0
    path_column = 0
    for line in range(HEADER_WITHIN):
        if best and any(
            _names_file(row, path_column) for row in readings[best[0]][line : line + 1]
        ):
            break
        for way, rows in enumerate(readings):
            places = places_in(rows[line], rows[line + 1 :], choices) if line < len(rows) else {}
            if "path" in places and len(places) >= most_places:
                best = (way, line)
                most_places = len(places)
                path_column = places["path"]
                break
    return best


def places_in(header: Row, below: Sequence[Row], choices: ColumnChoices) -> dict[str, int]:
    """Find the columns of the path, label, group and split. Two rival labels give neither."""
    dropped = set(map(column_key, choices.drop))
    words = ["" if key in dropped else key for key in map(column_key, header)]
    places = {}
    paths = [words.index(name) for name in _PATHS if name in words]
    kin = (words.index(name) for name in _PATH_KIN if name in words)
    if paths := paths or [at for at in kin if any(_names_file(row, at) for row in below)]:
        places["path"] = paths[0]
    chosen = (column_key(choices.label),) if choices.label else ()
    ranks = ([word for word in rank if word in words] for rank in (chosen, *LABEL_RANKS))
    if len(labels := next(filter(None, ranks), [])) == 1:
        places["label"] = words.index(labels[0])
    return places | {name: words.index(name) for name in ("group", "split") if name in words}


def check_unique(header: Row, places: dict[str, int]) -> None:
    names = [name.lower() for name in header]
    if twice := [names[at] for at in places.values() if names.count(names[at]) > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")


def _names_file(row: Row, at: int) -> bool:
    return at < len(row) and bool(_FILE.search(row[at]))
