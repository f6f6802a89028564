"""Recognising tables of features among a command's arguments, and reading their rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from openset.base.errors import OpensetError, listed
from openset.samples import sheets
from openset.samples.features.feature_files import SUFFIXES, holds_rows
from openset.samples.features.rows import TableRequest, only_tables_error, read_table
from openset.samples.files import is_file, is_remote, suffix_of
from openset.samples.image_parquet import image_files
from openset.samples.scanning import Selector
from openset.samples.table import Samples
from openset.samples.tabular import reader

_MOST_NAME_LENGTH = 1024  # a longer cell is not taken for a path


def holds_features(place: str, selector: Selector) -> bool:
    """Tell whether a file's rows are themselves the samples.

    Parameters
    ----------
    place : str
        One argument, which may be any path or remote location.
    selector : Selector
        Says whether tables are wanted, and recognises the names of other samples.

    Returns
    -------
    bool
        True for a table or an array of features. It is False for a list of files, and for a file of
        pictures.
    """
    if not (selector.takes_tables and (is_file(place) or is_remote(place)) and holds_rows(place)):
        return False
    if suffix_of(place) not in reader.SUFFIXES:
        return True
    if sheets.is_list(place, selector.choices) or image_files(Path(place), "train"):
        return False
    # A user who drops columns means a table of features, even if one column holds files' names.
    return bool(selector.choices.drop) or not _names_samples(place, selector)


def _names_samples(table: str, selector: Selector) -> bool:
    """Recognise a list without a header, by names of images or graphs in its first lines."""
    cells = {cell for reading in sheets.first_cells(table) for cell in reading}
    names = [cell for cell in cells if suffix_of(cell)[1:2].isalpha()]
    return any(selector.owns(name) for name in names if len(name) < _MOST_NAME_LENGTH)


def rows_in(arguments: Sequence[str], request: TableRequest) -> Samples:
    """Read the rows of several tables of features into one sample table.

    Parameters
    ----------
    arguments : sequence of str
        Whole files, or single rows that are named as ``FILE#ID``.
    request : TableRequest
        How to read them. If it has no schema, the first file decides the columns for all.

    Returns
    -------
    Samples
        The rows, file by file.

    Raises
    ------
    OpensetError
        If a file is no table or lacks needed columns, or a named row does not exist.
    """
    files: dict[str, set[str]] = {}
    for argument in arguments:
        is_whole_file = is_file(argument) or is_remote(argument) or "#" not in argument
        file = argument if is_whole_file else argument.rpartition("#")[0]
        files.setdefault(file, set()).add(argument)
    parts: list[Samples] = []
    for file, names in files.items():
        if request.schema and suffix_of(file) not in SUFFIXES:
            raise only_tables_error(request.schema)
        if file in names:
            found = read_table(file, request)
        else:
            found = read_table(file, replace(request, part=None))
            if lacking := names - {*found.ids}:
                raise OpensetError(f"there is no row {listed(lacking, 3)}; check the name")
            found = found[np.isin(found.ids, [*names])]
        parts.append(found)
        # The later files have the first one's columns, and go on numbering its categories.
        request = replace(request, schema=found.schema)
    return reduce(Samples.joined, parts)
