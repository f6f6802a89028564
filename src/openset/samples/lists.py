"""Turning a list of files, which is a table with a column of paths, into samples."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import PurePath

from openset.base.errors import OpensetError, listed, warn
from openset.samples.addresses import stem_of, without_query
from openset.samples.files import exists, is_remote
from openset.samples.headers import is_label_name
from openset.samples.names import unify_spellings
from openset.samples.packed import Part
from openset.samples.parts import rows_of_part
from openset.samples.sheets import Entry, header_of, read_sheet
from openset.samples.table import NO_LABEL, Samples, name_key
from openset.samples.tabular.bookkeeping import bookkeeping_in
from openset.samples.tabular.frame import Column, frame_of_texts
from openset.samples.tabular.schema import ColumnChoices, column_key

_MOST_CLASS_NUMBERS = 100  # whole numbers from this on are more likely sizes or years


def listed_paths(table: str) -> Iterator[str]:
    """Read the paths in a list of files, and ignore its other columns.

    Parameters
    ----------
    table : str
        The list's path or remote location.

    Returns
    -------
    iterator of str
        The paths in the list's order, resolved so that they can be opened from the working folder.

    Raises
    ------
    OpensetError
        During the iteration, if the list cannot be read.
    """
    return (_resolve_path(entry.path, table) for entry in read_sheet(table))


def listed_classes(table: str, choices: ColumnChoices, part: Part, *, pooled: bool) -> Samples:
    """Read the paths, the labels and the groups in a list of files.

    Parameters
    ----------
    table : str
        The list's path or remote location.
    choices : ColumnChoices
        The user's options for its columns.
    part : {"train", "test"}
        Which rows to take, if a column 'split' divides them.
    pooled : bool
        Whether the labels are unimportant, so that rows may lack them.

    Returns
    -------
    Samples
        Each listed file once, sorted by path. If no file has a label, they are one class that is
        named after the list. If only some have one, the others get ``NO_LABEL``.

    Raises
    ------
    OpensetError
        If the list is unreadable or empty, or gives one file two labels or two groups. Unless
        ``pooled``, also if only some rows have labels, or the column of labels is unclear.
    """
    rows = list(read_sheet(table, choices))
    if not rows:
        raise OpensetError(f"{table} lists no files; add a row for each")
    entries: dict[str, Entry] = {}
    needed_labels = None if pooled else [row.label for row in rows]
    wanted = rows_of_part([row.split for row in rows], part, table, needed_labels)
    for entry in compress(rows, wanted):
        first = entries.setdefault(_resolve_path(entry.path, table), entry)
        for one, other in ((first.label, entry.label), (first.group, entry.group)):
            if name_key(one) != name_key(other):
                raise OpensetError(
                    f"{table} line {entry.line}: {entry.path} is in both {one!r} and {other!r}; "
                    "keep one of them"
                )
    unlabelled = [entry for entry in entries.values() if not entry.label]
    if 0 < len(unlabelled) < len(entries) and not pooled:
        raise OpensetError(
            f"{table} line {unlabelled[0].line}: {unlabelled[0].path} has no label, "
            "though others do; fill it in, or remove the row"
        )
    if len(unlabelled) == len(entries) and not pooled:
        names = unlabelled[0].others
        columns = {name: [entry.others[name] for entry in unlabelled] for name in names}
        check_unlabelled(table, columns)
    paths = sorted(entries)
    default_label = stem_of(table) if len(unlabelled) == len(entries) else NO_LABEL
    labels = unify_spellings([entries[path].label or default_label for path in paths])
    return Samples.of(paths, labels, [entries[path].group or None for path in paths])


def check_choices(table: str, choices: ColumnChoices) -> None:
    """Check that a list of files has the columns that the user named.

    Parameters
    ----------
    table : str
        The list's path or remote location.
    choices : ColumnChoices
        The user's options, of which the label and the dropped columns are checked.

    Raises
    ------
    OpensetError
        If one of those columns is missing.
    """
    header = header_of(table, choices)
    known = set(map(column_key, header))
    for name in filter(None, (choices.label, *choices.drop)):
        if column_key(name) not in known:
            raise OpensetError(
                f"{table} has no column {name!r}; choose among {listed(filter(None, header), 12)}"
            )


def check_unlabelled(table: str, columns: Mapping[str, Sequence[str]]) -> None:
    """Check that a table with no recognised labels does not hold them in another column.

    A column whose values vary, but do not look like classes, only causes a warning.

    Parameters
    ----------
    table : str
        The table's name, for the messages.
    columns : mapping of str to sequence of str
        The cells of each column that has no other use, by its name.

    Raises
    ------
    OpensetError
        If a column is named like a label, or its values look like classes.
    """
    if not columns:
        return
    frame = frame_of_texts(list(columns), list(columns.values()), "")
    varied = [column for column in frame.columns if len(set(column.texts)) > 1]
    suspects = [name for name in columns if is_label_name(name)]
    if not suspects:
        suspects = [column.name for column in varied if _may_hold_classes(column)]
    if suspects:
        raise OpensetError(
            f"the classes in {table} are unclear, since they could be in "
            f"{' or '.join(map(repr, suspects))}; name the column with --label-column, or learn "
            f'one class with --drop-columns "{",".join(suspects)}"'
        )
    if varied:
        warn(
            f"{table} has no column 'label', so its files count as one class; if one of "
            f"{listed(repr(column.name) for column in varied)} holds their classes, name it with "
            "--label-column"
        )


def _may_hold_classes(column: Column) -> bool:
    """Tell whether a column holds words, or small whole numbers, that repeat as classes do.

    Captions, times, sizes and identifiers do not count.
    """
    if column.holds_text.any():
        return not bookkeeping_in(column, as_text=True)
    numbers = column.numbers[column.filled]
    are_class_numbers = (numbers == numbers.round()).all() and (
        abs(numbers) < _MOST_CLASS_NUMBERS
    ).all()
    return bool(are_class_numbers) and not bookkeeping_in(column, as_text=True)


def possible_places(name: str, *folders: str) -> list[str]:
    """List the files that a path in a table may mean.

    Parameters
    ----------
    name : str
        The path as the table has it, with slashes or backslashes.
    *folders : str
        The folders that it may be relative to, the likeliest first. The working folder comes last.

    Returns
    -------
    list of str
        The candidates in that order. They need not exist.
    """
    spellings = dict.fromkeys([name.replace("/", os.sep), name.replace("\\", "/")])
    bases = (*folders, "")
    return [os.path.join(base, path) for base in bases for path in spellings]  # noqa: PTH118


def _resolve_path(name: str, table: str) -> str:
    """Resolve a relative path from the table's folder, or else from the working folder.

    A bare name in ``train.csv`` may also lie in ``train`` or ``images`` beside it.
    """
    if is_remote(name):
        return name
    folder = os.path.dirname(without_query(table))  # noqa: PTH120 - Path would spoil "s3://"
    if is_remote(table):
        return f"{folder}/" + name.replace("\\", "/").removeprefix("./")
    candidates = possible_places(name, folder)
    for subfolder in (PurePath(table).stem, "images"):
        candidates += possible_places(name, os.path.join(folder, subfolder))  # noqa: PTH118
    return next(filter(exists, candidates), candidates[0])
