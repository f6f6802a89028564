"""Reading the rows of a list of files, as a spreadsheet or a data frame saved it."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from openset.base.errors import OpensetError
from openset.samples.headers import check_unique, header_in, places_in
from openset.samples.other_media import embedding_advice, is_prose
from openset.samples.tabular.lines import Reading
from openset.samples.tabular.reader import find_in_one_sheet, sheets_in
from openset.samples.tabular.schema import NO_CHOICES, ColumnChoices, column_key
from openset.samples.tabular.workbooks import CALCULATE_IT, NOT_CALCULATED

_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!)")


class Entry(NamedTuple):
    """One row of a list of files. A cell that is empty or has no column is "".

    Attributes
    ----------
    line : int
        The row's number in the file, from 1, for messages.
    path : str
        The listed file's path, as it is written there.
    label : str
        The file's class.
    group : str
        The name of its group.
    split : str
        The part of the data set that it is in, as it is written there.
    others : mapping of str to str
        The cells of the other named columns. It is filled only if the list has no column of labels.
    """

    line: int
    path: str
    label: str = ""
    group: str = ""
    split: str = ""
    others: Mapping[str, str] = {}


class _Header(NamedTuple):
    reading: Reading
    place: int  # the header's index among the reading's lines


def is_list(table: str, choices: ColumnChoices = NO_CHOICES) -> bool:
    """Tell whether a table has the header of a list of files, unlike a table of calls or features.

    Parameters
    ----------
    table : str
        The file's path or remote location.
    choices : ColumnChoices, optional
        The user's options for its columns.

    Returns
    -------
    bool
        True if there is a column of paths. A file that cannot be read also gives True, so that the
        reader of lists reports the damage. But a file that is not in UTF-8 gives False.
    """
    try:
        with sheets_in(table) as sheets:
            return any(_find_header(readings, choices) for readings in sheets.values())
    except OpensetError as error:
        return not isinstance(error.__cause__, UnicodeError)


def first_cells(table: str) -> list[list[str]]:
    """Read the cells of a table's first lines, in every way that they may be split.

    Parameters
    ----------
    table : str
        The file's path or remote location.

    Returns
    -------
    list of list of str
        One flat list of cells for each sheet, or for each separator that the file may use.

    Raises
    ------
    OpensetError
        If the file cannot be read.
    """
    with sheets_in(table) as sheets:
        readings = [reading for sheet in sheets.values() for reading in sheet]
        return [[cell for row in reading.opening_rows for cell in row] for reading in readings]


def _no_header_error(table: str) -> OpensetError:
    remedy = "add one"
    if any(is_prose(cell) for cells in first_cells(table) for cell in cells):
        remedy = f"if it lists files, add one; otherwise {embedding_advice('text')}"
    return OpensetError(f"{table} has no header with the column 'path'; {remedy}")


def read_sheet(table: str, choices: ColumnChoices = NO_CHOICES) -> Iterator[Entry]:
    r"""Read the rows of a list of files.

    Parameters
    ----------
    table : str
        The list's path or remote location.
    choices : ColumnChoices, optional
        The user's options for its columns.

    Yields
    ------
    Entry
        Each row in order, except empty rows and repetitions of the header.

    Raises
    ------
    OpensetError
        If the file cannot be read, has no column of paths, or has a malformed row.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("list.csv").write_text("File name;Class\n1.jpg;cat\n2.jpg;dog\n")
    >>> [(entry.path, entry.label) for entry in read_sheet("list.csv")]
    [('1.jpg', 'cat'), ('2.jpg', 'dog')]
    """
    with sheets_in(table) as sheets:
        if header := find_in_one_sheet(sheets, partial(_find_header, choices=choices)):
            yield from _entries(header, choices)
            return
    raise _no_header_error(table)


def header_of(table: str, choices: ColumnChoices) -> list[str]:
    """Read the names of the columns in a list of files.

    Parameters
    ----------
    table : str
        The list's path or remote location.
    choices : ColumnChoices
        The user's options for its columns.

    Returns
    -------
    list of str
        The cells of the header. It is empty if no header with a column of paths is found.

    Raises
    ------
    OpensetError
        If the file cannot be read.
    """
    with sheets_in(table) as sheets:
        header = find_in_one_sheet(sheets, partial(_find_header, choices=choices))
        return header.reading.opening_rows[header.place] if header else []


def _find_header(readings: list[Reading], choices: ColumnChoices) -> _Header | None:
    found = header_in([reading.opening_rows for reading in readings], choices)
    return _Header(readings[found.reading], found.row) if found else None


def _entries(header: _Header, choices: ColumnChoices) -> Iterator[Entry]:
    """Yield the rows below the header. A malformed row raises ``ValueError``."""
    names, *below = header.reading.opening_rows[header.place :]
    places = places_in(names, below, choices)
    check_unique(names, places)
    dropped = set(map(column_key, choices.drop))
    other_columns = [
        column
        for column, name in enumerate(names)
        if name and column not in places.values() and column_key(name) not in dropped
    ]
    for line, row in islice(header.reading.lines(), header.place + 1, None):
        cells = row + [""] * (len(names) - len(row))
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header")
        fields = {name: cells[column] for name, column in places.items()}
        for name, cell in fields.items():
            _check_cell(cell, f"the {name} on line {line}")
        if fields["path"] and cells != names:  # tables that were joined repeat their header
            others = (
                {}
                if "label" in places
                else {names[column]: cells[column] for column in other_columns}
            )
            yield Entry(line, **fields, others=others)
        elif any(fields.values()) and not fields["path"]:
            raise ValueError(f"line {line} has no path")


def _check_cell(cell: str, place: str) -> None:
    """Refuse a cell that an open quote or a formula has spoiled. ``place`` is for the message."""
    if "\n" in cell or "\r" in cell:
        raise ValueError(f"{place} runs over several lines; close its quote")
    if cell == NOT_CALCULATED:
        raise ValueError(f"{place} is a formula that was never calculated; {CALCULATE_IT}")
    if _FAILED_FORMULA.fullmatch(cell):
        raise ValueError(f"{place} is {cell}; mend its formula, or remove the row")
