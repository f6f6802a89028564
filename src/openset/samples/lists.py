"""A table of paths as ``DATA`` or ``INPUT``."""

import os
from collections.abc import Collection, Iterator
from pathlib import PurePath

from openset.base.errors import OpensetError, listed, warn
from openset.samples.addresses import own_name, without_query
from openset.samples.files import exists, is_remote
from openset.samples.headers import is_label_name
from openset.samples.names import one_spelling
from openset.samples.sheets import Entry, read_sheet
from openset.samples.table import Samples, name_key


def listed_paths(table: str) -> Iterator[str]:
    return (_place_of(entry.path, table) for entry in read_sheet(table))


def listed_classes(table: str, *, pooled: bool) -> Samples:
    """Read a list's paths, labels and groups. Without labels it is one class, named after it."""
    entries: dict[str, Entry] = {}
    for entry in read_sheet(table):
        first = entries.setdefault(_place_of(entry.path, table), entry)
        for one, other in ((first.label, entry.label), (first.group, entry.group)):
            if name_key(one) != name_key(other):
                raise OpensetError(
                    f"{table} line {entry.line}: {entry.path} is in both {one!r} and {other!r}; "
                    "keep one of them"
                )
    if not entries:
        raise OpensetError(f"{table} lists no files; add a row for each")
    bare = [entry for entry in entries.values() if not entry.label]
    if 0 < len(bare) < len(entries) and not pooled:
        raise OpensetError(
            f"{table} line {bare[0].line}: {bare[0].path} has no label, though others do; "
            "fill it in, or remove the row"
        )
    if len(bare) == len(entries) and not pooled:
        check_unlabelled(table, bare)
    paths = sorted(entries)
    table_name = own_name(PurePath(without_query(table)).stem, table)
    labels = one_spelling([entries[path].label or table_name for path in paths])
    return Samples.of(paths, labels, [entries[path].group or None for path in paths])


def check_unlabelled(table: str, entries: Collection[Entry]) -> None:
    """Point out the columns that may hold the labels of a table that seems to have none."""
    names = dict.fromkeys(name for entry in entries for name in entry.others)
    if rivals := [repr(name) for name in names if is_label_name(name)]:
        raise OpensetError(
            f"{table} has the columns {' and '.join(rivals)}, so its classes are unclear; "
            "name the right one 'label'"
        )
    if varied := [name for name in names if len({entry.others[name] for entry in entries}) > 1]:
        warn(
            f"{table} has no column 'label', so its files count as one class; "
            f"if a column holds their classes ({listed(map(repr, varied))}), name it 'label'"
        )


def possible_places(name: str, *folders: str) -> list[str]:
    """List where a table's path may lead, from each of these folders and the working one."""
    spellings = dict.fromkeys([name, name.replace("\\", "/")])
    return [os.path.join(base, each) for base in (*folders, "") for each in spellings]  # noqa: PTH118


def _place_of(name: str, table: str) -> str:
    """Resolve a relative path from the table's folder, or else from the working folder.

    A bare name in ``train.csv`` may also lie in ``train`` or ``images`` beside it.
    """
    if is_remote(name):
        return name
    folder = os.path.dirname(without_query(table))  # noqa: PTH120 - Path would spoil "s3://"
    if is_remote(table):
        return f"{folder}/" + name.replace("\\", "/").removeprefix("./")
    tries = possible_places(name, folder)
    inner = (os.path.join(folder, each, name) for each in (PurePath(table).stem, "images"))  # noqa: PTH118
    return next(filter(exists, tries), None) or next(filter(exists, inner), tries[0])
