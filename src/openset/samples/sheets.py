"""Reading a list of files, as a spreadsheet or a data frame saved it."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from openset.base.errors import OpensetError
from openset.samples.headers import check_unique, header_in, places_in
from openset.samples.tabular.lines import Reading
from openset.samples.tabular.reader import sheets_in, the_one_sheet
from openset.samples.tabular.schema import NO_CHOICES, ColumnChoices, column_key
from openset.samples.tabular.workbooks import CALCULATE_IT, NOT_CALCULATED

_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!)")


class Entry(NamedTuple):
    line: int
    path: str
    label: str = ""
    group: str = ""
    split: str = ""
    others: Mapping[str, str] = {}  # the other named columns, where none holds the label


class _Header(NamedTuple):
    reading: Reading
    place: int  # among the reading's lines


def is_list(table: str, choices: ColumnChoices = NO_CHOICES) -> bool:
    """Tell whether the file has the header of a list of paths, which a table of calls has not."""
    try:
        with sheets_in(table) as sheets:
            return any(_header(readings, choices) for readings in sheets.values())
    except OpensetError as error:  # whichever reader it goes to then names the damage
        return not isinstance(error.__cause__, UnicodeError)


def first_cells(table: str) -> list[list[str]]:
    """Give the cells of a table's first lines, in every way that they may be split."""
    with sheets_in(table) as sheets:
        readings = [reading for each in sheets.values() for reading in each]
        return [[cell for row in reading.start for cell in row] for reading in readings]


def no_header(table: str) -> OpensetError:
    return OpensetError(f"{table} has no header with the column 'path'; add one")


def read_sheet(table: str, choices: ColumnChoices = NO_CHOICES) -> Iterator[Entry]:
    """Read the entries, passing over rows that are wholly empty."""
    with sheets_in(table) as sheets:
        if header := the_one_sheet(sheets, partial(_header, choices=choices)):
            yield from _entries(header, choices)
            return
    raise no_header(table)


def header_of(table: str, choices: ColumnChoices) -> list[str]:
    """Name the columns of a list."""
    with sheets_in(table) as sheets:
        header = the_one_sheet(sheets, partial(_header, choices=choices))
        return header.reading.start[header.place] if header else []


def _header(readings: list[Reading], choices: ColumnChoices) -> _Header | None:
    found = header_in([each.start for each in readings], choices)
    return _Header(readings[found[0]], found[1]) if found else None


def _entries(header: _Header, choices: ColumnChoices) -> Iterator[Entry]:
    names, *below = header.reading.start[header.place :]
    places = places_in(names, below, choices)
    check_unique(names, places)
    dropped = set(map(column_key, choices.drop))
    spare = [
        at
        for at, name in enumerate(names)
        if name and at not in places.values() and column_key(name) not in dropped
    ]
    for line, row in islice(header.reading.lines(), header.place + 1, None):
        cells = row + [""] * (len(names) - len(row))
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header")
        kept = {name: cells[at] for name, at in places.items()}
        for name, cell in kept.items():
            _check_cell(cell, f"the {name} on line {line}")
        if kept["path"] and cells != names:  # tables that were joined repeat their header
            others = {} if "label" in places else {names[at]: cells[at] for at in spare}
            yield Entry(line, **kept, others=others)
        elif any(kept.values()) and not kept["path"]:
            raise ValueError(f"line {line} has no path")


def _check_cell(cell: str, place: str) -> None:
    if "\n" in cell or "\r" in cell:
        raise ValueError(f"{place} runs over several lines; close its quote")
    if cell == NOT_CALCULATED:
        raise ValueError(f"{place} is a formula that was never calculated; {CALCULATE_IT}")
    if _FAILED_FORMULA.fullmatch(cell):
        raise ValueError(f"{place} is {cell}; mend its formula, or remove the row")
