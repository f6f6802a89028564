"""The one reader of tables: delimited text, Excel workbooks, Parquet and JSON Lines.

It gives lines of text cells. Lists of files, tables of features and tables of calls each look for
their own kind of header among those lines.
"""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, TextIO, TypeVar

from openset.base.errors import OpensetError, cause_of, listed, missing_extra_error
from openset.samples.files import open_file, suffix_of
from openset.samples.tabular.lines import SEPARATORS, Line, Reading, split_lines, text_of
from openset.samples.tabular.parquet import parquet_lines
from openset.samples.tabular.workbooks import visible_sheets

T = TypeVar("T")

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl")

# The readings of each sheet, by its name. Only a workbook has more than one sheet.
Sheets = dict[str, list[Reading]]

# What to ask the user for, when a file with this suffix cannot be read.
_SAVED_AS = {
    ".parquet": "a table saved as Parquet",
    ".xlsx": "a table saved as one Excel sheet, or CSV UTF-8",
    ".jsonl": "a table saved as JSON Lines in UTF-8",
    ".npy": "a 2-D array with one row of numbers a sample",
    ".npz": "a 2-D array with one row of numbers a sample",
}


@contextmanager
def open_table(table: str) -> Iterator[BinaryIO]:
    """Open a table's file, and turn any error in the ``with`` block into a refusal.

    Parameters
    ----------
    table : str
        The file's path or remote location.

    Yields
    ------
    binary file
        The open file.

    Raises
    ------
    OpensetError
        If the file cannot be opened, or the block raises any exception. The message names the file.
    """
    try:
        with open_file(table) as file:
            yield file
    except ImportError as error:
        raise missing_extra_error("Parquet", "parquet") from error
    except Exception as error:  # NumPy, zip, openpyxl and Arrow raise anything on damaged bytes
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else cause_of(error)
        # A cause that ends in its own remedy needs no other.
        wanted = _SAVED_AS.get(suffix_of(table), "a table saved as CSV UTF-8")
        remedy = "" if "; " in cause else f"; give {wanted}"
        raise OpensetError(f"cannot read {table}: {cause}{remedy}") from error


@contextmanager
def sheets_in(table: str) -> Iterator[Sheets]:
    """Open a table in the format that its suffix names. This is a context manager.

    Parameters
    ----------
    table : str
        The file's path or remote location. A file with an unknown suffix is read as delimited text.

    Yields
    ------
    dict of str to list of Reading
        The ways to read each visible sheet, by its name. Any file but a workbook has one sheet,
        named "".

    Raises
    ------
    OpensetError
        If the file cannot be read, or the ``with`` block raises any exception.
    """
    suffix = suffix_of(table)
    with open_table(table) as file, ExitStack() as stack:
        if suffix == ".xlsx":
            sheets = stack.enter_context(visible_sheets(file))
            yield {name: [Reading(lines)] for name, lines in sheets.items()}
        elif suffix == ".parquet":
            yield {"": [Reading(partial(parquet_lines, file))]}
        else:
            text = io.TextIOWrapper(file, "utf-8-sig", newline="")
            stack.callback(text.detach)  # the file is not this function's to close
            if suffix == ".jsonl":
                yield {"": [Reading(_json_lines(text).__iter__)]}
            else:
                readings = [
                    Reading(partial(_lines_from_top, text, separator), separator)
                    for separator in SEPARATORS
                ]
                yield {"": readings}


def find_in_one_sheet(sheets: Sheets, find: Callable[[list[Reading]], T | None]) -> T | None:
    """Search every sheet, and return what is found in the only one that has a result.

    Parameters
    ----------
    sheets : dict of str to list of Reading
        What ``sheets_in`` yielded.
    find : callable
        Takes the readings of one sheet, and returns a result such as its header, or None.

    Returns
    -------
    object or None
        That result, or None if no sheet has one.

    Raises
    ------
    ValueError
        If several sheets have a result.
    """
    results = {name: find(readings) for name, readings in sheets.items()}
    found = {name: result for name, result in results.items() if result}
    if len(found) > 1:
        raise ValueError(f"several sheets hold tables ({listed(found)}); hide all but one")
    return next(iter(found.values()), None)


def _lines_from_top(text: TextIO, separator: str) -> Iterator[Line]:
    text.seek(0)
    return split_lines(iter(text.readline, ""), separator)


def _json_lines(text: TextIO) -> list[Line]:
    """Read JSON Lines as a table, whose header is all the keys that occur in any record."""
    records = {
        number: _parse_record(number, line) for number, line in enumerate(text, 1) if line.strip()
    }
    header = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [
        Line(number, [text_of(record.get(name)) for name in header])
        for number, record in records.items()
    ]
    return [Line(0, header), *rows]


def _parse_record(number: int, line: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise ValueError(f"line {number} is not a JSON object")
