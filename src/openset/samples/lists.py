"""A table of paths as ``DATA`` or ``INPUT``."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import PurePath

from openset.base.errors import OpensetError, listed, warn
from openset.samples.addresses import stem_of, without_query
from openset.samples.files import exists, is_remote
from openset.samples.headers import is_label_name
from openset.samples.names import one_spelling
from openset.samples.packed import Part
from openset.samples.parts import rows_of_part
from openset.samples.sheets import Entry, header_of, read_sheet
from openset.samples.table import Samples, name_key
from openset.samples.tabular.bookkeeping import bookkeeping_in
from openset.samples.tabular.frame import Column, frame_of_texts
from openset.samples.tabular.schema import ColumnChoices, column_key

_MOST_CODES = 100  # whole numbers from this on are sizes or years, and no numbers of classes


def listed_paths(table: str) -> Iterator[str]:
    return (_place_of(entry.path, table) for entry in read_sheet(table))


def listed_classes(table: str, choices: ColumnChoices, part: Part, *, pooled: bool) -> Samples:
    """Read a list's paths, labels and groups. Without labels it is one class, named after it."""
    rows = list(read_sheet(table, choices))
    if not rows:
        raise OpensetError(f"{table} lists no files; add a row for each")
    entries: dict[str, Entry] = {}
    for entry in compress(rows, rows_of_part([each.split for each in rows], part, table)):
        first = entries.setdefault(_place_of(entry.path, table), entry)
        for one, other in ((first.label, entry.label), (first.group, entry.group)):
            if name_key(one) != name_key(other):
                raise OpensetError(
                    f"{table} line {entry.line}: {entry.path} is in both {one!r} and {other!r}; "
                    "keep one of them"
                )
    bare = [entry for entry in entries.values() if not entry.label]
    if 0 < len(bare) < len(entries) and not pooled:
        raise OpensetError(
            f"{table} line {bare[0].line}: {bare[0].path} has no label, though others do; "
            "fill it in, or remove the row"
        )
    if len(bare) == len(entries) and not pooled:
        check_unlabelled(table, {n: [each.others[n] for each in bare] for n in bare[0].others})
    paths = sorted(entries)
    labels = one_spelling([entries[path].label or stem_of(table) for path in paths])
    return Samples.of(paths, labels, [entries[path].group or None for path in paths])


def check_choices(table: str, choices: ColumnChoices) -> None:
    """Refuse a column that the user named, and that the list does not have."""
    header = header_of(table, choices)
    known = set(map(column_key, header))
    for name in filter(None, (choices.label, *choices.drop)):
        if column_key(name) not in known:
            raise OpensetError(
                f"{table} has no column {name!r}; choose among {listed(filter(None, header), 12)}"
            )


def check_unlabelled(table: str, columns: Mapping[str, Sequence[str]]) -> None:
    """Refuse a table that seems to have no labels, if one of these columns may hold them."""
    if not columns:
        return
    frame = frame_of_texts(list(columns), list(columns.values()), "")
    varied = [each for each in frame.columns if len(set(each.texts)) > 1]
    rivals = [name for name in columns if is_label_name(name)]
    if rivals := rivals or [each.name for each in varied if _may_hold_classes(each)]:
        raise OpensetError(
            f"the classes in {table} are unclear, since they could be in "
            f"{' or '.join(map(repr, rivals))}; name the column with --label-column, or learn "
            f'one class with --drop-columns "{",".join(rivals)}"'
        )
    if varied:
        warn(
            f"{table} has no column 'label', so its files count as one class; if one of "
            f"{listed(repr(each.name) for each in varied)} holds their classes, name it with "
            "--label-column"
        )


def _may_hold_classes(column: Column) -> bool:
    """Tell words or small numbers that repeat from captions, times, sizes and identifiers."""
    if column.holds_text.any():
        return not bookkeeping_in(column, as_text=True)
    numbers = column.numbers[column.filled]
    are_codes = (numbers == numbers.round()).all() and (abs(numbers) < _MOST_CODES).all()
    return bool(are_codes) and not bookkeeping_in(column, as_text=True)


def possible_places(name: str, *folders: str) -> list[str]:
    """List where a table's path may lead, from each of these folders and the working one."""
    spellings = dict.fromkeys([name.replace("/", os.sep), name.replace("\\", "/")])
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
