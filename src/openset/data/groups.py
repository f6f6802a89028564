"""The table that says which files belong together: a burst, a video, a patient."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from openset.base.errors import OpensetError, cause_of, counted, listed, warn
from openset.data.folders import name_key

_SEPARATORS = ",;\t|"


def read_groups(table: Path, folder: str, paths: Sequence[str]) -> list[str | None]:
    """The group of each of ``paths``; None for one that the table leaves out.

    The table's paths may start from ``folder``, from the table's own folder or from the working
    folder.
    """
    known = {_place(path): index for index, path in enumerate(paths)}
    groups: list[str | None] = [None] * len(paths)
    strangers = []
    for line, name, group in _rows(table):
        spellings = dict.fromkeys([name, name.replace("\\", "/")])
        tries = [Path(base, each) for base in (folder, table.parent, ".") for each in spellings]
        index = next((known[key] for key in map(_place, tries) if key in known), None)
        if index is None:
            if not any(map(os.path.lexists, tries)):
                strangers.append(f"{name!r} (line {line})")
        elif groups[index] not in (None, group):
            raise OpensetError(
                f"{table} line {line}: {name} is in both {groups[index]!r} and {group!r}; "
                "keep one of them"
            )
        else:
            groups[index] = group
    if not any(groups):
        raise OpensetError(
            f"{table} gives a group to no training image; write each path as it is below "
            f"{folder}, such as {os.path.relpath(paths[0], folder)}"
        )
    if strangers:
        warn(f"{table} names {counted(len(strangers), 'missing file')}: {listed(strangers, 3)}")
    return groups


def _place(path: str | Path) -> str:
    return name_key(os.path.abspath(path))  # noqa: PTH100 - links to one file are separate inputs


def _rows(table: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, path and group of each row below the header."""
    try:
        text = table.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            reader = csv.reader(
                io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"
            )
            header: list[str] = []
            for row in reader:
                cells = [cell.strip() for cell in row]
                if not header:
                    names = [cell.lower() for cell in cells]
                    header = names if {"path", "group"} <= set(names) else []
                    continue
                if any(cells[len(header) :]):
                    raise csv.Error(f"line {reader.line_num} has more cells than the header")
                record = dict(zip(header, cells, strict=False))
                if record.get("path") and record.get("group"):
                    yield reader.line_num, record["path"], record["group"]
            if header:
                return
    except (OSError, UnicodeError, csv.Error) as error:
        raise OpensetError(
            f"cannot read {table}: {cause_of(error)}; give a table saved as CSV UTF-8"
        ) from error
    raise OpensetError(f"{table} has no header with the columns 'path' and 'group'; add one")
