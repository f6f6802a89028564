"""Which row of a table is its header, and which of its columns mean something."""

import re
from collections.abc import Sequence

HEADER_WITHIN = 20  # lines: a title, or Excel's "sep=;", may stand above it

_PATHS = ("path", "file", "filename", "filepath")
_PICTURES = ("image", "img", "photo", "picture", "graph")
# These are also ordinary words, so they count only above a cell that looks like a file's name.
_PATH_KIN = (
    *(kind + end for end in ("path", "filename", "file", "name", "") for kind in _PICTURES),
    *("paths", "files", "filenames", "filepaths", "fullpath", "relativepath", "images", "fname"),
    *("imageid", "name", "id"),
)
_LABEL_RANKS = (
    ("label",),
    ("class",),
    ("labelname", "classname", "categoryname", "classlabel"),
    ("labels", "classes", "category", "target"),
    ("labelid", "classid", "categoryid", "labelidx", "classidx", "classindex"),
)
_FILE = re.compile(r"[^.]\.(?!(csv|xlsx?)$)[a-z][a-z0-9]{1,7}$", re.IGNORECASE)

Row = Sequence[str]


def is_label_name(name: str) -> bool:
    return any(_word(name) in rank for rank in _LABEL_RANKS)


def header_in(readings: Sequence[Sequence[Row]]) -> tuple[int, int] | None:
    """Find the header among a table's first rows, which may have been split in several ways.

    The answer is the way and the row. A title may hold a word such as 'File', so a header gives way
    to a later one that is as good, until a file has been listed.
    """
    best, most, column = None, 0, 0
    for line in range(min(HEADER_WITHIN, len(readings[0]))):
        if best and _names_file(readings[best[0]][line], column):
            break
        for way, rows in enumerate(readings):
            places = places_in(rows[line], rows[line + 1 :])
            if "path" in places and len(places) >= most:
                best, most, column = (way, line), len(places), places["path"]
                break
    return best


def places_in(header: Row, below: Sequence[Row]) -> dict[str, int]:
    """Find the columns of the path, the label and the group. Two rival labels give neither."""
    words, places = [_word(name) for name in header], {}
    paths = [words.index(name) for name in _PATHS if name in words]
    kin = (words.index(name) for name in _PATH_KIN if name in words)
    if paths := paths or [at for at in kin if any(_names_file(row, at) for row in below)]:
        places["path"] = paths[0]
    ranks = ([word for word in rank if word in words] for rank in _LABEL_RANKS)
    if len(labels := next(filter(None, ranks), [])) == 1:
        places["label"] = words.index(labels[0])
    return places | ({"group": words.index("group")} if "group" in words else {})


def check_unique(header: Row, places: dict[str, int]) -> None:
    names = [name.strip().lower() for name in header]
    if twice := [names[at] for at in places.values() if names.count(names[at]) > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")


def _word(name: str) -> str:
    """Make 'File name', 'file_name' and 'FileName' alike."""
    return re.sub(r"[\s_-]", "", name.lower())


def _names_file(row: Row, at: int) -> bool:
    return at < len(row) and bool(_FILE.search(row[at].strip()))
